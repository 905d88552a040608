import shlex
from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.cli.options import (
    Overrides,
    ResultBaseline,
    Tolerance,
    duration_option,
    variant_option,
)
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.resources import DEFAULT_OUT


@with_option_groups
def measure(
    run: Annotated[
        Path | None, typer.Argument(metavar="[RUN]", help="A run's directory, as NAME/latest.")
    ] = None,
    variant: Annotated[
        str | None,
        variant_option("Build this first, or take it from the cache."),
    ] = None,
    overrides: Overrides = None,
    prefix: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An MPI that is installed on this host.")
    ] = None,
    ranks: Annotated[
        str | None,
        typer.Option(metavar="N,N...", help="Where to measure memory. [default: 1,2,4,8]"),
    ] = None,
    launcher: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="In place of its mpiexec; it is given -n N."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(parser=duration_option, metavar="TIME", help="For each job. [default: 2m]"),
    ] = None,
    baseline: ResultBaseline = None,
    tolerance: Tolerance = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results are kept.")] = DEFAULT_OUT,
    *,
    engine: EngineChoice,
    reports: Reports,
) -> None:
    """Run a built MPI: check its data, and measure its latency and memory."""
    from auditor.build.plan import plan_for
    from auditor.cli.destinations import Baselines, check_destinations
    from auditor.cli.output import deliver
    from auditor.cli.progress import ConsoleProgress
    from auditor.core.run_directory import MEASUREMENT_PAGE
    from auditor.pipeline.evidence import read_evidence
    from auditor.spec.load import load_variant, variant_files
    from auditor.workflows.measure.probe import ProbeOptions
    from auditor.workflows.measure.run import LOG, MeasureOptions, measure_prefix
    from auditor.workflows.run import measure_build

    if [run, variant, prefix].count(None) != 2:
        raise UsageError("give one of a run's directory, --variant NAME|FILE and --prefix DIR")
    if overrides and variant is None:
        raise UsageError("--set is for --variant")
    plan = None
    if variant is not None:
        plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    baselines = Baselines(baseline, reports)
    reads = [
        *variant_files(variant, plan.variant if plan else None),
        run,
        prefix,
        *baselines.inputs,
    ]
    check_destinations(reports, reads)
    usual = ProbeOptions()
    options = ProbeOptions(
        _counts(ranks) or usual.ranks, timeout or usual.timeout, _words(launcher)
    )
    asked = MeasureOptions(options, read_evidence(as_paths(baseline or [])), tolerance)
    settings = engine.options()
    with ConsoleProgress() as progress:
        if prefix:
            directory, result = measure_prefix(prefix, out, asked, progress)
        else:
            earlier = as_paths(baseline or [])
            directory, result = measure_build(
                plan or run or out, engine.engine, settings, out, asked, earlier, progress
            )
    kept = {"Log": directory / LOG, "Report": directory / MEASUREMENT_PAGE}
    deliver(result, baselines.reports(result.verdict), kept | baselines.kept(result.verdict))


def _counts(text: str | None) -> tuple[int, ...]:
    words = (text or "").replace(",", " ").split()
    if not all(word.isdecimal() and int(word) for word in words):
        raise UsageError(f"--ranks takes counts such as 2,8,32, not {text!r}")
    return tuple(sorted(set(map(int, words))))


def _words(command: str | None) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command or ""))
    except ValueError as error:
        raise UsageError(f"--launcher cannot be split into words: {error}") from None
