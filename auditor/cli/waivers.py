from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.cli.options import Overrides, optional_variant, text_option, variant_option
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.units import parse_duration, plural

app = typer.Typer(help="Accept findings for a time.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def write(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="A saved audit, a run, or whatever `audit` takes."),
    ],
    owner: Annotated[
        str, typer.Option(parser=text_option, metavar="NAME", help="Who answers for them.")
    ],
    reason: Annotated[
        str, typer.Option(parser=text_option, metavar="TEXT", help="Why they are accepted.")
    ],
    expires: Annotated[str, typer.Option(metavar="DATE|TIME", help="2027-03-31, or 90d.")] = "90d",
    to: Annotated[Path, typer.Option(metavar="FILE", help="The file to add them to.")] = Path(
        "waivers.yaml"
    ),
    severity: Annotated[
        Literal["error", "warning", "note"], typer.Option(help="The least that is waived.")
    ] = "warning",
    variant: Annotated[str | None, variant_option("For an install that is audited now.")] = None,
    overrides: Overrides = None,
) -> None:
    """Write a waiver for each of today's findings."""
    from functools import partial

    from auditor.cli.output import print_notes
    from auditor.pipeline.audit import audit_install
    from auditor.pipeline.load import read_or_audit
    from auditor.pipeline.waivers import write_waivers

    if not owner.strip() or not reason.strip():
        raise UsageError("a waiver needs an --owner and a --reason that are not empty")
    day = _day(expires)
    asked = optional_variant(variant, overrides)
    audit = read_or_audit(as_paths(paths), partial(audit_install, variant=asked))
    taken, left = write_waivers(audit, to, severity, owner=owner, reason=reason, expires=day)
    print_notes(f"Left: {f.rule} in {f.path}. {f.not_waived or f.message}" for f in left)
    print(
        f"{to} waives {plural(taken, 'more finding')}, until {day}" if taken else "Nothing to waive"
    )


def _day(text: str) -> date:
    today = datetime.now(UTC).date()
    try:
        is_a_date = "-" in text
        day = date.fromisoformat(text) if is_a_date else today + timedelta(0, parse_duration(text))
    except (ValueError, OverflowError):
        raise UsageError(f"--expires takes 2027-03-31 or 90d, not {text!r}") from None
    if day <= today:
        raise UsageError(f"--expires {text} is not after today; write days as 90d")
    return day
