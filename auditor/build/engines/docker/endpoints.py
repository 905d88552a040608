"""Where Docker and Podman listen, and what to do when they do not."""

import os
import shutil
from pathlib import Path
from typing import Any

from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.utils import kwargs_from_env

from auditor.build.engines.docker.daemon import Daemon, first_cause
from auditor.build.engines.docker.sockets import DOCKERS_SOCKET, podmans_socket
from auditor.build.namespaces import user_name
from auditor.build.obstacle import Obstacle, installing


def of_docker() -> Daemon:
    """As Docker's own client finds it: DOCKER_HOST, then the current context."""
    try:
        found = kwargs_from_env()
        if "base_url" not in found:
            found = _of_context() | found
    # The library raises a bare Exception for a damaged context.
    except Exception as error:
        raise Obstacle(f"its settings are wrong: {error}") from None
    address = found.get("base_url", DOCKERS_SOCKET).replace("http+unix://", "unix://")
    return Daemon(address, found.get("tls", False))


def _of_context() -> dict[str, Any]:
    """For one that does not exist, the library would build on the default daemon unasked."""
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if not ContextAPI.get_context(name):
        raise ValueError(f"there is no context {name!r}")
    return dict(ContextAPI.kwargs_from_context(name))


def of_podman() -> list[Daemon]:
    if address := os.environ.get("CONTAINER_HOST"):
        return [Daemon(address)]
    named = [of_docker()] if os.environ.get("DOCKER_HOST") else []
    return [*named, Daemon(podmans_socket())]


def mending_docker(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(first_cause(error), PermissionError):
        return f"sudo usermod -aG docker {user_name()} && newgrp docker"
    if daemon.address != DOCKERS_SOCKET:
        return (
            "unset DOCKER_HOST" if os.environ.get("DOCKER_HOST") else "docker context use default"
        )
    is_installed = shutil.which("dockerd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    return "sudo systemctl start docker" if is_installed else installing("docker.io")


def mending_podman(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(first_cause(error), PermissionError):
        return "unset CONTAINER_HOST" if os.environ.get("CONTAINER_HOST") else None
    if not shutil.which("podman"):
        return installing("podman")
    if os.environ.get("CONTAINER_HOST"):
        return 'podman --remote=false system service --time=0 "$CONTAINER_HOST" &'
    if not Path("/run/systemd/system").exists():
        return "podman system service --time=0 &"
    return f"systemctl {'--user ' if os.geteuid() else ''}start podman.socket"
