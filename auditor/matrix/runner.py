"""Where cells run."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Protocol

from auditor.build.mirrors import Mirrors
from auditor.errors import UsageError
from auditor.matrix.capacity import Share
from auditor.matrix.cells import Cell
from auditor.matrix.desk import Desk
from auditor.matrix.local import LocalRunner


class Runner(Protocol):
    def timeout_of(self, cell: Cell) -> float | None: ...

    def start(self, waiting: Sequence[Cell]) -> str | None:
        """Start the first of them and say how, or return None if it has to wait.

        Raise BuildError if it never can be started.
        """

    def ending(self, cell: Cell) -> str | None:
        """None while it runs. Then how it ended, which matters if it left no result."""

    def stop(self) -> None:
        """End all that still runs."""


def runner_for(
    desk: Desk,
    cells: Sequence[Cell],
    mirrors: Mirrors,
    note: Callable[[str], None],
    scheduler: str | None = None,
    cores: int | None = None,
    memory: int | None = None,
) -> Runner:
    for cell, ticket in desk.outstanding().items():
        if ticket.scheduler != scheduler:
            raise UsageError(
                f"{cell} of {desk.night} is with {ticket.scheduler}, as job {ticket.job}.\n"
                f"    Give --scheduler {ticket.scheduler}. "
                f"Or cancel the jobs, and remove {desk.folder}."
            )
    if scheduler is None:
        return LocalRunner(desk, Share.of_machine(cores, memory), mirrors)
    if not find_spec("psij"):
        raise UsageError("--scheduler needs PSI/J; install mpiaudit's `cluster` extra")
    from auditor.matrix.cluster import ClusterRunner

    poll = min(cell.job.scheduler.poll for cell in cells)
    return ClusterRunner(desk, scheduler, poll, mirrors, note)
