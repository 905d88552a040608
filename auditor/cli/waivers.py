from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.cli.options import Overrides, asked_variant, text_in, variant_option
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths
from auditor.core.units import count, parse_duration

app = typer.Typer(help="Accept findings for a time.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def write(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="A saved audit, a run, or whatever `audit` takes."),
    ],
    owner: Annotated[
        str, typer.Option(parser=text_in, metavar="NAME", help="Who answers for them.")
    ],
    reason: Annotated[
        str, typer.Option(parser=text_in, metavar="TEXT", help="Why they are accepted.")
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

    from auditor.cli.output import tell
    from auditor.pipeline.audit import audit_install
    from auditor.pipeline.load import audit_of
    from auditor.pipeline.waivers import adopt

    if not owner.strip() or not reason.strip():
        raise UsageError("a waiver needs an --owner and a --reason that are not empty")
    day = _day(expires)
    asked = asked_variant(variant, overrides)
    audit = audit_of(as_paths(paths), partial(audit_install, variant=asked))
    taken, left = adopt(audit, to, severity, owner=owner, reason=reason, expires=day)
    tell(f"Left: {f.rule} in {f.path}. {f.not_waived or f.message}" for f in left)
    print(
        f"{to} waives {count(taken, 'more finding')}, until {day}" if taken else "Nothing to waive"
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
