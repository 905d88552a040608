"""Configure a variant in its container, and compile a sample of its library."""

import time
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from auditor.build.builder import BuildOptions
from auditor.build.cache import scratch_folder
from auditor.build.engines.base import Container, Engine
from auditor.build.housekeeping import sweep
from auditor.build.log import BuildLog, PhaseError
from auditor.build.plan import Plan
from auditor.build.recipe import recipe_for
from auditor.build.steps import BUILD_DIR, Command, Step
from auditor.build.workspace import place_sources, run_step
from auditor.forecast import sample
from auditor.forecast.footprint import Footprint, footprint
from auditor.forecast.makefiles import Piece, pieces_of_libmpi
from auditor.formats.region import FormatError
from auditor.spec.toolchain import ucx_provider


@dataclass(frozen=True)
class Trial:
    groups: list[sample.Group]
    footprints: dict[Piece, Footprint]
    cpu_seconds: dict[Piece, float]
    seconds: float


def try_sample(
    plan: Plan, engine: Engine, options: BuildOptions, sample_size: int, log: BuildLog
) -> Trial:
    steps = _preparation(plan)
    log.enter("toolchain")
    sweep()
    with (
        engine.image(plan.toolchain, log) as image,
        scratch_folder("forecasts", f"forecast of {plan.variant.name}") as scratch,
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
            pieces = pieces_of_libmpi(lambda command: _output(inside, command, log, str(command)))
            if not (groups := sample.sampled_groups(pieces, sample_size)):
                raise PhaseError(log.phase, "the makefiles name no object of lib/libmpi.la")
            # The slowest first, so that the compilers finish together.
            picked = [piece for group in groups for piece in reversed(group.picked)]
            log.enter("compile")
            command = sample.compile_command(picked, options.jobs, dict(steps[-1].command.env))
            output = _output(inside, command, log, f"{len(picked)} of {len(pieces)} files")
            inside.collect(*(piece.object_path for piece in picked), deadline=log.deadline)
        footprints = {piece: _footprint(piece, work, log) for piece in picked}
        return Trial(
            groups, footprints, sample.cpu_seconds(picked, output), time.monotonic() - began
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


def _footprint(piece: Piece, work: Path, log: BuildLog) -> Footprint:
    try:
        measured = footprint(work / PurePosixPath(piece.object_path).relative_to(BUILD_DIR))
    except FormatError as error:
        reason = f"{piece.target} is not machine code, as with -flto ({error})"
        raise PhaseError(log.phase, reason) from None
    if any(name.startswith(".gnu.lto_") for name in measured.file.sections):
        raise PhaseError(log.phase, "with -flto, objects do not show the size of the library")
    return measured
