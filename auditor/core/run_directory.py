"""A run's directory: filled under a hidden name and a lock, and given its own name when whole."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.files import remove_tree, sync_directory, sync_tree
from auditor.core.locks import lock_file, try_lock

BUILD_LOG, TOOLCHAIN = "build.log", "toolchain.json"
AUDIT, INSTALL = "audit.json", "install"
"""In a run's directory."""
LATEST, ERROR_FILE = "latest", "error.txt"
VARIANT, PROVENANCE, REPORT, LOGS = "variant.yaml", "provenance.json", "report.html", "logs"
MEASUREMENT, MEASUREMENT_PAGE = "measurement.json", "measurement.html"
SIGNED_OFF = ".signed-off"
"""Left in a run by `signoff approve`, since the record itself may be kept anywhere."""
_PARTIAL, _FAILED, _STOPPED = ".partial", "-failed", ".stopped"
_STAMP = r"(\d{8}T\d{6}Z)(?:-(\d+))?"
_FINISHED = re.compile(rf"{_STAMP}(?:{_FAILED})?")
_UNFINISHED = re.compile(
    rf"\.(?P<run>{_STAMP}(?:{_FAILED})?)(\{_PARTIAL}(\.lock|\.{LATEST})?|\{_STOPPED})"
)
_OWN_FILES = {AUDIT, INSTALL, VARIANT, PROVENANCE, REPORT, LOGS, ERROR_FILE, SIGNED_OFF}
_OWN_LOGS = ("build.log", "config.log", "measure.log", "toolchain.json")
_OWN_FILES |= {MEASUREMENT, MEASUREMENT_PAGE}


@dataclass(frozen=True)
class RunDirectory:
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

    @property
    def stopped(self) -> Path:
        return self.final.with_name(f".{self.final.name}{_STOPPED}")

    def note_if_stopped(self) -> None:
        """Leave an empty file, so that a sign-off knows that a newer build was begun."""
        if self.partial.exists() and newest_run(self.final.parent):
            with suppress(OSError):
                self.stopped.touch()

    def publish(self) -> None:
        # The link first, so that nothing needs room on the disk once the run has its name.
        self._link.symlink_to(self.final.name)
        self.rename_to(self.final)
        self._link.replace(self.final.with_name(LATEST))
        sync_directory(self.final.parent)

    def rename_to(self, name: Path) -> Path:
        sync_tree(self.partial)
        return self.partial.rename(name)

    def clear(self) -> None:
        """Under its lock."""
        for path in (self.partial, self._link, lock_file(self.partial)):
            remove_tree(path)


@contextmanager
def new_run(runs: Path) -> Iterator[RunDirectory]:
    """What has not been renamed by the end of the block is removed."""
    _check_latest(runs / LATEST)
    _sweep(runs)
    for run in (RunDirectory(runs / name) for name in _names()):
        with try_lock(run.partial, exclusive=True) as is_held:
            if is_held:
                try:
                    if not any(map(os.path.lexists, (run.final, run.failed, run.partial))):
                        run.partial.mkdir()
                        try:
                            yield run
                        finally:
                            run.note_if_stopped()
                        return
                finally:
                    run.clear()


def _check_latest(link: Path) -> None:
    is_ours = link.is_symlink() and _FINISHED.fullmatch(link.readlink().name)
    if os.path.lexists(link) and not is_ours:
        raise UsageError(f"{link} is not a link to a run; move it away, or name another --out")


def is_run(path: Path) -> bool:
    """Whether `build` made this directory, or a sign-off approved it."""

    def has(name: str) -> bool:
        return os.path.lexists(path / name)

    return has(SIGNED_OFF) or (has(VARIANT) and (has(PROVENANCE) or has(ERROR_FILE)))


def is_run_file(name: str) -> bool:
    return name in _OWN_FILES or name.endswith(".tar.gz")


def added_files(run: Path) -> list[str]:
    """The paths in a matrix's run that mpiaudit did not put there, apart from its install."""
    logs = (path for path in (run / LOGS).rglob("*") if not path.is_dir())
    added = [path for path in logs if path.name not in _OWN_LOGS]
    added += (path for path in run.iterdir() if path.name not in _OWN_FILES)
    return sorted(str(path.relative_to(run)) for path in added)


def tarball_name(variant: str) -> str:
    return f"{variant}.tar.gz"


def started_order(run: Path) -> tuple[str, int]:
    """For finished and unfinished runs alike. A directory that is neither comes first."""
    stamp = re.match(rf"\.?{_STAMP}", run.name)
    return (stamp[1], int(stamp[2] or 1)) if stamp else ("", 0)


def finished_runs(runs: Path) -> list[Path]:
    """The oldest first, with those that failed."""
    found = (path for path in runs.glob("*Z*") if _FINISHED.fullmatch(path.name))
    return sorted(found, key=started_order)


def newest_run(runs: Path) -> Path | None:
    """Also if it failed, when `latest` names an earlier one."""
    return next(reversed(finished_runs(runs)), None)


def has_failed(run: Path) -> bool:
    return run.name.endswith(_FAILED)


def unfinished_runs(runs: Path) -> list[Path]:
    """The newest first."""
    left = (*runs.glob(f".*{_PARTIAL}"), *runs.glob(f".*{_STOPPED}"))
    found = (path for path in left if _UNFINISHED.fullmatch(path.name))
    return sorted(found, key=started_order, reverse=True)


def _sweep(runs: Path) -> None:
    """A hidden directory whose lock is free is that of a run that was killed."""
    hidden = (_UNFINISHED.fullmatch(path.name) for path in runs.glob(".*"))
    for run in {RunDirectory(runs / match["run"]) for match in hidden if match}:
        # It may be another user's.
        with suppress(OSError), try_lock(run.partial, exclusive=True) as is_abandoned:
            if is_abandoned:
                run.clear()
                run.stopped.unlink(missing_ok=True)


def _names() -> Iterator[str]:
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    yield stamp
    yield from (f"{stamp}-{number}" for number in count(2))
