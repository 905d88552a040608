import shlex
from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import (
    DebianMirrors,
    EngineName,
    HtmlFile,
    ImageNetwork,
    JsonFile,
    Overrides,
    ResultBaseline,
    SourceMirror,
    Tolerance,
    ToolchainFrom,
    seconds_in,
    variant_option,
)
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.resources import DEFAULT_OUT


def measure(
    run: Annotated[
        Path | None, typer.Argument(metavar="[RUN]", help="A run's folder, as NAME/latest.")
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
        typer.Option(parser=seconds_in, metavar="TIME", help="For each job. [default: 2m]"),
    ] = None,
    baseline: ResultBaseline = None,
    tolerance: Tolerance = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results are kept.")] = DEFAULT_OUT,
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
    engine: EngineName = "auto",
    toolchain_from: ToolchainFrom = "auto",
    debian_mirrors: DebianMirrors = None,
    source_mirror: SourceMirror = None,
    image_network: ImageNetwork = None,
) -> None:
    """Run a built MPI: check its data, and measure its latency and memory."""
    from auditor.build.builder import BuildOptions
    from auditor.build.engines import choose_engine
    from auditor.build.engines.base import EngineOptions
    from auditor.build.mirrors import read_mirrors
    from auditor.build.plan import plan_for
    from auditor.cli.destinations import Baselines, check_destinations
    from auditor.cli.output import hand_over
    from auditor.cli.progress import ConsoleProgress
    from auditor.core.run_directory import MEASUREMENT, MEASUREMENT_PAGE
    from auditor.pipeline.evidence import file_at, gather
    from auditor.report.evidence import render_html, render_terminal
    from auditor.spec.load import files_of, load_variant
    from auditor.spec.toolchain import load_toolchain
    from auditor.workflows.measure.probe import ProbeOptions
    from auditor.workflows.measure.run import (
        LOG,
        Asked,
        measure_prefix,
        measure_run,
        new_measurement_directory,
    )
    from auditor.workflows.run import run_build, variant_of
    from auditor.workflows.signoff.approved_runs import is_signed_off

    if [run, variant, prefix].count(None) != 2:
        raise UsageError("give one of a run's folder, --variant NAME|FILE and --prefix DIR")
    if overrides and variant is None:
        raise UsageError("--set is for --variant")
    plan = None
    if variant is not None:
        plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    baselines = Baselines(baseline, json_file)
    reads = [*files_of(variant, plan.variant if plan else None), run, prefix, *baselines.inputs]
    check_destinations(json_file, html_file, reads)
    usual = ProbeOptions()
    options = ProbeOptions(
        _counts(ranks) or usual.ranks, timeout or usual.timeout, _words(launcher)
    )
    asked = Asked(options, gather(as_paths(baseline or [])), tolerance)
    mirrors = read_mirrors(debian_mirrors or [], source_mirror)
    settings = EngineOptions(toolchain_from, mirrors, image_network=image_network)
    with ConsoleProgress() as progress:
        if prefix:
            folder, result = measure_prefix(prefix, out, asked, progress)
        else:
            built = run or out
            spec = plan.variant if plan else variant_of(built)
            chosen = choose_engine(engine, load_toolchain(spec.toolchain or ""), settings)
            if plan:
                built = run_build(plan, chosen, BuildOptions(chosen.cores()), out, progress).folder
            # Neither an approved measurement nor this one's baseline is replaced.
            earlier = {file_at(path).resolve() for path in as_paths(baseline or [])}
            is_kept = is_signed_off(built) or (built / MEASUREMENT).resolve() in earlier
            folder = new_measurement_directory(out) if is_kept else built
            result = measure_run(built, folder, spec, chosen, asked, progress)
    outputs = [
        (baselines.json_file(result.verdict), result.as_json),
        (html_file, lambda: render_html(result)),
    ]
    kept = {"Log": folder / LOG, "Report": folder / MEASUREMENT_PAGE}
    kept_baseline = baselines.kept(result.verdict)
    hand_over(result.verdict, render_terminal(result), outputs, {**kept, **kept_baseline})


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
