"""`mpiaudit build`: build a variant in a container, and audit the result."""

from typing import Annotated

from typer import Option

from auditor.cli import options
from auditor.cli.option_groups import AuditReports, EngineChoice, with_option_groups
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.resources import DEFAULT_OUT


@with_option_groups
def build(
    variant: Annotated[str | None, options.variant_option(options.VARIANT_HELP)] = None,
    spec: Annotated[
        str | None,
        Option("--spec", metavar="SPEC|FILE", help="Build this Spack spec instead of a variant."),
    ] = None,
    overrides: options.Overrides = None,
    jobs: options.Jobs = None,
    out: options.OutDirectory = DEFAULT_OUT,
    timeout: options.Timeout = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only print the toolchain and the build commands.")
    ] = False,
    rebuild: options.RebuildFlag = False,
    refresh_toolchain: Annotated[
        bool, Option("--refresh-toolchain", help="Recreate the toolchain, even if it is cached.")
    ] = False,
    tarball: Annotated[bool, Option("--tarball", help="Also write a deployable tarball.")] = False,
    fail_on: options.FailOn = "error",
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    ccache: options.CcacheFlag = True,
    baseline: options.BaselinePaths = None,
    waivers: options.WaiverFiles = None,
    measure: options.MeasureFlag = False,
    *,
    engine_choice: EngineChoice,
    reports: AuditReports,
) -> None:
    """Build a variant in a container, audit it and write a report."""
    from auditor.build.builder import BuildOptions
    from auditor.build.engines import choose_engine, engine_to_describe
    from auditor.build.plan import plan_for
    from auditor.build.process import usable_cores
    from auditor.cli.destinations import Baselines, check_destinations
    from auditor.cli.output import print_notes, report_and_exit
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
    engine_options = engine_choice.options(cpus, memory)
    if dry_run:
        if reports != AuditReports():
            raise UsageError("--dry-run makes no audit, so it cannot write --json or other reports")
        engine, error = engine_to_describe(engine_choice.engine, plan.toolchain, engine_options)
        plan.check_machine(engine.machine())
        print(plan.describe(engine, jobs or engine_options.jobs_on(usable_cores())))
        print_notes(plan.warnings)
        if error:
            raise error
        return
    baselines = Baselines(baseline, reports)
    inputs = [spec, *variant_files(variant, plan.variant), *(waivers or []), *baselines.inputs]
    check_destinations(reports, inputs)
    baseline_paths, runs = as_paths(baseline or []), out / plan.variant.name
    earlier = baseline_from_runs(runs, baseline_paths) or load_baseline(baseline_paths)
    if earlier and baselines.is_renewed:
        earlier = earlier.renewed()
    audit_options = AuditOptions(fail_on, earlier, load_waivers(*waivers or []), measure)
    engine = choose_engine(engine_choice.engine, plan.toolchain, engine_options)
    plan.check_machine(engine.machine())
    jobs = jobs or engine_options.jobs_on(engine.cores())
    build_options = BuildOptions(jobs, timeout, rebuild, refresh_toolchain, ccache)
    with ConsoleProgress() as progress:
        progress.note(f"building {plan.variant.name} with {engine.name}: {engine.probe()}")
        run = run_build(plan, engine, build_options, out, progress, audit_options, tarball=tarball)
    verdict = run.audit.verdict
    paths = {"Tarball": run.tarball, "Report": run.directory / REPORT, **baselines.notice(verdict)}
    report_and_exit(run.audit, baselines.reports_to_write(verdict), paths)
