"""Choose the files to compile, and compile them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from auditor.build.steps import Command
from auditor.forecast.makefiles import Piece
from auditor.sampling import by_size

GPU_KERNELS, CPU_ROUTINES, CORE = "GPU kernels", "yaksa's CPU routines", "MPICH's core"
# The core's files are quick to compile, and less alike than generated ones.
_TIMES_THE_SAMPLE = {GPU_KERNELS: 1, CPU_ROUTINES: 2, CORE: 10}
# Each of the core's files also compiles whatever it uses of the device's inline headers.
_HEADERS_WORTH = {CORE: 10_000}
_TOOK = re.compile(r"mpiaudit: piece (\d+) took ([\d.]+) \+ ([\d.]+) s")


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
    for name, times in _TIMES_THE_SAMPLE.items():
        sizes = [piece.source_bytes + _HEADERS_WORTH.get(name, 0) for piece in members[name]]
        if picks := by_size(sizes, size * times):
            groups.append(Group(name, members[name], picks))
    return groups


def _group_of(piece: Piece) -> str:
    if piece.source.endswith((".cu", ".hip")):
        return GPU_KERNELS
    return CPU_ROUTINES if re.search(r"/yaksa/.*/pup/yaksuri_\w+$", piece.source[:-2]) else CORE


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
