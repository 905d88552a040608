"""`mpiaudit audit`: check an existing install."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from auditor.cli import options
from auditor.cli.option_groups import AuditReports, with_option_groups
from auditor.cli.options import FAIL_ON_HELP, jobs_option, text_option, variant_option
from auditor.core.errors import UsageError
from auditor.core.files import start_digest
from auditor.core.names import ProfileName, Severity
from auditor.core.paths import as_paths


@with_option_groups
def audit(
    paths: Annotated[
        list[str],
        Argument(
            metavar="PATH...",
            help="A prefix, file, package, environment or image; or a Spack store, build cache, "
            "software tree or channel. "
            "Several paths are audited together as one install.",
        ),
    ],
    variant: Annotated[str | None, variant_option("Variant that the install must match.")] = None,
    overrides: options.Overrides = None,
    prefix: Annotated[
        str | None, text_option("DIR", "Final install prefix. [default: detected from the files]")
    ] = None,
    profile: Annotated[
        ProfileName | None,
        Option(help="Packaging conventions to check against. [default: chosen from the input]"),
    ] = None,
    build_log: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Also check a build log, a config.log or a directory of logs."),
    ] = None,
    max_unpacked: options.MaxUnpacked = None,
    spack_store: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Install tree of a Spack environment, if it cannot be detected.",
        ),
    ] = None,
    modules: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Module files of a software tree, if they are not in or beside it.",
        ),
    ] = None,
    kernels: Annotated[
        bool, Option("--kernels", help="Unpack all GPU code, and list the kernel families by size.")
    ] = False,
    jobs: Annotated[int | None, jobs_option("Number of files to read in parallel.")] = None,
    baseline: options.BaselinePaths = None,
    peer: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="Another MPI that runs in the same job, or that replaces an image's.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="System that the install must load on: a root directory, an image archive, or a "
            "file from `mpiaudit target`. Repeat for a mixed fleet.",
        ),
    ] = None,
    waivers: options.WaiverFiles = None,
    suggest: options.SuggestFile = None,
    fail_on: Annotated[
        Severity | None, Option(help=f"{FAIL_ON_HELP} [default: error, or what the run used]")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", help="Print every finding in full.")] = False,
    rule: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            autocompletion=options.complete_rule,
            help="Print only this rule's findings, in full.",
        ),
    ] = None,
    *,
    reports: AuditReports,
) -> None:
    """Audit an existing install, without running anything in it."""
    # Hashing a large file takes longer than everything else, so it starts before the imports.
    if len(paths) == 1:
        start_digest(Path(paths[0]))

    from auditor import api
    from auditor.cli.destinations import Baselines, check_destinations, with_saved_audits
    from auditor.cli.output import report_and_exit
    from auditor.cli.progress_bar import audit_progress
    from auditor.pipeline.load import RunInputs, is_audited_run, load_baseline
    from auditor.pipeline.suggest import suggest_from_audit
    from auditor.report.gpu_advice import as_comments
    from auditor.report.terminal import render_findings
    from auditor.spec.load import validate_variant, variant_files
    from auditor.spec.problems import did_you_mean
    from auditor.spec.variant import Variant

    for name in rule or ():
        if name not in (known := options.complete_rule("")):
            raise UsageError(f"--rule: {name!r} is not a rule. {did_you_mean(name, known)}")
    run = RunInputs.among(as_paths(paths)) if variant is None else None
    expected: Variant | None
    if run and overrides and (layer := run.variant_layer):
        expected = validate_variant(layer, overrides, for_build=False, is_built=True)
    elif run and not overrides:
        expected = run.variant
    else:
        expected = options.load_optional_variant(variant, overrides)
    files = [*variant_files(variant, expected), *(build_log or []), *(waivers or [])]
    files += filter(Path.is_file, as_paths(target or []))
    baselines = Baselines(baseline, reports)
    runs = [path for path in as_paths(paths) if is_audited_run(path)]
    saved = with_saved_audits([*runs, *(peer or [])])
    check_destinations(reports, [*paths, *saved, *files, *baselines.inputs], suggest=suggest)
    earlier = load_baseline(as_paths(baseline or []), max_unpacked)
    if earlier and baselines.is_renewed:
        earlier = earlier.renewed()
    with audit_progress():
        result = api.audit(
            paths,
            expected,
            prefix=prefix,
            profile=profile,
            build_logs=build_log or (),
            baseline=earlier or (),
            peers=peer or (),
            targets=target or (),
            waivers=waivers or (),
            fail_on=fail_on,
            kernels=kernels,
            max_unpacked=max_unpacked,
            spack_store=spack_store,
            modules=modules or (),
            jobs=jobs,
            low_memory=True,
        )
    label, make_text = "Suggested variant", partial(suggest_from_audit, result, expected)
    if result.gpu_advice and not result.remedies:
        label, make_text = "Advice (a variant can build only MPICH)", partial(as_comments, result)
    labelled_paths = {label: suggest, **baselines.notice(result.verdict)}
    suggestion = (suggest, make_text)
    summary = render_findings(result, rule or ()) if verbose or rule else None
    outputs = baselines.reports_to_write(result.verdict)
    report_and_exit(result, outputs, labelled_paths, suggestion, summary=summary)
