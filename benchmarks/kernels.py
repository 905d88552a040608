"""yaksa's GPU kernels, compiled twice as upstream has it, and once as our recipe does."""

import sys
from itertools import takewhile

from common import Targets, toolchain_of

from auditor.build.cache import scratch_directory
from auditor.build.process import usable_cores
from auditor.build.recipes.mpich import recipe_for
from auditor.build.steps import BUILD_DIR, Command, Step
from auditor.build.workspace import place_sources, run_step
from auditor.workflows.forecast.makefiles import libmpi_compile_units


def seconds_both_ways(variant: str) -> tuple[int, float, float]:
    with (
        toolchain_of(variant) as (plan, engine, image, log),
        scratch_directory("forecasts", f"kernels of {variant}") as scratch,
    ):
        static = plan.variant.mpich.model_copy(update={"static": True})
        upstreams = recipe_for(plan.variant.model_copy(update={"mpich": static}), plan.toolchain)
        steps = list(takewhile(lambda step: step.phase != "make", plan.recipe.steps))
        (skip,) = (s for s in steps if s.phase == "generate" and s not in upstreams.steps)
        work, install = scratch / "work", scratch / "install"
        work.mkdir()
        install.mkdir()
        place_sources(plan, work, log)
        with engine.container(image, {BUILD_DIR: work, plan.recipe.install_dir: install}) as inside:

            def run(step: Step) -> float:
                return run_step(inside, step, usable_cores(), log).seconds

            for step in (step for step in steps if step != skip):
                run(step)
            pieces = libmpi_compile_units(
                lambda ask: log.output("", lambda say: inside.run(ask, say))
            )
            kernels = [piece for piece in pieces if piece.source.endswith((".cu", ".hip"))]
            targets, directory = [piece.target for piece in kernels], kernels[0].directory
            make = Step("make", Command(("make", *targets), directory, steps[-1].command.env))
            twice = run(make)
            run(Step("make", Command(("rm", *targets), directory)))
            run(skip)
            return len(kernels), twice, run(make)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cuda11.2", "rocm5.2"]:
        files, twice, once = seconds_both_ways(name)
        found = f"{once:.0f} s against {twice:.0f} s, {once / twice:.2f}"
        Targets().hold(f"{name}, {files} kernel files", found, None)
