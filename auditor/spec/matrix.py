"""The matrix file that `mpiaudit matrix` runs."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from auditor.core.model.fields import Name, matching
from auditor.core.units import MIN_MEMORY
from auditor.spec.fields import Duration, LocalPaths, Size, SpecModel

# PSI/J quotes any other characters twice in its scripts, so the scheduler would see the quotes.
_ShellWord = Annotated[
    str, matching(r"[\w@%+=:,./-]+", "plain text; use letters, digits and _@%+=:,./-")
]
_AnySection = Annotated[dict[str, Any], BeforeValidator(lambda section: section or {})]
_DEFAULT_JOB_SECONDS, _GRACE_SECONDS, _BUILD_SHARE = 4 * 3600, 600, 0.95


def _check_min_memory(size: int) -> int:
    if size < MIN_MEMORY:
        raise ValueError(f"{size:,} bytes is too little for a build; write it like 16 GB")
    return size


class Resources(SpecModel):
    cores: Annotated[int, Field(ge=1)] | None = None
    memory: Annotated[Size, AfterValidator(_check_min_memory)] | None = None


class Scheduler(SpecModel):
    queue: _ShellWord | None = None
    account: _ShellWord | None = None
    reservation: _ShellWord | None = None
    time: Duration | None = None
    options: dict[_ShellWord, _ShellWord] = {}
    poll: Duration = 30


class Job(SpecModel):
    """How a cell is run and checked, as opposed to what it builds."""

    timeout: Duration | None = None
    fail_on: Literal["error", "warning", "note"] = "error"
    measure: bool = False
    resources: Resources = Resources()
    scheduler: Scheduler = Scheduler()

    @property
    def seconds_in_queue(self) -> float:
        """The time limit to request from the scheduler."""
        if self.scheduler.time is None and self.timeout is not None:
            return self.timeout + _GRACE_SECONDS
        return self.scheduler.time or _DEFAULT_JOB_SECONDS

    @property
    def timeout_in_queue(self) -> float:
        """The build's timeout. It ends before the job does, since a killed job loses its log."""
        limit = self.seconds_in_queue * _BUILD_SHARE
        timeout = self.timeout or limit
        return min(timeout, limit) if self.scheduler.time else timeout


class MatrixFile(Job):
    name: Name
    description: str = ""
    matrix: _AnySection
    set: _AnySection = {}
    waivers: LocalPaths = []
