"""Tell a full disk from other failures, and say which disk it is."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from auditor.build.diagnosis import DISK_FULL
from auditor.build.log import PhaseError
from auditor.core.files import writing_to
from auditor.core.units import format_size

_AS_GOOD_AS_FULL = 1_000_000


def describe_full_disk(folder: Path) -> str | None:
    """A line that names the disk, or None if it has space."""
    if (free := shutil.disk_usage(folder).free) >= _AS_GOOD_AS_FULL:
        return None
    return f"    {folder} has {format_size(free)} free"


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Look before the clean-up frees it: configure, for one, would blame the compiler."""
    try:
        with writing_to(folder):
            yield
    except PhaseError as error:
        if not (disk := describe_full_disk(folder)):
            raise
        is_known = error.transient == "disk-full"
        lines = [error.reason, disk] if is_known else [DISK_FULL, disk, error.reason]
        raise PhaseError(error.phase, "\n".join(lines), "disk-full") from error
