"""Distinguish a full disk from other failures, and name the disk."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from auditor.build.diagnosis import DISK_FULL
from auditor.build.log import PhaseError
from auditor.core.files import name_failed_writes
from auditor.core.units import format_size

_MIN_FREE_BYTES = 1_000_000


def describe_full_disk(directory: Path) -> str | None:
    """Return a line that names the disk, or None if the disk has space."""
    if (free := shutil.disk_usage(directory).free) >= _MIN_FREE_BYTES:
        return None
    return f"    {directory} has {format_size(free)} free"


@contextmanager
def detect_full_disk(directory: Path) -> Iterator[None]:
    """Check free space before clean-up restores it. Tools often misreport a full disk."""
    try:
        with name_failed_writes(directory):
            yield
    except PhaseError as error:
        if not (disk := describe_full_disk(directory)):
            raise
        is_diagnosed = error.transient == "disk-full"
        lines = [error.reason, disk] if is_diagnosed else [DISK_FULL, disk, error.reason]
        raise PhaseError(error.phase, "\n".join(lines), "disk-full") from error
