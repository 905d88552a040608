"""Tell a full disk from other failures, and say which disk it is."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from auditor.build.diagnosis import DISK_FULL
from auditor.build.log import PhaseError
from auditor.core.files import name_failed_writes
from auditor.core.units import format_size

_AS_GOOD_AS_FULL = 1_000_000


def describe_full_disk(directory: Path) -> str | None:
    """A line that names the disk, or None if it has space."""
    if (free := shutil.disk_usage(directory).free) >= _AS_GOOD_AS_FULL:
        return None
    return f"    {directory} has {format_size(free)} free"


@contextmanager
def detect_full_disk(directory: Path) -> Iterator[None]:
    """Look before the clean-up frees it: configure, for one, would blame the compiler."""
    try:
        with name_failed_writes(directory):
            yield
    except PhaseError as error:
        if not (disk := describe_full_disk(directory)):
            raise
        is_known = error.transient == "disk-full"
        lines = [error.reason, disk] if is_known else [DISK_FULL, disk, error.reason]
        raise PhaseError(error.phase, "\n".join(lines), "disk-full") from error
