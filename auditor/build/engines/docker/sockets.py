"""Locate the default daemon sockets without the `docker` package, which is slow to import."""

import os
from pathlib import Path

DOCKER_SOCKET = "unix:///var/run/docker.sock"


def podman_socket() -> str:
    uid = os.geteuid()
    directory = (os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{uid}") if uid else "/run"
    return f"unix://{Path(directory, 'podman/podman.sock')}"


def may_have_a_daemon() -> bool:
    """Return False only if it is certain that neither Docker nor Podman would be found."""
    docker, podman = (os.environ.get(name) for name in ("DOCKER_HOST", "CONTAINER_HOST"))
    settings = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    if not docker and os.path.lexists(f"{settings}/contexts"):
        return True
    return any(
        not address.startswith("unix:///") or os.path.lexists(address.removeprefix("unix://"))
        for address in (docker or DOCKER_SOCKET, podman or podman_socket())
    )
