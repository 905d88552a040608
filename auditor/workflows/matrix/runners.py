"""Choose where cells run, and run them locally within this machine's cores and memory."""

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

_BYTES_PER_CORE = 1_000_000_000
_CGROUPS = Path("/sys/fs/cgroup")


class Runner(Protocol):
    def timeout_for(self, cell: Cell) -> float | None: ...

    def start(self, waiting: Sequence[Cell]) -> str | None:
        """Start the first waiting cell and return a progress message, or None if it must wait.

        Raise BuildError if the cell can never be started.
        """

    def poll(self, cell: Cell) -> str | None:
        """Return None while the cell runs, then how it ended (shown if it left no result)."""

    def stop(self) -> None:
        """Stop every cell that is still running."""


def runner_for(
    spool: Spool,
    cells: Sequence[Cell],
    mirrors: Mirrors,
    note: Callable[[str], None],
    scheduler: str | None = None,
    cores: int | None = None,
    memory: int | None = None,
) -> Runner:
    for cell, job in spool.unfinished_jobs().items():
        if job.scheduler != scheduler:
            raise UsageError(
                f"{cell} of {spool.night} was submitted to {job.scheduler} as job {job.job}.\n"
                f"    Give --scheduler {job.scheduler}, "
                f"or cancel the jobs and remove {spool.directory}."
            )
    if scheduler is None:
        return LocalRunner(spool, ResourceShare.available(cores, memory), mirrors)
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
    def available(cls, cores: int | None = None, memory: int | None = None) -> Self:
        """Return the available resources, within the cgroup limits that CI jobs often have."""
        quotas = (math.ceil(quota / period) for quota, period in _cgroup_limits("cpu.max"))
        (free_kib,) = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        limits = (limit for (limit,) in _cgroup_limits("memory.max"))
        cores = cores or min([usable_cores(), *quotas])
        return cls(cores, memory or min([int(free_kib) * 1024, *limits]))


def _cgroup_limits(name: str) -> Iterator[list[int]]:
    for path in re.findall(r"(?m)^0::/(.*)", Path("/proc/self/cgroup").read_text()):
        for group in (Path(path), *Path(path).parents):
            # The file is absent, or contains `max`, where there is no limit.
            with suppress(OSError, ValueError):
                yield [int(word) for word in (_CGROUPS / group / name).read_text().split()]


def share_for(
    waiting: Sequence[Cell], taken: Sequence[ResourceShare], total: ResourceShare
) -> ResourceShare | None:
    """Return the first waiting cell's share, or None if it does not fit yet.

    Cells run side by side, because configure uses a single core. An oversized cell runs alone.
    """
    wanted = waiting[0].job.resources
    free_cores = total.cores - sum(share.cores for share in taken)
    free_memory = total.memory - sum(share.memory for share in taken)
    if wanted.memory:
        # Cells that must wait for memory need no cores yet.
        usable, at_once = free_cores, min(len(waiting), max(free_memory // wanted.memory, 1))
    else:
        usable, at_once = min(free_cores, free_memory // _BYTES_PER_CORE), len(waiting)
    cores = min(wanted.cores or max(usable // at_once, 1), total.cores)
    share = ResourceShare(cores, wanted.memory or cores * _BYTES_PER_CORE)
    fits = share.cores <= free_cores and share.memory <= free_memory
    return share if fits or not taken else None


class LocalRunner:
    def __init__(self, spool: Spool, total: ResourceShare, mirrors: Mirrors) -> None:
        self._spool, self._total, self._mirrors = spool, total, mirrors
        self._running: dict[str, tuple[subprocess.Popen[bytes], ResourceShare]] = {}

    def timeout_for(self, cell: Cell) -> float | None:
        return cell.job.timeout

    def start(self, waiting: Sequence[Cell]) -> str | None:
        share = share_for(waiting, [share for _, share in self._running.values()], self._total)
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

    def poll(self, cell: Cell) -> str | None:
        process, _ = self._running[cell.name]
        if (status := process.poll()) is None:
            return None
        process.communicate()
        del self._running[cell.name]
        if status == -signal.SIGKILL:
            return "its process was killed, perhaps because memory ran out"
        return f"its process ended with status {status}"

    def stop(self) -> None:
        for process, _ in self._running.values():
            process.terminate()
        for process, _ in self._running.values():
            process.communicate()
