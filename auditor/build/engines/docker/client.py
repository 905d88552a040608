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
# The library's default of 60 seconds is too short for a daemon that is busy with large images.
_READ_TIMEOUT = 1800
_ABORT_TIMEOUT = 30
_PING_TIMEOUT = 5
_CLEAN_UP_TIMEOUT = 300
_API_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)
_QUERY_TIMEOUT = 20


class _AbortedError(Exception):
    pass


class Client(APIClient):  # type: ignore[misc]
    """The connection for one call, which another thread can abort."""

    def __init__(self, address: str, tls: Any, version: str | None) -> None:
        self._is_aborted = False
        self._responses: list[requests.Response] = []
        super().__init__(address, version, _READ_TIMEOUT, tls, use_ssh_client=True)
        self.hooks["response"].append(self._track_response)

    def merge_environment_settings(
        self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any
    ) -> Any:
        """Keep a site's REQUESTS_CA_BUNDLE from replacing the daemon's ca.pem."""
        return super().merge_environment_settings(url, proxies, stream, verify or self.verify, cert)

    def send(self, request: Any, **options: Any) -> Any:
        if self._is_aborted:
            raise _AbortedError
        return super().send(request, **options)

    def abort(self) -> None:
        self._is_aborted = True
        for response in self._responses:
            # Most responses have already ended, and closing them raises various errors.
            with suppress(Exception):
                CancellableStream(None, response).close()

    def abortable(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self._is_aborted:
                raise _AbortedError
            yield chunk

    def _track_response(self, response: requests.Response, **_: object) -> None:
        self._responses.append(response)
        if self._is_aborted:
            self.abort()
            raise _AbortedError


@dataclass(frozen=True)
class Daemon:
    address: str
    tls: Any = False
    api_version: str | None = None

    def query(self, work: Callable[[Client], T], timeout: float) -> T:
        """Make a call that creates nothing, and so can be abandoned as soon as it times out."""
        try:
            return self.call(work, time.monotonic() + timeout, abort_timeout=0)
        except DeadlineError:
            raise EngineError(f"{self.address} gave no answer in {timeout} s") from None

    def clean_up(self, work: Callable[[Client], None]) -> None:
        """Ping first to detect a frozen daemon quickly, since clean-up ignores signals."""
        self.query(Client.ping, _PING_TIMEOUT)
        self.query(work, _CLEAN_UP_TIMEOUT)

    def call(
        self,
        work: Callable[[Client], T],
        deadline: float | None = None,
        abort_timeout: float = _ABORT_TIMEOUT,
    ) -> T:
        """Run `work` in a thread, since the library's streams have no timeout."""
        outcome, clients = Future[T](), list[Client]()
        is_abandoned = threading.Event()

        def run_work() -> None:
            try:
                with closing(self._connect()) as client:
                    clients.append(client)
                    if is_abandoned.is_set():
                        raise _AbortedError
                    outcome.set_result(work(client))
            except BaseException as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=run_work, daemon=True).start()
            if not wait([outcome], None if deadline is None else deadline - time.monotonic()).done:
                raise DeadlineError
        except BaseException:
            is_abandoned.set()
            for client in clients:
                client.abort()
                # Let the daemon finish what it is creating, so that clean-up can remove it.
                wait([outcome], abort_timeout)
            raise
        try:
            return outcome.result()
        except (*_API_ERRORS, ConnectionError) as error:
            raise EngineError(f"{self.address}: {explain(error)}") from error

    def _connect(self) -> Client:
        try:
            return Client(self.address, self.tls, self.api_version)
        except _API_ERRORS:
            raise
        except Exception as error:
            # The library raises arbitrary errors for a bad address or ~/.docker/config.json.
            reason = f"the address or Docker's config.json is wrong: {error}"
            raise EngineError(f"{self.address}: {reason}") from None


def explain(error: BaseException) -> str:
    """Return the daemon's or the system's message, without the exceptions that wrap it."""
    if isinstance(error, APIError):
        return str(error.explanation or error).strip()
    if "paramiko" in str(error):
        return "an ssh:// address needs `pip install paramiko`"
    return getattr(cause := _root_cause(error), "strerror", None) or str(cause)


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


@dataclass(frozen=True)
class Server:
    daemon: Daemon
    product: Literal["Docker", "Podman"]
    version: str
    cores: int
    machine: str
    is_rootless: bool
    limits_cpus: bool
    limits_memory: bool

    def __str__(self) -> str:
        rootless = ", rootless," if self.is_rootless else ""
        return f"{self.product} {self.version}{rootless} at {self.daemon.address}"


def query_server(daemon: Daemon) -> Server:
    def read_info(client: Client) -> Server:
        version, info = client.version(), client.info()
        is_podman = any("Podman" in part["Name"] for part in version.get("Components") or [])
        is_rootless = bool(info.get("Rootless")) or "rootless" in str(info.get("SecurityOptions"))
        # Rootless Podman without cgroup v2 accepts limits, and then ignores them.
        has_cgroups = not (is_rootless and info.get("CgroupVersion") != "2")
        machine: str = info["Architecture"]
        return Server(
            replace(daemon, api_version=client.api_version),
            "Podman" if is_podman else "Docker",
            version["Version"],
            info["NCPU"],
            # Podman gives Go's name for it.
            {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine),
            is_rootless,
            limits_cpus=has_cgroups and bool(info.get("CpuCfsQuota") or is_podman),
            limits_memory=has_cgroups and bool(info.get("MemoryLimit") or is_podman),
        )

    return daemon.query(read_info, _QUERY_TIMEOUT)


def docker_daemon() -> Daemon:
    """Find the daemon as Docker's client does: DOCKER_HOST first, then the current context."""
    try:
        settings = kwargs_from_env()
        if "base_url" not in settings:
            settings = _context_settings() | settings
    # The library raises a bare Exception for a damaged context.
    except Exception as error:
        raise HostError(f"its settings are wrong: {error}") from None
    address = settings.get("base_url", DOCKER_SOCKET).replace("http+unix://", "unix://")
    return Daemon(address, settings.get("tls", False))


def _context_settings() -> dict[str, Any]:
    """Refuse a missing context, for which the library would silently use the default daemon."""
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if not ContextAPI.get_context(name):
        raise ValueError(f"there is no context {name!r}")
    return dict(ContextAPI.kwargs_from_context(name))


def podman_daemons() -> list[Daemon]:
    if address := os.environ.get("CONTAINER_HOST"):
        return [Daemon(address)]
    from_docker_host = [docker_daemon()] if os.environ.get("DOCKER_HOST") else []
    return [*from_docker_host, Daemon(podman_socket())]


def docker_fix(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(_root_cause(error), PermissionError):
        return f"sudo usermod -aG docker {user_name()} && newgrp docker"
    if daemon.address != DOCKER_SOCKET:
        if os.environ.get("DOCKER_HOST"):
            return "unset DOCKER_HOST"
        return "docker context use default"
    is_installed = shutil.which("dockerd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    return "sudo systemctl start docker" if is_installed else install_command("docker.io")


def podman_fix(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(_root_cause(error), PermissionError):
        return "unset CONTAINER_HOST" if os.environ.get("CONTAINER_HOST") else None
    if not shutil.which("podman"):
        return install_command("podman")
    if os.environ.get("CONTAINER_HOST"):
        return 'podman --remote=false system service --time=0 "$CONTAINER_HOST" &'
    if not Path("/run/systemd/system").exists():
        return "podman system service --time=0 &"
    return f"systemctl {'--user ' if os.geteuid() else ''}start podman.socket"
