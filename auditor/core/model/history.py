"""What a matrix keeps of each night and each cell, beside the audits."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel

from auditor.core.model.base import Document
from auditor.core.model.diff import InputChange
from auditor.core.model.fields import Name, matching
from auditor.core.model.findings import Verdict
from auditor.core.model.provenance import MaskedText

CellOutcome = Verdict | Literal["error", "skipped", "not-run"]
_WORST_FIRST: tuple[CellOutcome, ...] = ("error", "fail", "incomplete", "pass")


class Comparison(BaseModel):
    night: Name
    inputs: list[InputChange]
    delta_bytes: int | None = None
    summary: list[str] = []


class CellMetrics(BaseModel):
    install_bytes: int
    library: str
    library_bytes: int
    parts: dict[str, int]
    """The install's bytes by kind."""
    build_seconds: float
    cached: bool


class CellResult(Document):
    cell: Name
    axes: dict[str, MaskedText] = {}
    verdict: CellOutcome
    reasons: list[MaskedText] = []
    transient: bool = False
    """The error came from a full disk or a download, so a resumed night tries the cell again."""
    regressed: bool = False
    """Then it is nobody's baseline, unless it is accepted."""
    accepted: bool = False
    finished: AwareDatetime | None = None
    digest: str = ""
    measures: CellMetrics | None = None
    """There is an audit if there are these."""
    baseline: Comparison | None = None
    """With the last good night or, failing that, the last that built and had not regressed."""
    previous: Comparison | None = None
    """With the last night that built."""
    log: Annotated[str, matching(r"logs/[0-9a-f]+\.txt", "a log of the site")] | None = None
    run: Annotated[str, matching(r"runs/\w[\w.+-]*/\w[\w-]*", "a run's directory")] | None = None
    job: str | None = None

    @property
    def is_good(self) -> bool:
        return self.measures is not None and (self.verdict == "pass" or self.accepted)

    @property
    def is_damaged(self) -> bool:
        """It stands in for a result, or a merged audit, that could not be read."""
        return self.verdict == "incomplete" and self.measures is None


class Night(Document):
    matrix: Name
    night: Name
    started: AwareDatetime
    cells: list[Name]
    """All of the matrix, so that one which no machine ran is missed."""


class NightReport(Document):
    matrix: str
    night: str
    started: AwareDatetime
    verdict: CellOutcome
    cells: list[CellResult]

    def result_of(self, cell: str) -> CellResult | None:
        return next((each for each in self.cells if each.cell == cell), None)


def worst_outcome(results: Iterable[CellResult]) -> CellOutcome:
    """A night on which nothing was built does not pass."""
    verdicts = {"incomplete" if each.verdict == "not-run" else each.verdict for each in results}
    return next((verdict for verdict in _WORST_FIRST if verdict in verdicts), "incomplete")
