"""Configure a variant in its container, and compile a sample of its library's files."""

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from auditor.build.builder import BuildOptions
from auditor.build.cache import scratch_directory
from auditor.build.engines.base import Container, Engine
from auditor.build.log import BuildLog, PhaseError
from auditor.build.plan import Plan
from auditor.build.prune import sweep
from auditor.build.recipes.mpich import recipe_for
from auditor.build.steps import BUILD_DIR, Command, Step
from auditor.build.workspace import place_sources, run_step
from auditor.core.sampling import sample_by_size
from auditor.formats.region import FormatError
from auditor.spec.toolchain import ucx_provider
from auditor.workflows.forecast.estimate import Footprint, footprint
from auditor.workflows.forecast.makefiles import CompileUnit, libmpi_compile_units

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
class SampleGroup:
    name: str
    pieces: list[CompileUnit]
    picks: dict[int, float]
    """The positions of the pieces to compile, and how many pieces each stands for."""

    @property
    def picked(self) -> list[CompileUnit]:
        return [self.pieces[at] for at in self.picks]


def sampled_groups(pieces: Sequence[CompileUnit], size: int) -> list[SampleGroup]:
    members = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: (piece.source_bytes, piece.object_path)):
        members[_group_of(piece)].append(piece)
    groups = []
    for name, design in _DESIGNS.items():
        sizes = [piece.source_bytes + design.headers for piece in members[name]]
        smaller = max(len(sizes) - size * design.largest, 0)
        certain = dict.fromkeys(range(smaller, len(sizes)), 1.0)
        if picks := sample_by_size(sizes[:smaller], size * design.drawn) | certain:
            groups.append(SampleGroup(name, members[name], picks))
    return groups


def _group_of(piece: CompileUnit) -> str:
    if piece.source.endswith((".cu", ".hip")):
        return GPU_KERNELS
    return (
        CPU_ROUTINES
        if re.search(r"/yaksa/.*/pup/yaksuri_\w+_(pup|populate)_", piece.source)
        else CORE
    )


def compile_command(pieces: Sequence[CompileUnit], jobs: int, env: dict[str, str]) -> Command:
    """Each is timed in CPU seconds, which other work on the machine does not inflate."""
    scripts = [
        f"set -e; cd {shlex.quote(piece.directory)}; "
        f"TIMEFORMAT='mpiaudit: piece {number} took %U + %S s'; time {{\n{piece.recipe}}}"
        for number, piece in enumerate(pieces)
    ]
    in_parallel = f'printf "%s\\0" "$@" | xargs -0 -n 1 -P {jobs} bash -c'
    return Command(("sh", "-c", in_parallel, "sh", *scripts), env=env)


def cpu_seconds(pieces: Sequence[CompileUnit], output: Sequence[str]) -> dict[CompileUnit, float]:
    took = filter(None, map(_TOOK.search, output))
    return {pieces[int(each[1])]: float(each[2]) + float(each[3]) for each in took}


@dataclass(frozen=True)
class CompiledSample:
    groups: list[SampleGroup]
    footprints: dict[CompileUnit, Footprint]
    cpu_seconds: dict[CompileUnit, float]
    seconds: float


def compile_sample(
    plan: Plan, engine: Engine, options: BuildOptions, sample_size: int, log: BuildLog
) -> CompiledSample:
    steps = _preparation(plan)
    log.enter("toolchain")
    sweep()
    with (
        engine.image(plan.toolchain, log) as image,
        scratch_directory("forecasts", f"forecast of {plan.variant.name}") as scratch,
    ):
        began = time.monotonic()
        work, install = scratch / "work", scratch / "install"
        work.mkdir()
        install.mkdir()
        place_sources(plan, work, log, engine.options.mirrors)
        with engine.container(image, {BUILD_DIR: work, plan.recipe.install_dir: install}) as inside:
            for step in steps:
                run_step(inside, step, options.jobs, log)
            log.enter("sample")
            pieces = libmpi_compile_units(
                lambda command: _output(inside, command, log, str(command))
            )
            if not (groups := sampled_groups(pieces, sample_size)):
                raise PhaseError(log.phase, "the makefiles name no object of lib/libmpi.la")
            # The slowest first, so that the compilers finish together.
            picked = [piece for group in groups for piece in reversed(group.picked)]
            log.enter("compile")
            command = compile_command(picked, options.jobs, dict(steps[-1].command.env))
            output = _output(inside, command, log, f"{len(picked)} of {len(pieces)} files")
            inside.collect(*(piece.object_path for piece in picked), deadline=log.deadline)
        footprints = {piece: _footprint(piece, work, log) for piece in picked}
        return CompiledSample(
            groups, footprints, cpu_seconds(picked, output), time.monotonic() - began
        )


def _preparation(plan: Plan) -> list[Step]:
    """The steps before `make`, without the work that leaves no mark on the shared library."""
    variant = plan.variant
    # libmpi takes only headers from UCX, and MPICH's configure prepares its own copy's.
    skips_ucx = ucx_provider(variant, plan.toolchain) == "embedded"
    arguments = [*variant.mpich.configure_args, "--with-pm=no"]
    arguments += ["--with-ucx=embedded"] if skips_ucx else []
    mpich = variant.mpich.model_copy(update={"static": False, "configure_args": arguments})
    recipe = recipe_for(variant.model_copy(update={"mpich": mpich}), plan.toolchain)
    steps = takewhile(lambda step: step.phase != "make", recipe.steps)
    return [step for step in steps if not (skips_ucx and step.phase.startswith("ucx "))]


def _output(container: Container, command: Command, log: BuildLog, title: str) -> list[str]:
    return log.output(
        title,
        lambda on_line: container.run(command, on_line, log.deadline),
        compiles=log.phase == "compile",
    )


def _footprint(piece: CompileUnit, work: Path, log: BuildLog) -> Footprint:
    try:
        measured = footprint(work / PurePosixPath(piece.object_path).relative_to(BUILD_DIR))
    except FormatError as error:
        reason = f"{piece.target} is not machine code, as with -flto ({error})"
        raise PhaseError(log.phase, reason) from None
    if any(name.startswith(".gnu.lto_") for name in measured.file.sections):
        raise PhaseError(log.phase, "with -flto, objects do not show the size of the library")
    return measured
