"""How a machine's cores and memory are shared among cells."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from auditor.build.process import usable_cores
from auditor.matrix.cells import Cell

BYTES_FOR_A_CORE = 1_000_000_000
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Share:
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


def share_for(waiting: Sequence[Cell], taken: Sequence[Share], whole: Share) -> Share | None:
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
    share = Share(cores, asked.memory or cores * BYTES_FOR_A_CORE)
    fits = share.cores <= free_cores and share.memory <= free_memory
    return share if fits or not taken else None
