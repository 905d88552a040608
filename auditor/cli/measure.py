"""`mpiaudit measure`: run test jobs with a built MPI."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from auditor.cli import options
from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.cli.options import duration_option, variant_option
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.resources import DEFAULT_OUT


@with_option_groups
def measure(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="A run, e.g. mpiaudit-out/cpu-ucx/latest.")
    ] = None,
    variant: Annotated[str | None, variant_option("Build this variant, then measure it.")] = None,
    overrides: options.Overrides = None,
    prefix: Annotated[
        Path | None, Option(metavar="DIR", help="Measure the MPI installed here, on this host.")
    ] = None,
    ranks: Annotated[
        str | None,
        Option(metavar="N,N...", help="Rank counts at which to measure memory. [default: 1,2,4,8]"),
    ] = None,
    launcher: Annotated[
        str | None, Option(metavar="COMMAND", help="Use this instead of mpiexec; -n N is added.")
    ] = None,
    timeout: Annotated[float | None, duration_option("Time limit per job. [default: 2m]")] = None,
    baseline: options.ResultBaseline = None,
    tolerance: options.Tolerance = None,
    out: options.OutDirectory = DEFAULT_OUT,
    *,
    engine: EngineChoice,
    reports: Reports,
) -> None:
    """Run MPI jobs to check correctness, latency and memory use."""
    from auditor.build.plan import plan_for
    from auditor.cli.destinations import Baselines, check_destinations
    from auditor.cli.output import report_and_exit
    from auditor.cli.progress import ConsoleProgress
    from auditor.core.run_directory import MEASUREMENT_PAGE
    from auditor.pipeline.evidence import read_evidence
    from auditor.spec.load import load_variant, variant_files
    from auditor.workflows.measure.probe import ProbeOptions
    from auditor.workflows.measure.run import LOG, MeasureOptions, measure_prefix
    from auditor.workflows.run import measure_build

    if [run, variant, prefix].count(None) != 2:
        raise UsageError("give one of these: a run directory, --variant NAME|FILE or --prefix DIR")
    if overrides and variant is None:
        raise UsageError("--set needs --variant")
    plan = None
    if variant is not None:
        plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    baselines = Baselines(baseline, reports)
    files = variant_files(variant, plan.variant if plan else None)
    check_destinations(reports, [*files, run, prefix, *baselines.inputs])
    default = ProbeOptions()
    probe_options = ProbeOptions(
        _parse_ranks(ranks) or default.ranks, timeout or default.timeout, _split_launcher(launcher)
    )
    baseline_paths = as_paths(baseline or [])
    request = MeasureOptions(probe_options, read_evidence(baseline_paths), tolerance)
    settings = engine.options()
    with ConsoleProgress() as progress:
        if prefix:
            directory, result = measure_prefix(prefix, out, request, progress)
        else:
            directory, result = measure_build(
                plan or run or out, engine.engine, settings, out, request, baseline_paths, progress
            )
    paths = {"Log": directory / LOG, "Report": directory / MEASUREMENT_PAGE}
    verdict = result.verdict
    report_and_exit(result, baselines.reports_to_write(verdict), paths | baselines.notice(verdict))


def _parse_ranks(text: str | None) -> tuple[int, ...]:
    words = (text or "").replace(",", " ").split()
    if not all(word.isdecimal() and int(word) for word in words):
        raise UsageError(f"--ranks takes counts such as 2,8,32, not {text!r}")
    return tuple(sorted(set(map(int, words))))


def _split_launcher(command: str | None) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command or ""))
    except ValueError as error:
        raise UsageError(f"--launcher is not a valid shell command: {error}") from None
