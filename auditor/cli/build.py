from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.option_groups import CiReports, EngineChoice, with_option_groups
from auditor.cli.options import (
    BaselinePaths,
    CcacheFlag,
    Cpus,
    FailOn,
    Jobs,
    MeasureFlag,
    Memory,
    Overrides,
    Timeout,
    WaiverFiles,
    variant_option,
)
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.resources import DEFAULT_OUT


@with_option_groups
def build(
    variant: Annotated[str | None, variant_option("A shipped variant or a file.")] = None,
    spec: Annotated[
        str | None,
        typer.Option("--spec", metavar="SPEC|FILE", help="A Spack spec, in place of a variant."),
    ] = None,
    overrides: Overrides = None,
    jobs: Jobs = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where runs are kept.")] = DEFAULT_OUT,
    timeout: Timeout = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the toolchain and the commands; run nothing.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Compile it all, whatever the caches hold.")
    ] = False,
    refresh_toolchain: Annotated[
        bool, typer.Option("--refresh-toolchain", help="Make the toolchain again.")
    ] = False,
    tarball: Annotated[
        bool, typer.Option("--tarball", help="Also pack the install for deployment.")
    ] = False,
    fail_on: FailOn = "error",
    cpus: Cpus = None,
    memory: Memory = None,
    ccache: CcacheFlag = True,
    baseline: BaselinePaths = None,
    waivers: WaiverFiles = None,
    measure: MeasureFlag = False,
    *,
    engine: EngineChoice,
    reports: CiReports,
) -> None:
    """Build a variant in a container, audit it and write a report."""
    from auditor.build.builder import BuildOptions
    from auditor.build.engines import choose_engine, engine_to_describe
    from auditor.build.plan import plan_for
    from auditor.build.process import usable_cores
    from auditor.cli.destinations import Baselines, check_destinations
    from auditor.cli.output import deliver, print_notes
    from auditor.cli.progress import ConsoleProgress
    from auditor.core.run_directory import REPORT
    from auditor.pipeline.load import baseline_from_runs, load_baseline
    from auditor.spec.load import load_variant, variant_files
    from auditor.spec.spack.to_variant import from_spack
    from auditor.spec.waivers import load_waivers
    from auditor.workflows.run import AuditOptions, run_build

    if (variant is None) == (spec is None):
        raise UsageError("give either --variant NAME|FILE or --spec SPEC")
    if spec is None:
        plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    else:
        (converted,) = from_spack(spec, overrides or [], for_build=True)
        print_notes(converted.notes.lines)
        plan = plan_for(converted.variant)
    settings = engine.options(cpus, memory)
    if dry_run:
        if reports != CiReports():
            raise UsageError(
                "--dry-run makes no audit, so it cannot write --json, --html or other reports"
            )
        shown = engine_to_describe(engine.engine, plan.toolchain, settings)
        print(plan.describe(shown, jobs or settings.jobs_on(usable_cores())))
        return
    baselines = Baselines(baseline, reports)
    reads = [spec, *variant_files(variant, plan.variant), *(waivers or []), *baselines.inputs]
    check_destinations(reports, reads)
    named = as_paths(baseline or [])
    earlier = baseline_from_runs(out / plan.variant.name, named) or load_baseline(named)
    earlier = earlier.renewed() if earlier and baselines.is_renewed else earlier
    audit_options = AuditOptions(fail_on, earlier, load_waivers(*waivers or []), measure)
    chosen = choose_engine(engine.engine, plan.toolchain, settings)
    options = BuildOptions(
        jobs or settings.jobs_on(chosen.cores()), timeout, rebuild, refresh_toolchain, ccache
    )
    with ConsoleProgress() as progress:
        progress.note(f"building {plan.variant.name} with {chosen.name}: {chosen.probe()}")
        run = run_build(plan, chosen, options, out, progress, audit_options, tarball=tarball)
    verdict = run.audit.verdict
    kept = {"Tarball": run.tarball, "Report": run.directory / REPORT, **baselines.kept(verdict)}
    deliver(run.audit, baselines.reports(verdict), kept)
