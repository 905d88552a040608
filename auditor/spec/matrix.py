"""What a matrix file can say."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from auditor.core.model.fields import Name, matching
from auditor.core.units import MIN_MEMORY
from auditor.spec.fields import Duration, LocalPaths, Size, SpecModel

# PSI/J quotes other text twice in its scripts, and the scheduler then sees the quotes.
_Plain = Annotated[str, matching(r"[\w@%+=:,./-]+", "plain; use letters, digits and _@%+=:,./-")]
_Free = Annotated[dict[str, Any], BeforeValidator(lambda section: section or {})]
_USUAL_SECONDS_IN_A_JOB, _SECONDS_AFTER_A_TIMEOUT, _SHARE_FOR_THE_BUILD = 4 * 3600, 600, 0.95


def _has_a_unit(size: int) -> int:
    if size < MIN_MEMORY:
        raise ValueError(f"{size:,} bytes is too little for a build; write it like 16 GB")
    return size


class Resources(SpecModel):
    cores: Annotated[int, Field(ge=1)] | None = None
    memory: Annotated[Size, AfterValidator(_has_a_unit)] | None = None


class Scheduler(SpecModel):
    queue: _Plain | None = None
    account: _Plain | None = None
    reservation: _Plain | None = None
    time: Duration | None = None
    options: dict[_Plain, _Plain] = {}
    poll: Duration = 30


class Job(SpecModel):
    """How a cell is run and judged, as opposed to what it builds."""

    timeout: Duration | None = None
    fail_on: Literal["error", "warning", "note"] = "error"
    measure: bool = False
    resources: Resources = Resources()
    scheduler: Scheduler = Scheduler()

    @property
    def seconds_in_queue(self) -> float:
        """What the scheduler is asked for."""
        if self.scheduler.time is None and self.timeout is not None:
            return self.timeout + _SECONDS_AFTER_A_TIMEOUT
        return self.scheduler.time or _USUAL_SECONDS_IN_A_JOB

    @property
    def timeout_in_queue(self) -> float:
        """A build that stops itself keeps its log, which one that the scheduler stops does not."""
        latest = self.seconds_in_queue * _SHARE_FOR_THE_BUILD
        return (
            min(self.timeout or latest, latest) if self.scheduler.time else self.timeout or latest
        )


class MatrixFile(Job):
    name: Name
    description: str = ""
    matrix: _Free
    set: _Free = {}
    waivers: LocalPaths = []
