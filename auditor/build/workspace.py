"""Place sources and run steps in the work directory of a build or a forecast."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.build import sources
from auditor.build.ccache import Ccache
from auditor.build.engines.base import Container
from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.build.plan import Plan
from auditor.build.recipes.mpich import patch_name
from auditor.build.steps import Step
from auditor.core.model.provenance import SourceRecord, StepRecord


def place_sources(
    plan: Plan, work: Path, log: BuildLog, mirrors: Mirrors = NO_MIRRORS
) -> list[SourceRecord]:
    """Return the record of each source and patch, with the origin that it really came from."""
    log.enter("sources")
    trees = [sources.unpack(tree, work / tree.name, log, mirrors) for tree in plan.trees]
    (work / "patches").mkdir()
    for index, patch in enumerate(plan.patches):
        shutil.copyfile(patch.origin, work / "patches" / patch_name(index))
    return [*trees, *(patch.record for patch in plan.patches)]


def run_step(
    container: Container, step: Step, jobs: int, log: BuildLog, ccache: Ccache | None = None
) -> StepRecord:
    """Run the step, and record it without -j and ccache, which do not change the result."""
    log.enter(step.phase)
    if step.kind == "make" and "install" not in step.command.argv:
        # A dry run stops short where a subdirectory's library is not built yet, unless told not to.
        dry_run, lines = replace(step.command, argv=(*step.command.argv, "-nk")), list[str]()
        container.run(dry_run, lines.append, log.deadline)
        log.expect(lines)
    command = ccache.wrap(step.command) if ccache and step.kind == "make" else step.command
    command = replace(command, env={**command.env, "MAKEFLAGS": f"-j{jobs}"})
    start = partial(container.run, command, deadline=log.deadline)
    return log.run(str(step.command), start, step.failure)
