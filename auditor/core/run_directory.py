"""Run directories, which are written under a hidden name and a lock, and renamed when complete."""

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

BUILD_LOG, TOOLCHAIN, CONDA_LOCK = "build.log", "toolchain.json", "conda.lock"
DEBUG, TOOLCHAIN_TARGET = "debug", "toolchain-libraries.json"
AUDIT, INSTALL, LATEST, ERROR_FILE = "audit.json", "install", "latest", "error.txt"
VARIANT, PROVENANCE, REPORT, LOGS = "variant.yaml", "provenance.json", "report.html", "logs"
MEASUREMENT, MEASUREMENT_PAGE = "measurement.json", "measurement.html"
SIGNED_OFF = ".signed-off"
"""The marker that `signoff approve` leaves in a run, since the record may be kept anywhere."""
_PARTIAL, _FAILED, _STOPPED = ".partial", "-failed", ".stopped"
_STAMP = r"(\d{8}T\d{6}Z)(?:-(\d+))?"
_FINISHED = re.compile(rf"{_STAMP}(?:{_FAILED})?")
_UNFINISHED = re.compile(
    rf"\.(?P<run>{_STAMP}(?:{_FAILED})?)(\{_PARTIAL}(\.lock|\.{LATEST})?|\{_STOPPED})"
)
_RUN_FILES = {AUDIT, INSTALL, VARIANT, PROVENANCE, REPORT, LOGS, ERROR_FILE, SIGNED_OFF}
_RUN_FILES |= {DEBUG, MEASUREMENT, MEASUREMENT_PAGE}
_RUN_LOGS = (BUILD_LOG, "config.log", "measure.log", TOOLCHAIN, CONDA_LOCK, TOOLCHAIN_TARGET)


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
    def _pending_link(self) -> Path:
        return self.partial.with_name(f"{self.partial.name}.{LATEST}")

    @property
    def stopped(self) -> Path:
        return self.final.with_name(f".{self.final.name}{_STOPPED}")

    def mark_if_stopped(self) -> None:
        """Leave an empty marker file, so that a sign-off can see that a newer build was started."""
        if self.partial.exists() and newest_run(self.final.parent):
            with suppress(OSError):
                self.stopped.touch()

    def publish(self) -> None:
        # Create the link first, so that nothing needs disk space after the run is renamed.
        self._pending_link.symlink_to(self.final.name)
        self.rename_to(self.final)
        self._pending_link.replace(self.final.with_name(LATEST))
        sync_directory(self.final.parent)

    def rename_to(self, name: Path) -> Path:
        sync_tree(self.partial)
        return self.partial.rename(name)

    def clear(self) -> None:
        """Remove the run's temporary files. The caller must hold the run's lock."""
        for path in (self.partial, self._pending_link, lock_file(self.partial)):
            remove_tree(path)


@contextmanager
def new_run(runs: Path) -> Iterator[RunDirectory]:
    """Create a locked, hidden run directory. It is removed unless the block renames it."""
    _check_latest(runs / LATEST)
    _remove_abandoned_runs(runs)
    for run in (RunDirectory(runs / name) for name in _candidate_names()):
        with try_lock(run.partial, exclusive=True) as is_locked:
            if not is_locked:
                continue
            try:
                if any(map(os.path.lexists, (run.final, run.failed, run.partial))):
                    continue
                run.partial.mkdir()
                try:
                    yield run
                finally:
                    run.mark_if_stopped()
                return
            finally:
                run.clear()


def _check_latest(link: Path) -> None:
    is_run_link = link.is_symlink() and _FINISHED.fullmatch(link.readlink().name)
    if os.path.lexists(link) and not is_run_link:
        raise UsageError(f"{link} is not a link to a run; move it away, or choose another --out")


def is_run(path: Path) -> bool:
    """Whether `build` made this directory, or a sign-off approved it."""

    def has(name: str) -> bool:
        return os.path.lexists(path / name)

    return has(SIGNED_OFF) or (has(VARIANT) and (has(PROVENANCE) or has(ERROR_FILE)))


def is_run_file(name: str) -> bool:
    return name in _RUN_FILES or name.endswith(".tar.gz")


def added_files(run: Path) -> list[str]:
    """List the files in a matrix run, outside its install, that mpiaudit did not write."""
    logs = (path for path in (run / LOGS).rglob("*") if not path.is_dir())
    added = [path for path in logs if path.name not in _RUN_LOGS]
    added += (path for path in run.iterdir() if path.name not in _RUN_FILES)
    return sorted(str(path.relative_to(run)) for path in added)


def tarball_name(variant: str) -> str:
    return f"{variant}.tar.gz"


def started_order(run: Path) -> tuple[str, int]:
    """Return a sort key by start time, for finished and unfinished runs. Other names sort first."""
    stamp = re.match(rf"\.?{_STAMP}", run.name)
    return (stamp[1], int(stamp[2] or 1)) if stamp else ("", 0)


def finished_runs(runs: Path) -> list[Path]:
    """List the finished runs, including failed ones, oldest first."""
    paths = (path for path in runs.glob("*Z*") if _FINISHED.fullmatch(path.name))
    return sorted(paths, key=started_order)


def newest_run(runs: Path) -> Path | None:
    """Return the newest finished run. Unlike the `latest` link, this includes failed runs."""
    return next(reversed(finished_runs(runs)), None)


def has_failed(run: Path) -> bool:
    return run.name.endswith(_FAILED)


def unfinished_runs(runs: Path) -> list[Path]:
    """List the runs that are in progress or were interrupted, newest first."""
    hidden_paths = (*runs.glob(f".*{_PARTIAL}"), *runs.glob(f".*{_STOPPED}"))
    paths = (path for path in hidden_paths if _UNFINISHED.fullmatch(path.name))
    return sorted(paths, key=started_order, reverse=True)


def _remove_abandoned_runs(runs: Path) -> None:
    """Clean up after killed runs, whose hidden directories are no longer locked."""
    hidden = (_UNFINISHED.fullmatch(path.name) for path in runs.glob(".*"))
    for run in {RunDirectory(runs / match["run"]) for match in hidden if match}:
        # The run may belong to another user.
        with suppress(OSError), try_lock(run.partial, exclusive=True) as is_abandoned:
            if is_abandoned:
                run.clear()
                run.stopped.unlink(missing_ok=True)


def _candidate_names() -> Iterator[str]:
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    yield stamp
    yield from (f"{stamp}-{number}" for number in count(2))
