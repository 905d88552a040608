"""What we make in a daemon: labelled there, and noted in the cache, so that it can be removed."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Self

from docker.errors import APIError, NotFound
from pydantic import BaseModel

from auditor.build.engines.docker import endpoints
from auditor.build.engines.docker.daemon import Client, Daemon
from auditor.errors import EngineError

REPOSITORY = "localhost/mpiaudit"
OURS = "org.mpiaudit"
RUN_LABEL, IMAGE_LABEL, ORIGIN_LABEL = (f"{OURS}.{name}" for name in ("run", "image", "origin"))
BASE_BYTES_LABEL = f"{OURS}.base-bytes"
NOTE = "daemon.json"


class Belongings(BaseModel):
    address: str
    host: str | None
    """For a socket, which means another daemon on each machine that shares the cache."""
    label: str
    bytes: int = 0

    @classmethod
    def at(cls, daemon: Daemon, label: str, value: str) -> Self:
        host = socket.gethostname() if daemon.address.startswith("unix:") else None
        return cls(address=daemon.address, host=host, label=f"{label}={value}")

    @classmethod
    def noted_in(cls, folder: Path) -> Self | None:
        """None too for a note cut short, which is written before anything is made."""
        with suppress(FileNotFoundError, ValueError):
            return cls.model_validate_json((folder / NOTE).read_bytes())
        return None

    def note_in(self, folder: Path) -> None:
        (folder / NOTE).write_text(self.model_dump_json(indent=1), encoding="utf-8")

    def remove(self, daemon: Daemon | None = None, *, spare_toolchain: bool = False) -> None:
        if self.host not in (None, socket.gethostname()):
            raise EngineError(f"it is in an engine on {self.host}; prune it there")
        if daemon is None:
            current = endpoints.of_docker()
            daemon = current if current.address == self.address else Daemon(self.address)

        def clear(client: Client) -> None:
            if self.label.startswith(RUN_LABEL):
                _remove_run(client, self.label)
            else:
                finished = f"{REPOSITORY}:{self.label.partition('=')[2]}"
                _remove_images(client, self.label, finished if spare_toolchain else None)

        daemon.tidy(clear)


def remove_container(client: Client, name: str) -> None:
    # Podman's forced removal would first wait ten seconds for it to stop.
    with suppress(APIError):
        client.kill(name)
    with suppress(NotFound):
        client.remove_container(name, v=True, force=True)


def _remove_run(client: Client, label: str) -> None:
    for container in client.containers(all=True, filters={"label": label}):
        remove_container(client, container["Id"])
    for volume in client.volumes(filters={"label": label})["Volumes"] or []:
        client.remove_volume(volume["Name"])


def _remove_images(client: Client, label: str, but_tag: str | None) -> None:
    """Never by force: another user of the daemon may have a container on one."""
    for image in client.images(filters={"label": label}):
        tags = [tag for tag in image["RepoTags"] or [] if tag != "<none>:<none>"]
        # Labels are inherited, so an image under any other name is somebody's own.
        ours = [tag for tag in tags if tag.startswith(f"{REPOSITORY}:") and tag != but_tag]
        for name in ours if tags else [image["Id"]]:
            with suppress(NotFound):
                client.remove_image(name)
