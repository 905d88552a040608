"""The member record and the error that all package readers share."""

from dataclasses import dataclass
from typing import IO, Literal

MAX_NAME_LENGTH = 4096


class PackageError(Exception):
    """The package is damaged, or its format is not supported."""


@dataclass(frozen=True)
class PackageMember:
    """A member of a package. Its name comes straight from the package, and is untrusted."""

    name: str
    kind: Literal["file", "symlink", "hardlink", "directory", "other"]
    """Devices and pipes are `other`: they only count towards the limits."""
    size: int = 0
    target: str = ""
    content: IO[bytes] | None = None
    """A stream whose next `size` bytes are the file. It is valid until the next member is read."""
    is_metadata: bool = False
    """Whether the member describes the package, and so is not installed."""
