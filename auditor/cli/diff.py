from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.cli.options import HtmlFile, JsonFile, MaxUnpacked, Overrides, as_paths

_SIDE = "Whatever `audit` takes, a saved audit, or a run's folder."


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_SIDE)],
    new: Annotated[str, typer.Argument(metavar="NEW", help=_SIDE)],
    more_old: Annotated[
        list[str] | None, typer.Option("--old", metavar="PATH", help="Another package of OLD.")
    ] = None,
    more_new: Annotated[
        list[str] | None, typer.Option("--new", metavar="PATH", help="Another package of NEW.")
    ] = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="For the sides that are audited now.")
    ] = None,
    overrides: Overrides = None,
    max_unpacked: MaxUnpacked = None,
    fail_on: Annotated[
        Literal["error", "warning", "note"] | None,
        typer.Option(help="Fail on a new finding this grave. [default: only explain]"),
    ] = None,
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
) -> None:
    """Explain what changed between two installs."""
    from functools import partial

    from auditor import pipeline
    from auditor.cli.output import check_destinations, hand_over
    from auditor.inventory.inputs import as_text
    from auditor.release.diff import compare
    from auditor.release.saved import audit_of
    from auditor.report.diff import render_html, render_terminal
    from auditor.spec.load import load_variant

    sides = as_paths([old, *(more_old or [])]), as_paths([new, *(more_new or [])])
    check_destinations(json_file, html_file)
    asked = load_variant(variant, overrides or []) if variant is not None or overrides else None
    audit = partial(pipeline.audit, variant=asked, max_unpacked=max_unpacked)
    before, after = (audit_of(paths, audit) for paths in sides)
    if not before.installs and not after.installs:
        after = pipeline.against(after, before, as_text(old))
    names = Path(old).name, Path(new).name
    labels = names if all(names) and names[0] != names[1] else (old, new)
    result = compare(before, after, (as_text(labels[0]), as_text(labels[1])), fail_on)
    outputs = [(json_file, result.as_json), (html_file, lambda: render_html(result))]
    hand_over(result.verdict, render_terminal(result), outputs, {"Report": html_file})
