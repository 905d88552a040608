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
    asked_variant,
    text_in,
    variant_option,
)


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
            parser=text_in, metavar="DIR", help="Where it will live, if the files do not tell."
        ),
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
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Files read at once. [default: all cores]"),
    ] = None,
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
    from auditor import api
    from auditor.cli.output import Destinations, deliver, unless_renewed
    from auditor.spec.load import files_of
    from auditor.suggestion import slimmed_from_audit

    asked = asked_variant(variant, overrides)
    files = [*files_of(variant), *(build_log or []), *(waivers or [])]
    places = Destinations(json_file, html_file, markdown, junit, sarif)
    places.check(
        [*paths, *(peer or []), *files, *unless_renewed(baseline, json_file)], suggest=suggest
    )
    result = api.audit(
        paths,
        asked,
        prefix=prefix,
        profile=profile,
        build_logs=build_log or (),
        baseline=baseline or (),
        peers=peer or (),
        waivers=waivers or (),
        fail_on=fail_on,
        kernels=kernels,
        max_unpacked=max_unpacked,
        spack_store=spack_store,
        jobs=jobs,
    )
    kept = {"Slimmed variant": suggest, "Report": html_file}
    suggestion = (suggest, lambda: slimmed_from_audit(result, asked))
    others = [
        (markdown, lambda: api.render(result, "markdown")),
        (junit, lambda: api.render(result, "junit")),
        (sarif, lambda: api.render(result, "sarif")),
    ]
    deliver(result, json_file, html_file, kept, suggestion, *others)
