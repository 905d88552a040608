"""The records that a matrix saves for each night and each cell, besides the audits."""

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
    """0 for an install that was built elsewhere."""
    cached: bool


class CellResult(Document):
    cell: Name
    axes: dict[str, MaskedText] = {}
    verdict: CellOutcome
    reasons: list[MaskedText] = []
    transient: bool = False
    """Whether a full disk or a download caused the error, so that a resumed night retries it."""
    regressed: bool = False
    """A result that regressed is never used as a baseline, unless it is accepted."""
    accepted: bool = False
    finished: AwareDatetime | None = None
    digest: str = ""
    measures: CellMetrics | None = None
    """Present only if the cell has an audit."""
    baseline: Comparison | None = None
    """The comparison with the last good night, or else the last that built without regressing."""
    previous: Comparison | None = None
    """The comparison with the last night that built."""
    log: Annotated[str, matching(r"logs/[0-9a-f]+\.txt", "a log of the site")] | None = None
    run: Annotated[str, matching(r"runs/\w[\w.+-]*/\w[\w-]*", "a run's directory")] | None = None
    job: str | None = None

    @property
    def is_good(self) -> bool:
        return self.measures is not None and (self.verdict == "pass" or self.accepted)

    @property
    def is_damaged(self) -> bool:
        """Whether this is a placeholder for a result or merged audit that could not be read."""
        return self.verdict == "incomplete" and self.measures is None


class Night(Document):
    matrix: Name
    night: Name
    started: AwareDatetime
    cells: list[Name]
    """Every cell of the matrix, so that a cell which no machine ran is reported as missing."""


class NightReport(Document):
    matrix: str
    night: str
    started: AwareDatetime
    verdict: CellOutcome
    cells: list[CellResult]

    def result_of(self, cell: str) -> CellResult | None:
        return next((result for result in self.cells if result.cell == cell), None)


def worst_outcome(results: Iterable[CellResult]) -> CellOutcome:
    """Return the worst verdict. A night on which nothing was built does not pass."""
    verdicts = {"incomplete" if r.verdict == "not-run" else r.verdict for r in results}
    return next((verdict for verdict in _WORST_FIRST if verdict in verdicts), "incomplete")
