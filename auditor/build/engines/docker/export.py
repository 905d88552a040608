"""Save an image from a local engine, so that it can be audited."""

from pathlib import Path

from auditor.build.engines.docker import images
from auditor.build.engines.docker.client import Client, Daemon, docker_daemon, podman_daemons
from auditor.core.errors import UsageError


def _daemon(engine: str) -> Daemon:
    return docker_daemon() if engine == "docker" else podman_daemons()[-1]


def image_id(engine: str, name: str) -> str:
    """Return the sha256 of the image's configuration, which names its layers."""
    if not (image := images.find(_daemon(engine), name)):
        raise UsageError(f"{engine} has no image {name}; pull or load it first")
    return str(image["Id"]).removeprefix("sha256:")


def save_image(engine: str, identifier: str, archive: Path) -> None:
    def save(client: Client) -> None:
        with archive.open("xb") as stream:
            stream.writelines(client.abortable(client.get_image(identifier)))

    _daemon(engine).call(save)
