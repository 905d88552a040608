"""Where cells run."""

import math
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, Self

from auditor.build.mirrors import Mirrors
from auditor.build.process import usable_cores
from auditor.core.errors import UsageError
from auditor.core.units import plural
from auditor.workflows.matrix import worker
from auditor.workflows.matrix.cells import Cell
from auditor.workflows.matrix.spool import Spool

BYTES_FOR_A_CORE = 1_000_000_000
_CGROUPS = Path("/sys/fs/cgroup")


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
    spool: Spool,
    cells: Sequence[Cell],
    mirrors: Mirrors,
    note: Callable[[str], None],
    scheduler: str | None = None,
    cores: int | None = None,
    memory: int | None = None,
) -> Runner:
    for cell, ticket in spool.outstanding().items():
        if ticket.scheduler != scheduler:
            raise UsageError(
                f"{cell} of {spool.night} is with {ticket.scheduler}, as job {ticket.job}.\n"
                f"    Give --scheduler {ticket.scheduler}. "
                f"Or cancel the jobs, and remove {spool.directory}."
            )
    if scheduler is None:
        return LocalRunner(spool, ResourceShare.of_machine(cores, memory), mirrors)
    if not find_spec("psij"):
        raise UsageError("--scheduler needs PSI/J; install mpiaudit's `cluster` extra")
    from auditor.workflows.matrix.cluster import ClusterRunner

    poll = min(cell.job.scheduler.poll for cell in cells)
    return ClusterRunner(spool, scheduler, poll, mirrors, note)


@dataclass(frozen=True)
class ResourceShare:
    cores: int
    memory: int

    @classmethod
    def of_machine(cls, cores: int | None = None, memory: int | None = None) -> Self:
        """A container's limits count too, as a CI job often has them."""
        quotas = (math.ceil(quota / period) for quota, period in _limits("cpu.max"))
        (free,) = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        limits = (limit for (limit,) in _limits("memory.max"))
        return cls(
            cores or min([usable_cores(), *quotas]), memory or min([int(free) * 1024, *limits])
        )


def _limits(name: str) -> Iterator[list[int]]:
    for own in re.findall(r"(?m)^0::/(.*)", Path("/proc/self/cgroup").read_text()):
        for group in (Path(own), *Path(own).parents):
            # The file is absent, or says `max`, where there is no limit.
            with suppress(OSError, ValueError):
                yield [int(word) for word in (_CGROUPS / group / name).read_text().split()]


def share_for(
    waiting: Sequence[Cell], taken: Sequence[ResourceShare], whole: ResourceShare
) -> ResourceShare | None:
    """For the first that waits; None if it does not fit yet. One too large for all runs alone.

    Side by side is quicker than one after another, since configure uses a single core.
    """
    asked = waiting[0].job.resources
    free_cores = whole.cores - sum(each.cores for each in taken)
    free_memory = whole.memory - sum(each.memory for each in taken)
    fair = free_cores if asked.memory else min(free_cores, free_memory // BYTES_FOR_A_CORE)
    # Cells that memory will keep waiting need no cores yet.
    at_once = (
        min(len(waiting), max(free_memory // asked.memory, 1)) if asked.memory else len(waiting)
    )
    cores = min(asked.cores or max(fair // at_once, 1), whole.cores)
    share = ResourceShare(cores, asked.memory or cores * BYTES_FOR_A_CORE)
    fits = share.cores <= free_cores and share.memory <= free_memory
    return share if fits or not taken else None


class LocalRunner:
    def __init__(self, spool: Spool, whole: ResourceShare, mirrors: Mirrors) -> None:
        self._spool, self._whole, self._mirrors = spool, whole, mirrors
        self._running: dict[str, tuple[subprocess.Popen[bytes], ResourceShare]] = {}

    def timeout_of(self, cell: Cell) -> float | None:
        return cell.job.timeout

    def start(self, waiting: Sequence[Cell]) -> str | None:
        share = share_for(waiting, [share for _, share in self._running.values()], self._whole)
        if share is None:
            return None
        name = waiting[0].name
        with self._spool.file(name, "output").open("wb") as output:
            process = subprocess.Popen(
                [*worker.command(self._spool, name, share.cores), "--with-parent"],
                env=os.environ | worker.environment(waiting[0], self._mirrors),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._running[name] = process, share
        return f"started on {plural(share.cores, 'core')}"

    def ending(self, cell: Cell) -> str | None:
        process, _ = self._running[cell.name]
        if (status := process.poll()) is None:
            return None
        process.communicate()
        del self._running[cell.name]
        if status == -signal.SIGKILL:
            return "its process was killed, as when memory runs out"
        return f"its process ended with status {status}"

    def stop(self) -> None:
        for process, _ in self._running.values():
            process.terminate()
        for process, _ in self._running.values():
            process.communicate()
