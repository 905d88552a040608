from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.cli.options import (
    Cpus,
    FailOn,
    Jobs,
    Memory,
    Overrides,
    SuggestFile,
    Timeout,
    VariantToBuild,
)
from auditor.core.resources import DEFAULT_OUT


@with_option_groups
def forecast(
    variant: VariantToBuild,
    overrides: Overrides = None,
    jobs: Jobs = None,
    sample: Annotated[
        int,
        typer.Option(
            min=2, max=40, metavar="N", help="Files of GPU kernels to compile; other groups scale."
        ),
    ] = 8,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the log is kept.")] = DEFAULT_OUT,
    timeout: Timeout = None,
    suggest: SuggestFile = None,
    fail_on: FailOn = "error",
    cpus: Cpus = None,
    memory: Memory = None,
    *,
    engine: EngineChoice,
    reports: Reports,
) -> None:
    """Predict a variant's library size and compile time, by compiling a sample of it."""
    from auditor.build.engines import choose_engine
    from auditor.build.plan import plan_for
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import deliver
    from auditor.cli.progress import ConsoleProgress
    from auditor.pipeline.suggest import suggest_variant
    from auditor.spec.load import load_variant, variant_files
    from auditor.workflows.forecast.predict import run_forecast

    plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    settings = engine.options(cpus, memory)
    check_destinations(reports, variant_files(variant, plan.variant), suggest=suggest)
    chosen = choose_engine(engine.engine, plan.toolchain, settings)
    with ConsoleProgress() as progress:
        result = run_forecast(
            plan, chosen, out, progress, jobs=jobs, timeout=timeout, sample=sample, fail_on=fail_on
        )
    suggestion = (suggest, lambda: suggest_variant(result.remedies, plan.variant, {}))
    deliver(result, reports, {"Slimmed variant": suggest}, suggestion)
