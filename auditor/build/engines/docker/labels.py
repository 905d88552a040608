"""Label what mpiaudit creates in a daemon, and record it in the cache for later removal."""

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
RUN_LABEL = f"{OWNER_LABEL}.run"
IMAGE_LABEL = f"{OWNER_LABEL}.image"
ORIGIN_LABEL = f"{OWNER_LABEL}.origin"
BASE_BYTES_LABEL = f"{OWNER_LABEL}.base-bytes"
RECORD_FILE = "daemon.json"


class DaemonResources(BaseModel):
    address: str
    host: str | None
    """Set for a Unix socket, whose path means a different daemon on each host sharing the cache."""
    label: str
    bytes: int = 0

    @classmethod
    def for_label(cls, daemon: "Daemon", label: str, value: str) -> Self:
        host = socket.gethostname() if daemon.address.startswith("unix:") else None
        return cls(address=daemon.address, host=host, label=f"{label}={value}")

    @classmethod
    def load(cls, directory: Path) -> Self | None:
        """Return the directory's record, or None if it is missing or damaged."""
        with suppress(FileNotFoundError, ValueError):
            return cls.model_validate_json((directory / RECORD_FILE).read_bytes())
        return None

    def save(self, directory: Path) -> None:
        write_text(directory / RECORD_FILE, self.model_dump_json(indent=1))
