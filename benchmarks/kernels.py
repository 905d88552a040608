"""Time yaksa's GPU kernels compiled twice, as upstream does, and once, as mpiaudit does."""

import sys
from functools import partial
from itertools import takewhile

from common import Targets, open_toolchain

from auditor.build.cache import scratch_directory
from auditor.build.process import usable_cores
from auditor.build.recipes.mpich import recipe_for
from auditor.build.steps import BUILD_DIR, Command, Step
from auditor.build.workspace import place_sources, run_step
from auditor.workflows.forecast.makefiles import libmpi_compile_units


def time_kernel_builds(variant: str) -> tuple[int, float, float]:
    with (
        open_toolchain(variant) as (plan, engine, image, log),
        scratch_directory("forecasts", f"kernels of {variant}") as scratch,
    ):
        static = plan.variant.mpich.model_copy(update={"static": True})
        upstream = recipe_for(plan.variant.model_copy(update={"mpich": static}), plan.toolchain)
        steps = list(takewhile(lambda step: step.phase != "make", plan.recipe.steps))
        (skip_static,) = (s for s in steps if s.phase == "generate" and s not in upstream.steps)
        work, install = scratch / "work", scratch / "install"
        work.mkdir()
        install.mkdir()
        place_sources(plan, work, log)
        mounts = {BUILD_DIR: work, plan.recipe.install_dir: install}
        with engine.container(image, mounts) as sandbox:

            def run(step: Step) -> float:
                return run_step(sandbox, step, usable_cores(), log).seconds

            for step in (step for step in steps if step != skip_static):
                run(step)
            units = libmpi_compile_units(
                lambda command: log.output("", partial(sandbox.run, command))
            )
            kernels = [unit for unit in units if unit.source.endswith((".cu", ".hip"))]
            targets, directory = [unit.target for unit in kernels], kernels[0].directory
            make = Step("make", Command(("make", *targets), directory, steps[-1].command.env))
            twice = run(make)
            run(Step("make", Command(("rm", *targets), directory)))
            run(skip_static)
            return len(kernels), twice, run(make)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cuda11.2", "rocm5.2"]:
        files, twice, once = time_kernel_builds(name)
        text = f"{once:.0f} s against {twice:.0f} s, {once / twice:.2f}"
        Targets().check(f"{name}, {files} kernel files", text, None)
