"""Choose the files to compile, and compile them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from auditor.build.steps import Command
from auditor.forecast.makefiles import Piece
from auditor.sampling import by_size

GPU_KERNELS, CPU_ROUTINES, CORE = "GPU kernels", "yaksa's CPU routines", "MPICH's core"
_TOOK = re.compile(r"mpiaudit: piece (\d+) took ([\d.]+) \+ ([\d.]+) s")


class _Design(NamedTuple):
    """`drawn` and `largest` are multiples of the sample's size."""

    drawn: int
    largest: int
    """Taken for certain: a few of the core's longest files hold a fifth of its bytes."""
    headers: int
    """The bytes of source that a file's headers and fixed tables are worth."""


# The core's files are quick to compile, and less alike than generated ones.
_DESIGNS = {
    GPU_KERNELS: _Design(drawn=1, largest=0, headers=5_000),
    CPU_ROUTINES: _Design(drawn=1, largest=0, headers=5_000),
    CORE: _Design(drawn=6, largest=2, headers=10_000),
}


@dataclass(frozen=True)
class Group:
    name: str
    pieces: list[Piece]
    picks: dict[int, float]
    """The positions of the pieces to compile, and how many pieces each stands for."""

    @property
    def picked(self) -> list[Piece]:
        return [self.pieces[at] for at in self.picks]


def sampled_groups(pieces: Sequence[Piece], size: int) -> list[Group]:
    members = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: (piece.source_bytes, piece.object_path)):
        members[_group_of(piece)].append(piece)
    groups = []
    for name, design in _DESIGNS.items():
        sizes = [piece.source_bytes + design.headers for piece in members[name]]
        smaller = max(len(sizes) - size * design.largest, 0)
        certain = dict.fromkeys(range(smaller, len(sizes)), 1.0)
        if picks := by_size(sizes[:smaller], size * design.drawn) | certain:
            groups.append(Group(name, members[name], picks))
    return groups


def _group_of(piece: Piece) -> str:
    if piece.source.endswith((".cu", ".hip")):
        return GPU_KERNELS
    return (
        CPU_ROUTINES
        if re.search(r"/yaksa/.*/pup/yaksuri_\w+_(pup|populate)_", piece.source)
        else CORE
    )


def compile_command(pieces: Sequence[Piece], jobs: int, env: dict[str, str]) -> Command:
    """Each is timed in CPU seconds, which other work on the machine does not inflate."""
    scripts = [
        f"set -e; cd {shlex.quote(piece.folder)}; "
        f"TIMEFORMAT='mpiaudit: piece {number} took %U + %S s'; time {{\n{piece.recipe}}}"
        for number, piece in enumerate(pieces)
    ]
    in_parallel = f'printf "%s\\0" "$@" | xargs -0 -n 1 -P {jobs} bash -c'
    return Command(("sh", "-c", in_parallel, "sh", *scripts), env=env)


def cpu_seconds(pieces: Sequence[Piece], output: Sequence[str]) -> dict[Piece, float]:
    took = filter(None, map(_TOOK.search, output))
    return {pieces[int(each[1])]: float(each[2]) + float(each[3]) for each in took}
