"""What an unfinished night leaves for its workers, and they for it.

It is all files, so that a worker may be on another node and the night may die and come back.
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
    """What the command line says of every build."""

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
    job: Job
    timeout: float | None
    tools: BuildSettings
    """Credentials are not saved here; the worker has them in its environment."""
    waivers: list[Waiver] = []


class CellStatus(BaseModel):
    phase: str = ""
    files: int = 0


class SubmittedJob(Document):
    """Of a job that a scheduler has."""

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
        """Whether the night is unfinished. A user's own files in its directory do not count."""
        is_empty = self.directory.is_dir() and not any(self.directory.iterdir())
        return is_empty or bool(self._own_files())

    def check_is_free(self) -> None:
        if not self.history.night(self.night) and any(self.directory.glob("*")):
            raise UsageError(f"{self.directory} is not mpiaudit's; name another --night or --out")

    def clear(self) -> None:
        """Only what a night of this matrix wrote: `work/` may also be the user's."""
        for path in self._own_files():
            path.unlink(missing_ok=True)
        if self.history.night(self.night):
            with suppress(OSError):
                self.directory.rmdir()

    def _own_files(self) -> list[Path]:
        if not (night := self.history.night(self.night)):
            return []
        # A cell may have left the matrix since it was asked for.
        requested = (
            path.stem for path in self.directory.glob("*.request") if self.request(path.stem)
        )
        names = {
            f"{cell}.{kind}" for cell in (*night.cells, *requested) for kind in get_args(_FileKind)
        }
        return [path for path in self.directory.glob("*") if final_name(path) in names]

    def ask(self, request: Request) -> None:
        write_text(self.file(request.cell, "request"), request.as_json())
        self.file(request.cell, "status").unlink(missing_ok=True)

    def request(self, cell: str) -> Request | None:
        return _read(Request, self.file(cell, "request"))

    def status(self, cell: str) -> CellStatus | None:
        # It is replaced all the time, and NFS may say that the one we opened is stale.
        with suppress(OSError):
            return _read(CellStatus, self.file(cell, "status"))
        return None

    def ticket(self, cell: str) -> SubmittedJob | None:
        return _read(SubmittedJob, self.file(cell, "ticket"))

    def answer(self, cell: str, digest: str) -> CellResult | None:
        result = self.history.result(self.night, cell)
        return result if result.digest == digest else None

    def unanswered(self) -> list[str]:
        cells = sorted(path.stem for path in self.directory.glob("*.request"))
        return [cell for cell in cells if not self._is_answered(cell)]

    def _is_answered(self, cell: str) -> bool:
        if asked := self.request(cell):
            return self.answer(cell, asked.digest) is not None
        return self.history.result(self.night, cell).finished is not None

    def outstanding(self) -> dict[str, SubmittedJob]:
        return {cell: ticket for cell in self.unanswered() if (ticket := self.ticket(cell))}


def _read(kind: type[_Record], path: Path) -> _Record | None:
    """One that is damaged counts as absent, so that the night writes it again."""
    with suppress(FileNotFoundError, ValidationError):
        return kind.model_validate_json(path.read_bytes())
    return None


def result_for(
    cell: str, axes: dict[str, str], digest: str, verdict: CellOutcome, reasons: list[str]
) -> CellResult:
    now = datetime.now(UTC)
    return CellResult(
        cell=cell, axes=axes, digest=digest, verdict=verdict, reasons=reasons, finished=now
    )
