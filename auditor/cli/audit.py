from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.cli.option_groups import CiReports, with_option_groups
from auditor.cli.options import (
    BaselinePaths,
    MaxUnpacked,
    Overrides,
    SuggestFile,
    WaiverFiles,
    optional_variant,
    text_option,
    variant_option,
)
from auditor.core.paths import as_paths


@with_option_groups
def audit(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="A prefix, a file or a package; several are one install. "
            "Or a Spack store or environment.",
        ),
    ],
    variant: Annotated[str | None, variant_option("What the install is meant to be.")] = None,
    overrides: Overrides = None,
    prefix: Annotated[
        str | None,
        typer.Option(
            parser=text_option, metavar="DIR", help="Where it will live, if the files do not tell."
        ),
    ] = None,
    profile: Annotated[
        Literal["generic", "spack", "conda", "wheel", "debian", "rpm"] | None,
        typer.Option(help="What is normal. [default: chosen from the input]"),
    ] = None,
    build_log: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A build log, a config.log or a directory of them."),
    ] = None,
    max_unpacked: MaxUnpacked = None,
    spack_store: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Where a Spack environment is installed, if it does not tell.",
        ),
    ] = None,
    kernels: Annotated[
        bool, typer.Option("--kernels", help="Unpack all GPU code, and list its kernel families.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Files read at once. [default: all cores]"),
    ] = None,
    baseline: BaselinePaths = None,
    peer: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="An install or saved audit that runs in the same job."),
    ] = None,
    waivers: WaiverFiles = None,
    suggest: SuggestFile = None,
    fail_on: Annotated[
        Literal["error", "warning", "note"] | None,
        typer.Option(help="The least severity that fails. [default: error, or a run's own]"),
    ] = None,
    *,
    reports: CiReports,
) -> None:
    """Audit an install that exists. Nothing in it is run."""
    from auditor import api
    from auditor.cli.destinations import Baselines, check_destinations, with_saved_audits
    from auditor.cli.output import deliver
    from auditor.pipeline.load import RunInputs, is_audited_run, load_baseline
    from auditor.pipeline.suggest import suggest_from_audit
    from auditor.spec.load import validate_variant, variant_files
    from auditor.spec.variant import Variant

    run = RunInputs.among(as_paths(paths)) if variant is None else None
    if run and overrides and (layer := run.variant_layer):
        asked: Variant | None = validate_variant(layer, overrides, for_build=False, is_built=True)
    else:
        asked = optional_variant(variant, overrides) or (run.variant if run else None)
    files = [*variant_files(variant, asked), *(build_log or []), *(waivers or [])]
    baselines = Baselines(baseline, reports)
    runs = [path for path in as_paths(paths) if is_audited_run(path)]
    saved = with_saved_audits([*runs, *(peer or [])])
    check_destinations(reports, [*paths, *saved, *files, *baselines.inputs], suggest=suggest)
    earlier = load_baseline(as_paths(baseline or []), max_unpacked)
    result = api.audit(
        paths,
        asked,
        prefix=prefix,
        profile=profile,
        build_logs=build_log or (),
        baseline=(earlier.renewed() if baselines.is_renewed else earlier) if earlier else (),
        peers=peer or (),
        waivers=waivers or (),
        fail_on=fail_on,
        kernels=kernels,
        max_unpacked=max_unpacked,
        spack_store=spack_store,
        jobs=jobs,
    )
    kept = {"Slimmed variant": suggest, **baselines.kept(result.verdict)}
    suggestion = (suggest, lambda: suggest_from_audit(result, asked))
    deliver(result, baselines.reports(result.verdict), kept, suggestion)
