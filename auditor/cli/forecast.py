from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import (
    Cpus,
    DebianMirrors,
    EngineName,
    FailOn,
    HtmlFile,
    ImageNetwork,
    Jobs,
    JsonFile,
    Memory,
    Overrides,
    SourceMirror,
    SuggestFile,
    Timeout,
    ToolchainFrom,
    VariantToBuild,
)
from auditor.core.errors import BuildError, MpiauditError
from auditor.core.resources import DEFAULT_OUT


def forecast(
    variant: VariantToBuild,
    overrides: Overrides = None,
    engine: EngineName = "auto",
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
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
    toolchain_from: ToolchainFrom = "auto",
    cpus: Cpus = None,
    memory: Memory = None,
    debian_mirrors: DebianMirrors = None,
    source_mirror: SourceMirror = None,
    image_network: ImageNetwork = None,
) -> None:
    """Predict a variant's library size and compile time, by compiling a sample of it."""
    from auditor.build.builder import BuildOptions
    from auditor.build.engines import choose_engine
    from auditor.build.engines.base import EngineOptions
    from auditor.build.log import BuildLog
    from auditor.build.mirrors import read_mirrors
    from auditor.build.plan import plan_for
    from auditor.build.sources import check_outside_sources
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import hand_over
    from auditor.cli.progress import ConsoleProgress
    from auditor.pipeline.suggest import slimmed
    from auditor.report.forecast import render_html, render_terminal
    from auditor.spec.load import files_of, load_variant
    from auditor.workflows.forecast.predict import predict
    from auditor.workflows.forecast.sample import try_sample

    plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    mirrors = read_mirrors(debian_mirrors or [], source_mirror)
    settings = EngineOptions(toolchain_from, mirrors, cpus, memory, image_network)
    check_destinations(json_file, html_file, files_of(variant, plan.variant), suggest=suggest)
    check_outside_sources(plan.trees, out)
    chosen = choose_engine(engine, plan.toolchain, settings)
    cores = settings.jobs_on(chosen.cores())
    options = BuildOptions(jobs or cores, timeout)
    log_file = out / plan.variant.name / "forecast.log"
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with ConsoleProgress() as progress:
        progress.note(f"forecasting {plan.variant.name} with {chosen.name}: {chosen.probe()}")
        try:
            with BuildLog(log_file, progress, timeout) as log:
                trial = try_sample(plan, chosen, options, sample, log)
        except MpiauditError as error:
            raise BuildError(f"{error}\nFull log: {log_file}") from error
    result = predict(trial, plan.variant, min(options.jobs, cores), fail_on)
    outputs = [
        (json_file, result.as_json),
        (html_file, lambda: render_html(result)),
        (suggest, lambda: slimmed(result.remedies, plan.variant, {})),
    ]
    kept = {"Slimmed variant": suggest, "Report": html_file}
    hand_over(result.verdict, render_terminal(result), outputs, kept)
