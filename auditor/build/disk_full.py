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


def with_shortage(reason: str, folder: Path) -> str:
    """The reason, led by the disk's state if that is full."""
    if (free := shutil.disk_usage(folder).free) >= _AS_GOOD_AS_FULL:
        return reason
    rest = reason.removeprefix(DISK_FULL).removeprefix("\n")
    return f"{DISK_FULL}\n    {folder} has {format_size(free)} free\n{rest}"


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Look before the clean-up frees it: configure, for one, would blame the compiler."""
    try:
        with writing_to(folder):
            yield
    except PhaseError as error:
        raise PhaseError(error.phase, with_shortage(error.reason, folder)) from error
