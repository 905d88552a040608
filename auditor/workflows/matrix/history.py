"""Store a matrix's nights as plain files, in a directory that is also its static site.

A cell's directory is renamed into place, so readers on any node see it complete or not at all.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from auditor.core.errors import UsageError
from auditor.core.files import (
    atomic_replace,
    file_digest,
    final_name,
    remove_tree,
    sync_directory,
    sync_tree,
    write_text,
)
from auditor.core.locks import try_lock
from auditor.core.model.history import CellResult, Night, NightReport, worst_outcome
from auditor.core.run_directory import AUDIT, REPORT

SITE, RUNS, NIGHTS = "site", "runs", "nights"
INDEX, NIGHT, RESULT = "index.html", "night.json", "result.json"
CHANGES, INPUTS = "changes.html", "inputs.json"
_CELL_FILES = (RESULT, AUDIT, f"{AUDIT}.gz", REPORT, CHANGES, INPUTS)
_DIGEST_DIGITS = 20


@dataclass(frozen=True)
class History:
    site: Path

    @classmethod
    def at(cls, path: Path) -> Self:
        if history := cls.find(path):
            return history
        advice = "give a matrix's directory, such as mpiaudit-out/nightly"
        raise UsageError(f"{path} contains no nights; {advice}")

    @classmethod
    def find(cls, path: Path) -> Self | None:
        """Return the history at `path`, which may be a site or the matrix directory around one."""
        sites = (site for site in (path / SITE, path) if any(site.glob(f"nights/*/{NIGHT}")))
        return next(map(cls, sites), None)

    def directory(self, night: str, cell: str = "") -> Path:
        return self.site / NIGHTS / night / cell

    @contextmanager
    def lock(self) -> Iterator[None]:
        with try_lock(self.site / "history", exclusive=True) as is_locked:
            if not is_locked:
                raise UsageError(f"another mpiaudit is running in {self.site}")
            yield

    def nights(self) -> list[Night]:
        """Return the nights, oldest first."""
        nights = map(_read_night, self.site.glob(f"nights/*/{NIGHT}"))
        return sorted(nights, key=lambda night: (night.started, night.night))

    def night(self, name: str) -> Night | None:
        path = self.directory(name) / NIGHT
        return _read_night(path) if path.exists() else None

    def open_night(self, matrix: str, name: str, cells: Sequence[str]) -> Night:
        started = earlier.started if (earlier := self.night(name)) else datetime.now(UTC)
        return self.save_night(Night(matrix=matrix, night=name, started=started, cells=list(cells)))

    def save_night(self, night: Night) -> Night:
        write_text(self.directory(night.night) / NIGHT, night.as_json())
        return night

    def result(self, night: str, cell: str) -> CellResult:
        """Read a result. A damaged one reads as incomplete, so that it cannot stop later nights."""
        path = self.directory(night, cell) / RESULT
        try:
            return CellResult.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return CellResult(cell=cell, verdict="not-run")
        except ValidationError as error:
            reason = f"{path.relative_to(self.site)} cannot be read: {error.errors()[0]['msg']}"
            return CellResult(cell=cell, verdict="incomplete", reasons=[reason])

    def save_result(self, night: str, result: CellResult) -> None:
        write_text(self.directory(night, result.cell) / RESULT, result.as_json())

    def report(self, night: Night, cells: Sequence[str] | None = None) -> NightReport:
        results = [self.result(night.night, cell) for cell in cells or night.cells]
        header = night.model_dump(exclude={"cells"})
        return NightReport(**header, verdict=worst_outcome(results), cells=results)

    def results_before(self, night: str, cell: str) -> Iterator[tuple[str, CellResult]]:
        """Yield each earlier night's name and the cell's result on it, latest first."""
        names = [saved.night for saved in self.nights()]
        for name in reversed(names[: names.index(night)]):
            yield name, self.result(name, cell)

    @contextmanager
    def replace_cell(self, night: str, cell: str) -> Iterator[Path]:
        """Yield a scratch directory, whose files then replace the cell's."""
        directory = self.directory(night, cell)
        for leftover in directory.parent.glob(f".{cell}.{'?' * 8}.partial"):
            remove_tree(leftover)
        scratch, retired = (
            directory.with_name(f".{cell}.{os.urandom(4).hex()}.partial") for _ in range(2)
        )
        try:
            scratch.mkdir()
            yield scratch
            sync_tree(scratch)
            if any(final_name(path) not in _CELL_FILES for path in directory.glob("*")):
                self._replace_files(night, cell, scratch)
            else:
                with suppress(FileNotFoundError):
                    directory.rename(retired)
                scratch.rename(directory)
            sync_directory(directory.parent)
        finally:
            remove_tree(scratch)
        remove_tree(retired)

    def _replace_files(self, night: str, cell: str, source: Path) -> None:
        """Move files one by one, the result last, to keep any files that the user has added."""
        self.remove_result(night, cell)
        for path in sorted(source.iterdir(), key=lambda path: path.name == RESULT):
            path.rename(self.directory(night, cell) / path.name)
        sync_directory(self.directory(night, cell))

    def remove_result(self, night: str, cell: str) -> None:
        for name in _CELL_FILES:
            (self.directory(night, cell) / name).unlink(missing_ok=True)

    def save_log(self, log: Path) -> str:
        """Name the log by its digest, because all nights that reuse a cached build share it."""
        name = f"logs/{file_digest(log)[:_DIGEST_DIGITS]}.txt"
        if not (saved := self.site / name).exists():
            saved.parent.mkdir(exist_ok=True)
            with atomic_replace(saved) as scratch:
                shutil.copyfile(log, scratch)
        return name


def _read_night(path: Path) -> Night:
    try:
        night = Night.model_validate_json(path.read_bytes())
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise UsageError(f"{path} cannot be read: {reason}. Fix it or remove it.") from None
    return night.model_copy(update={"night": path.parent.name})
