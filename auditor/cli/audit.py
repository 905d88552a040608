from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.cli.options import (
    Baseline,
    FailOn,
    HtmlFile,
    JsonFile,
    JunitFile,
    MarkdownFile,
    MaxUnpacked,
    Overrides,
    SarifFile,
    SuggestFile,
    WaiverFiles,
    as_paths,
)
from auditor.errors import UsageError


def audit(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="A prefix, a file or a package; several are one install. "
            "Or a Spack store or environment.",
        ),
    ],
    variant: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="What the install is meant to be.")
    ] = None,
    overrides: Overrides = None,
    prefix: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Where it will live, if the files do not tell."),
    ] = None,
    profile: Annotated[
        Literal["generic", "spack", "conda", "wheel", "debian", "rpm"] | None,
        typer.Option(help="What is normal. [default: chosen from the input]"),
    ] = None,
    build_log: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A build log, a config.log or a folder of them."),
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
    baseline: Baseline = None,
    peer: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="An install or saved audit that runs in the same job."),
    ] = None,
    waivers: WaiverFiles = None,
    suggest: SuggestFile = None,
    fail_on: FailOn = "error",
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
    markdown: MarkdownFile = None,
    junit: JunitFile = None,
    sarif: SarifFile = None,
) -> None:
    """Audit an install that exists. Nothing in it is run."""
    from auditor import pipeline
    from auditor.cli.output import Destinations, check_spares, check_suggestion, deliver
    from auditor.release.saved import baseline_at, peers_at
    from auditor.report import junit as as_junit
    from auditor.report import markdown as as_markdown
    from auditor.report import sarif as as_sarif
    from auditor.spec.load import load_variant
    from auditor.spec.waivers import load_waivers
    from auditor.suggestion import slimmed_from_audit
    from auditor.waiving import waived

    inputs = as_paths(paths)
    if prefix is not None and not prefix.startswith("/"):
        raise UsageError(f"--prefix takes an absolute path, not {prefix!r}")
    places = Destinations(json_file, html_file, markdown, junit, sarif)
    places.check(suggest=suggest)
    check_spares(waivers or [], *places, suggest)
    excuses = load_waivers(*waivers or [])
    asked = load_variant(variant, overrides or []) if variant is not None or overrides else None
    check_suggestion(suggest, variant)
    earlier = baseline_at(as_paths(baseline or []), max_unpacked)
    peers = peers_at(as_paths(peer or []), max_unpacked)
    result = pipeline.audit(
        inputs,
        asked,
        prefix=prefix,
        fail_on=fail_on,
        kernels=kernels,
        profile=profile,
        build_logs=build_log or (),
        max_unpacked=max_unpacked,
        spack_store=spack_store,
    )
    if earlier:
        result = pipeline.against(result, *earlier)
    if peers:
        result = pipeline.beside(result, peers)
    result = waived(result, excuses)
    kept = {"Slimmed variant": suggest, "Report": html_file}
    suggestion = (suggest, lambda: slimmed_from_audit(result, asked))
    others = [
        (markdown, lambda: as_markdown.of_audit(result)),
        (junit, lambda: as_junit.of_audit(result)),
        (sarif, lambda: as_sarif.of_audit(result)),
    ]
    deliver(result, json_file, html_file, kept, suggestion, *others)
