"""Where Docker and Podman listen, and what to do when they do not."""

import getpass
import os
import shutil
from pathlib import Path

from docker.context import ContextAPI
from docker.errors import DockerException
from docker.utils import kwargs_from_env

from auditor.build.engines.docker.daemon import Daemon, first_cause
from auditor.build.obstacle import Obstacle, installing

_DOCKERS_SOCKET = "unix:///var/run/docker.sock"


def of_docker() -> Daemon:
    """As Docker's own client finds it: DOCKER_HOST, then the current context."""
    try:
        found = kwargs_from_env()
        if "base_url" not in found:
            found = ContextAPI.kwargs_from_context() | found
    except (DockerException, ValueError) as error:
        raise Obstacle(f"its settings are wrong: {error}") from None
    address = found.get("base_url", _DOCKERS_SOCKET).replace("http+unix://", "unix://")
    return Daemon(address, found.get("tls", False))


def of_podman() -> list[Daemon]:
    if address := os.environ.get("CONTAINER_HOST"):
        return [Daemon(address)]
    uid = os.geteuid()
    folder = (os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{uid}") if uid else "/run"
    named = [of_docker()] if os.environ.get("DOCKER_HOST") else []
    return [*named, Daemon(f"unix://{Path(folder, 'podman/podman.sock')}")]


def mending_docker(daemon: Daemon, error: Exception) -> str | None:
    if not daemon.address.startswith("unix://"):
        return None
    if isinstance(first_cause(error), PermissionError):
        return f"sudo usermod -aG docker {getpass.getuser()} && newgrp docker"
    if daemon.address != _DOCKERS_SOCKET:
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
