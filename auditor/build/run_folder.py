"""A run's folder: filled under a hidden name and a lock, and given its own name when whole."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from auditor.build.locks import lock_file, locking
from auditor.files import remove_tree

LATEST, WHY_IT_FAILED = "latest", "error.txt"
_PARTIAL, _FAILED = ".partial", "-failed"
_FINISHED = re.compile(rf"(\d{{8}}T\d{{6}}Z)(?:-(\d+))?(?:{_FAILED})?")


@dataclass(frozen=True)
class RunFolder:
    final: Path

    @property
    def partial(self) -> Path:
        return self.final.with_name(f".{self.final.name}{_PARTIAL}")

    @property
    def failed(self) -> Path:
        return self.final.with_name(f"{self.final.name}{_FAILED}")

    @property
    def _link(self) -> Path:
        return self.partial.with_name(f"{self.partial.name}.{LATEST}")

    def publish(self) -> None:
        # The link first, so that nothing needs room on the disk once the run has its name.
        self._link.symlink_to(self.final.name)
        self.partial.rename(self.final)
        self._link.replace(self.final.with_name(LATEST))

    def clear(self) -> None:
        """Under its lock."""
        for path in (self.partial, self._link, lock_file(self.partial)):
            remove_tree(path)


@contextmanager
def new_run(runs: Path) -> Iterator[RunFolder]:
    """What has not been renamed by the end of the block is removed."""
    _sweep(runs)
    for run in (RunFolder(runs / name) for name in _names()):
        with locking(run.partial, exclusive=True) as is_held:
            if is_held:
                try:
                    if not any(map(os.path.lexists, (run.final, run.failed, run.partial))):
                        run.partial.mkdir()
                        yield run
                        return
                finally:
                    run.clear()


def newest_run(runs: Path) -> Path | None:
    """Also if it failed, when `latest` names an earlier one."""
    names = (_FINISHED.fullmatch(each.name) for each in (runs.iterdir() if runs.is_dir() else ()))
    newest = max(filter(None, names), key=lambda run: (run[1], int(run[2] or 1)), default=None)
    return runs / newest.group() if newest else None


def has_failed(run: Path) -> bool:
    return run.name.endswith(_FAILED)


def unfinished_runs(runs: Path) -> list[Path]:
    """The newest first."""
    return sorted(runs.glob(f".[0-9]*{_PARTIAL}"), reverse=True)


def _sweep(runs: Path) -> None:
    """A hidden folder whose lock is free is that of a run that was killed."""
    names = {path.name[1:].partition(_PARTIAL)[0] for path in runs.glob(f".[0-9]*Z*{_PARTIAL}*")}
    for run in (RunFolder(runs / name) for name in names):
        # It may be another user's.
        with suppress(OSError), locking(run.partial, exclusive=True) as is_abandoned:
            if is_abandoned:
                run.clear()


def _names() -> Iterator[str]:
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    yield stamp
    yield from (f"{stamp}-{number}" for number in count(2))
