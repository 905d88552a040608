"""The spool: the directory through which an unfinished night and its workers communicate.

Everything is a file, so a worker can run on another node, and a killed night can be resumed.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from auditor.build.engines.base import EngineOptions
from auditor.build.mirrors import Mirrors
from auditor.core.errors import UsageError
from auditor.core.files import final_name, write_text
from auditor.core.model.base import Document
from auditor.core.model.findings import Waiver
from auditor.core.model.history import CellOutcome, CellResult
from auditor.spec.matrix import Job
from auditor.workflows.matrix.history import RUNS, SITE, History

_WORK = "work"
_FileKind = Literal["request", "status", "ticket", "output", "lock"]
_Record = TypeVar("_Record", bound=BaseModel)


class BuildSettings(BaseModel):
    """The command-line settings that apply to every build."""

    engine: str = "auto"
    engine_options: EngineOptions = EngineOptions()
    ccache: bool = True
    rebuild: bool = False

    def with_mirrors(self, mirrors: Mirrors) -> Self:
        options = replace(self.engine_options, mirrors=mirrors)
        return self.model_copy(update={"engine_options": options})


class Request(Document):
    cell: str
    axes: dict[str, str]
    digest: str
    variant: dict[str, Any]
    overrides: list[str] = []
    install: list[str] = []
    job: Job
    timeout: float | None
    tools: BuildSettings
    """Credentials are not saved here; the worker has them in its environment."""
    waivers: list[Waiver] = []


class CellStatus(BaseModel):
    phase: str = ""
    files: int = 0


class SubmittedJob(Document):
    """A scheduler's job, saved in CELL.ticket so that a resumed night can reattach to it."""

    scheduler: str
    job: str
    digest: str


@dataclass(frozen=True)
class Spool:
    root: Path
    """The matrix's directory."""
    night: str

    @classmethod
    def all_in(cls, root: Path) -> list[Self]:
        return [cls(root, directory.name) for directory in sorted(root.glob(f"{_WORK}/*/"))]

    @property
    def directory(self) -> Path:
        return self.root / _WORK / self.night

    @property
    def history(self) -> History:
        return History(self.root / SITE)

    @property
    def runs(self) -> Path:
        return self.root / RUNS

    def file(self, cell: str, kind: _FileKind) -> Path:
        return self.directory / f"{cell}.{kind}"

    @property
    def is_open(self) -> bool:
        """Whether the night is unfinished. Files that the user put in the spool do not count."""
        is_empty = self.directory.is_dir() and not any(self.directory.iterdir())
        return is_empty or bool(self._spool_files())

    def check_is_free(self) -> None:
        if not self.history.night(self.night) and any(self.directory.glob("*")):
            raise UsageError(f"mpiaudit did not create {self.directory}; change --night or --out")

    def clear(self) -> None:
        """Remove only the files that this night wrote: the user may keep files in `work/` too."""
        for path in self._spool_files():
            path.unlink(missing_ok=True)
        if self.history.night(self.night):
            with suppress(OSError):
                self.directory.rmdir()

    def _spool_files(self) -> list[Path]:
        if not (night := self.history.night(self.night)):
            return []
        # A cell may have been removed from the matrix since it was requested.
        requested = (cell for cell in self._requested_cells() if self.request(cell))
        cells = (*night.cells, *requested)
        names = {f"{cell}.{kind}" for cell in cells for kind in get_args(_FileKind)}
        return [path for path in self.directory.glob("*") if final_name(path) in names]

    def _requested_cells(self) -> list[str]:
        return sorted(path.stem for path in self.directory.glob("*.request"))

    def save_request(self, request: Request) -> None:
        write_text(self.file(request.cell, "request"), request.as_json())
        self.file(request.cell, "status").unlink(missing_ok=True)

    def request(self, cell: str) -> Request | None:
        return _read(Request, self.file(cell, "request"))

    def status(self, cell: str) -> CellStatus | None:
        # The file is replaced often, so NFS may report a stale handle.
        with suppress(OSError):
            return _read(CellStatus, self.file(cell, "status"))
        return None

    def submitted_job(self, cell: str) -> SubmittedJob | None:
        return _read(SubmittedJob, self.file(cell, "ticket"))

    def result(self, cell: str, digest: str) -> CellResult | None:
        """Return the cell's result, unless the cell has changed since it was saved."""
        result = self.history.result(self.night, cell)
        return result if result.digest == digest else None

    def unfinished_cells(self) -> list[str]:
        return [cell for cell in self._requested_cells() if not self._has_result(cell)]

    def _has_result(self, cell: str) -> bool:
        if request := self.request(cell):
            return self.result(cell, request.digest) is not None
        return self.history.result(self.night, cell).finished is not None

    def unfinished_jobs(self) -> dict[str, SubmittedJob]:
        return {cell: job for cell in self.unfinished_cells() if (job := self.submitted_job(cell))}


def _read(model: type[_Record], path: Path) -> _Record | None:
    """Treat a damaged file as absent, so that the night writes it again."""
    with suppress(FileNotFoundError, ValidationError):
        return model.model_validate_json(path.read_bytes())
    return None


def result_for(
    cell: str, axes: dict[str, str], digest: str, verdict: CellOutcome, reasons: list[str]
) -> CellResult:
    now = datetime.now(UTC)
    return CellResult(
        cell=cell, axes=axes, digest=digest, verdict=verdict, reasons=reasons, finished=now
    )
