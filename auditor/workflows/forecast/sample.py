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
from auditor.spec.variant import Variant
from auditor.workflows.forecast.estimate import Footprint, read_footprint
from auditor.workflows.forecast.makefiles import (
    CompileUnit,
    libmpi_compile_units,
    make_generated_headers,
)

GPU_KERNELS, CPU_ROUTINES, CORE = "GPU kernels", "yaksa's CPU routines", "MPICH's core"
_TIMING = re.compile(r"mpiaudit: piece (\d+) took ([\d.]+) \+ ([\d.]+) s")


class _SamplingRule(NamedTuple):
    """`drawn` and `largest` are multiples of the sample size."""

    drawn: int
    largest: int
    """The largest files are always compiled: a few of the core's contain a fifth of its bytes."""
    headers: int
    """A file's headers and fixed tables count as this many bytes of source."""


# The core gets a larger sample: its files compile quickly, and vary more than generated ones.
_SAMPLING_RULES = {
    GPU_KERNELS: _SamplingRule(drawn=1, largest=0, headers=5_000),
    CPU_ROUTINES: _SamplingRule(drawn=1, largest=0, headers=5_000),
    CORE: _SamplingRule(drawn=6, largest=2, headers=10_000),
}


@dataclass(frozen=True)
class SampleGroup:
    name: str
    units: list[CompileUnit]
    picks: dict[int, float]
    """Maps the index of each unit to compile to the number of units that it represents."""

    @property
    def picked(self) -> list[CompileUnit]:
        return [self.units[index] for index in self.picks]


def _choose_sample(units: Sequence[CompileUnit], size: int) -> list[SampleGroup]:
    members = defaultdict(list)
    for unit in sorted(units, key=lambda unit: (unit.source_bytes, unit.object_path)):
        members[_group_name(unit)].append(unit)
    groups = []
    for name, rule in _SAMPLING_RULES.items():
        sizes = [unit.source_bytes + rule.headers for unit in members[name]]
        smaller = max(len(sizes) - size * rule.largest, 0)
        certain = dict.fromkeys(range(smaller, len(sizes)), 1.0)
        if picks := sample_by_size(sizes[:smaller], size * rule.drawn) | certain:
            groups.append(SampleGroup(name, members[name], picks))
    return groups


def _group_name(unit: CompileUnit) -> str:
    if unit.source.endswith((".cu", ".hip")):
        return GPU_KERNELS
    is_generated = re.search(r"/yaksa/.*/pup/yaksuri_\w+_(pup|populate)_", unit.source)
    return CPU_ROUTINES if is_generated else CORE


def _compile_command(units: Sequence[CompileUnit], jobs: int, env: dict[str, str]) -> Command:
    """Time each unit in CPU seconds, which other work on the machine does not inflate."""
    scripts = [
        f"set -e; cd {shlex.quote(unit.directory)}; "
        f"TIMEFORMAT='mpiaudit: piece {number} took %U + %S s'; time {{\n{unit.recipe}}}"
        for number, unit in enumerate(units)
    ]
    in_parallel = f'printf "%s\\0" "$@" | xargs -0 -n 1 -P {jobs} bash -c'
    return Command(("sh", "-c", in_parallel, "sh", *scripts), env=env)


@dataclass(frozen=True)
class CompiledSample:
    groups: list[SampleGroup]
    footprints: dict[CompileUnit, Footprint]
    cpu_seconds: dict[CompileUnit, float]
    seconds: float


def compile_sample(
    plan: Plan, engine: Engine, options: BuildOptions, sample_size: int, log: BuildLog
) -> CompiledSample:
    steps = _steps_before_make(plan)
    log.enter("toolchain")
    sweep()
    with (
        engine.image(plan.toolchain, log) as image,
        scratch_directory("forecasts", f"forecast of {plan.variant.name}") as scratch,
    ):
        plan.check_machine(image.machine)
        started = time.monotonic()
        work, install = scratch / "work", scratch / "install"
        work.mkdir()
        install.mkdir()
        place_sources(plan, work, log, engine.options.mirrors)
        mounts = {BUILD_DIR: work, plan.recipe.install_dir: install}
        with engine.container(image, mounts) as container:
            for step in steps:
                run_step(container, step, options.jobs, log)

            def run(command: Command) -> list[str]:
                return _run_logged(container, command, log, str(command))

            log.enter("sample")
            units = libmpi_compile_units(run)
            if not (groups := _choose_sample(units, sample_size)):
                raise PhaseError(log.phase, "the makefiles list no objects for lib/libmpi.la")
            # Start the slowest first, so that the compilers finish together.
            picked = [unit for group in groups for unit in reversed(group.picked)]
            make_generated_headers(run, picked)
            log.enter("compile")
            command = _compile_command(picked, options.jobs, dict(steps[-1].command.env))
            output = _run_logged(container, command, log, f"{len(picked)} of {len(units)} files")
            container.collect(*(unit.object_path for unit in picked), deadline=log.deadline)
        footprints = {unit: _read_object(unit, work, plan.variant, log) for unit in picked}
        timings = filter(None, map(_TIMING.search, output))
        cpu_seconds = {picked[int(t[1])]: float(t[2]) + float(t[3]) for t in timings}
        return CompiledSample(groups, footprints, cpu_seconds, time.monotonic() - started)


def _steps_before_make(plan: Plan) -> list[Step]:
    """Return the steps before `make`, leaving out work that does not affect the shared library."""
    variant = plan.variant
    # libmpi takes only headers from UCX, and MPICH's configure prepares them in its embedded UCX.
    skips_ucx = ucx_provider(variant, plan.toolchain) == "embedded"
    arguments = [*variant.mpich.configure_args, "--with-pm=no"]
    arguments += ["--with-ucx=embedded"] if skips_ucx else []
    mpich = variant.mpich.model_copy(update={"static": False, "configure_args": arguments})
    recipe = recipe_for(variant.model_copy(update={"mpich": mpich}), plan.toolchain)
    steps = takewhile(lambda step: step.phase != "make", recipe.steps)
    return [step for step in steps if not (skips_ucx and step.phase.startswith("ucx "))]


def _run_logged(container: Container, command: Command, log: BuildLog, title: str) -> list[str]:
    return log.output(
        title,
        lambda on_line: container.run(command, on_line, log.deadline),
        compiles=log.phase == "compile",
    )


def _read_object(unit: CompileUnit, work: Path, variant: Variant, log: BuildLog) -> Footprint:
    path = work / PurePosixPath(unit.object_path).relative_to(BUILD_DIR)
    try:
        footprint = read_footprint(path, keeps_debug_info=variant.debug_info == "keep")
    except FormatError as error:
        reason = f"{unit.target} is not machine code, which can happen with -flto ({error})"
        raise PhaseError(log.phase, reason) from None
    if any(name.startswith(".gnu.lto_") for name in footprint.file.sections):
        raise PhaseError(log.phase, "with -flto, objects do not show the size of the library")
    return footprint
