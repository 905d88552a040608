"""`mpiaudit forecast`: predict the result of a build by compiling a sample of its files."""

from typing import Annotated

from typer import Option

from auditor.cli import options
from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.core.resources import DEFAULT_OUT


@with_option_groups
def forecast(
    variant: Annotated[str, options.variant_option(options.VARIANT_HELP)],
    overrides: options.Overrides = None,
    jobs: options.Jobs = None,
    sample: Annotated[
        int, Option(min=2, max=40, metavar="N", help="Files to compile per kind of generated code.")
    ] = 8,
    out: options.OutDirectory = DEFAULT_OUT,
    timeout: options.Timeout = None,
    suggest: options.SuggestFile = None,
    fail_on: options.FailOn = "error",
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    *,
    engine_choice: EngineChoice,
    reports: Reports,
) -> None:
    """Predict a variant's library size and compile time. Only a sample of files is compiled."""
    from auditor.build.engines import choose_engine
    from auditor.build.plan import plan_for
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import report_and_exit
    from auditor.cli.progress import ConsoleProgress
    from auditor.pipeline.suggest import suggest_variant
    from auditor.spec.load import load_variant, variant_files
    from auditor.workflows.forecast.predict import run_forecast

    plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    engine_options = engine_choice.options(cpus, memory)
    check_destinations(reports, variant_files(variant, plan.variant), suggest=suggest)
    engine = choose_engine(engine_choice.engine, plan.toolchain, engine_options)
    with ConsoleProgress() as progress:
        result = run_forecast(
            plan, engine, out, progress, jobs=jobs, timeout=timeout, sample=sample, fail_on=fail_on
        )
    suggestion = (suggest, lambda: suggest_variant(result.remedies, plan.variant, {}))
    report_and_exit(result, reports, {"Suggested variant": suggest}, suggestion)
