"""What we make in a daemon: labelled there, and noted in the cache, so that it can be removed."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from auditor.core.files import write_text

if TYPE_CHECKING:
    from auditor.build.engines.docker.client import Daemon

REPOSITORY = "localhost/mpiaudit"
OWNER_LABEL = "org.mpiaudit"
RUN_LABEL, IMAGE_LABEL, ORIGIN_LABEL = (
    f"{OWNER_LABEL}.{name}" for name in ("run", "image", "origin")
)
BASE_BYTES_LABEL = f"{OWNER_LABEL}.base-bytes"
NOTE = "daemon.json"


class DaemonResources(BaseModel):
    address: str
    host: str | None
    """For a socket, which means another daemon on each machine that shares the cache."""
    label: str
    bytes: int = 0

    @classmethod
    def at(cls, daemon: "Daemon", label: str, value: str) -> Self:
        host = socket.gethostname() if daemon.address.startswith("unix:") else None
        return cls(address=daemon.address, host=host, label=f"{label}={value}")

    @classmethod
    def noted_in(cls, directory: Path) -> Self | None:
        """None too for a note that is damaged."""
        with suppress(FileNotFoundError, ValueError):
            return cls.model_validate_json((directory / NOTE).read_bytes())
        return None

    def note_in(self, directory: Path) -> None:
        write_text(directory / NOTE, self.model_dump_json(indent=1))
