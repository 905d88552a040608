"""Find a Docker or Podman daemon, and call its API with deadlines."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import requests
import urllib3
from docker import APIClient
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException
from docker.types import CancellableStream
from docker.utils import kwargs_from_env

from auditor.build.engines.docker.sockets import DOCKER_SOCKET, podman_socket
from auditor.build.host import HostError, install_command, user_name
from auditor.build.process import DeadlineError
from auditor.core.errors import EngineError

T = TypeVar("T")
# The library's 60 seconds are too few for a daemon that is busy with large images.
_SECONDS_OF_SILENCE = 1800
_SECONDS_TO_HANG_UP = 30
_SECONDS_TO_PING = 5
_SECONDS_TO_TIDY = 300
_FAILURES = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)
_SECONDS_TO_ANSWER = 20


class _HungUpError(Exception):
    pass


class Client(APIClient):  # type: ignore[misc]
    """One call's connection, which another thread can cut."""

    def __init__(self, address: str, tls: Any, version: str | None) -> None:
        self._is_hung_up = False
        self._responses: list[requests.Response] = []
        super().__init__(address, version, _SECONDS_OF_SILENCE, tls, use_ssh_client=True)
        self.hooks["response"].append(self._watch)

    def merge_environment_settings(
        self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any
    ) -> Any:
        """A site's REQUESTS_CA_BUNDLE would replace the daemon's own ca.pem."""
        return super().merge_environment_settings(url, proxies, stream, verify or self.verify, cert)

    def send(self, request: Any, **options: Any) -> Any:
        if self._is_hung_up:
            raise _HungUpError
        return super().send(request, **options)

    def hang_up(self) -> None:
        self._is_hung_up = True
        for response in self._responses:
            # Most have ended, each in its own way.
            with suppress(Exception):
                CancellableStream(None, response).close()

    def sending(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self._is_hung_up:
                raise _HungUpError
            yield chunk

    def _watch(self, response: requests.Response, **_: object) -> None:
        self._responses.append(response)
        if self._is_hung_up:
            self.hang_up()
            raise _HungUpError


@dataclass(frozen=True)
class Daemon:
    address: str
    tls: Any = False
    api_version: str | None = None

    def ask(self, question: Callable[[Client], T], seconds: float) -> T:
        """A call that creates nothing, so that it need not be waited for."""
        try:
            return self.call(question, time.monotonic() + seconds, patience=0)
        except DeadlineError:
            raise EngineError(f"{self.address} gave no answer in {seconds} s") from None

    def tidy(self, work: Callable[[Client], None]) -> None:
        """Signals are ignored meanwhile, so a daemon that is frozen must be found out quickly."""
        self.ask(Client.ping, _SECONDS_TO_PING)
        self.ask(work, _SECONDS_TO_TIDY)

    def call(
        self,
        work: Callable[[Client], T],
        deadline: float | None = None,
        patience: float = _SECONDS_TO_HANG_UP,
    ) -> T:
        """In a thread, since the library's streams have no timeout and would wait forever."""
        outcome, clients = Future[T](), list[Client]()
        is_abandoned = threading.Event()

        def attend() -> None:
            try:
                with closing(self._connect()) as client:
                    clients.append(client)
                    if is_abandoned.is_set():
                        raise _HungUpError
                    outcome.set_result(work(client))
            except BaseException as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=attend, daemon=True).start()
            if not wait([outcome], None if deadline is None else deadline - time.monotonic()).done:
                raise DeadlineError
        except BaseException:
            is_abandoned.set()
            for client in clients:
                client.hang_up()
                # What the engine is creating just now must exist before it can be removed.
                wait([outcome], patience)
            raise
        try:
            return outcome.result()
        except (*_FAILURES, ConnectionError) as error:
            raise EngineError(f"{self.address}: {explain(error)}") from error

    def _connect(self) -> Client:
        try:
            return Client(self.address, self.tls, self.api_version)
        except _FAILURES:
            raise
        except Exception as error:
            # The library lets all kinds of error out of a bad address or ~/.docker/config.json.
            reason = f"the address or Docker's config.json is wrong: {error}"
            raise EngineError(f"{self.address}: {reason}") from None


def explain(error: BaseException) -> str:
    """The engine's own words or the system's, without the layers that wrap them."""
    if isinstance(error, APIError):
        return str(error.explanation or error).strip()
    if "paramiko" in str(error):
        return "an ssh:// address needs `pip install paramiko`"
    return getattr(cause := first_cause(error), "strerror", None) or str(cause)


def first_cause(error: BaseException) -> BaseException:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error


@dataclass(frozen=True)
class Server:
    daemon: Daemon
    product: Literal["Docker", "Podman"]
    version: str
    cores: int
    is_rootless: bool
    limits_cpus: bool
    limits_memory: bool

    def __str__(self) -> str:
        rootless = ", rootless," if self.is_rootless else ""
        return f"{self.product} {self.version}{rootless} at {self.daemon.address}"


def query_server(daemon: Daemon) -> Server:
    def ask(client: Client) -> Server:
        version, info = client.version(), client.info()
        is_podman = any("Podman" in part["Name"] for part in version.get("Components") or [])
        is_rootless = bool(info.get("Rootless")) or "rootless" in str(info.get("SecurityOptions"))
        # There Podman claims the limits, and then ignores them.
        has_cgroups = not (is_rootless and info.get("CgroupVersion") != "2")
        return Server(
            replace(daemon, api_version=client.api_version),
            "Podman" if is_podman else "Docker",
            version["Version"],
            info["NCPU"],
            is_rootless,
            limits_cpus=has_cgroups and bool(info.get("CpuCfsQuota") or is_podman),
            limits_memory=has_cgroups and bool(info.get("MemoryLimit") or is_podman),
        )

    return daemon.ask(ask, _SECONDS_TO_ANSWER)


def docker_daemon() -> Daemon:
    """As Docker's own client finds it: DOCKER_HOST, then the current context."""
    try:
        found = kwargs_from_env()
        if "base_url" not in found:
            found = _of_context() | found
    # The library raises a bare Exception for a damaged context.
    except Exception as error:
        raise HostError(f"its settings are wrong: {error}") from None
    address = found.get("base_url", DOCKER_SOCKET).replace("http+unix://", "unix://")
    return Daemon(address, found.get("tls", False))


def _of_context() -> dict[str, Any]:
    """For one that does not exist, the library would build on the default daemon unasked."""
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if not ContextAPI.get_context(name):
        raise ValueError(f"there is no context {name!r}")
    return dict(ContextAPI.kwargs_from_context(name))


def podman_daemons() -> list[Daemon]:
    if address := os.environ.get("CONTAINER_HOST"):
        return [Daemon(address)]
    named = [docker_daemon()] if os.environ.get("DOCKER_HOST") else []
    return [*named, Daemon(podman_socket())]


def docker_fix(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(first_cause(error), PermissionError):
        return f"sudo usermod -aG docker {user_name()} && newgrp docker"
    if daemon.address != DOCKER_SOCKET:
        return (
            "unset DOCKER_HOST" if os.environ.get("DOCKER_HOST") else "docker context use default"
        )
    is_installed = shutil.which("dockerd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    return "sudo systemctl start docker" if is_installed else install_command("docker.io")


def podman_fix(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(first_cause(error), PermissionError):
        return "unset CONTAINER_HOST" if os.environ.get("CONTAINER_HOST") else None
    if not shutil.which("podman"):
        return install_command("podman")
    if os.environ.get("CONTAINER_HOST"):
        return 'podman --remote=false system service --time=0 "$CONTAINER_HOST" &'
    if not Path("/run/systemd/system").exists():
        return "podman system service --time=0 &"
    return f"systemctl {'--user ' if os.geteuid() else ''}start podman.socket"
