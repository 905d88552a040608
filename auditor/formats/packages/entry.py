from dataclasses import dataclass
from typing import IO, Literal

MAX_NAME_LENGTH = 4096


class PackageError(Exception):
    """The package is damaged, or of a kind that is not read."""


@dataclass(frozen=True)
class PackageMember:
    """A member of a package. Its name is as the package gives it, and not to be trusted."""

    name: str
    kind: Literal["file", "symlink", "hardlink", "other"]
    """Directories, devices and pipes are `other`: they only count towards the limits."""
    size: int = 0
    target: str = ""
    content: IO[bytes] | None = None
    """The next `size` bytes are the file's, until the next entry is asked for."""
    is_metadata: bool = False
    """It describes the package, and is not installed."""
