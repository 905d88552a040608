"""`mpiaudit waivers`: write waivers for an install's current findings."""

from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from auditor.cli.options import Overrides, load_optional_variant, text_option, variant_option
from auditor.core.errors import UsageError
from auditor.core.names import Severity
from auditor.core.paths import as_paths
from auditor.core.units import parse_duration, plural

app = Typer(help="Waive findings for a limited time.", no_args_is_help=True, rich_markup_mode=None)
_DEFAULT_FILE = Path("waivers.yaml")


@app.command()
def write(
    paths: Annotated[
        list[str],
        Argument(metavar="PATH...", help="A saved audit, a run, or any path that `audit` accepts."),
    ],
    owner: Annotated[str, text_option("NAME", "Who is responsible for the waivers.")],
    reason: Annotated[str, text_option("TEXT", "Why the findings are accepted.")],
    expires: Annotated[
        str, Option(metavar="DATE|TIME", help="When the waivers expire, e.g. 2027-03-31 or 90d.")
    ] = "90d",
    to: Annotated[Path, Option(metavar="FILE", help="Waiver file to append to.")] = _DEFAULT_FILE,
    severity: Annotated[Severity, Option(help="Lowest severity to waive.")] = "warning",
    variant: Annotated[str | None, variant_option("Variant for a path with no audit yet.")] = None,
    overrides: Overrides = None,
) -> None:
    """Waive the current findings, so that only new ones fail."""
    from auditor.cli.output import print_notes
    from auditor.pipeline.load import read_or_audit
    from auditor.pipeline.waivers import write_waivers
    from auditor.workflows.audit import audit_paths

    if not owner.strip() or not reason.strip():
        raise UsageError("--owner and --reason must not be empty")
    expiry = _parse_expiry(expires)
    expected = load_optional_variant(variant, overrides)
    audit = read_or_audit(as_paths(paths), partial(audit_paths, variant=expected))
    count, unwaived = write_waivers(audit, to, severity, owner=owner, reason=reason, expires=expiry)
    print_notes(f"Not waived: {f.rule} in {f.path}. {f.not_waived or f.message}" for f in unwaived)
    summary = f"{to} waives {plural(count, 'more finding')}, until {expiry}"
    print(summary if count else "Nothing to waive")


def _parse_expiry(text: str) -> date:
    today = datetime.now(UTC).date()
    try:
        if "-" in text:
            expiry = date.fromisoformat(text)
        else:
            expiry = today + timedelta(seconds=parse_duration(text))
    except (ValueError, OverflowError):
        raise UsageError(f"--expires takes a value like 2027-03-31 or 90d, not {text!r}") from None
    if expiry <= today:
        raise UsageError(f"--expires {text} is not after today; write days as 90d")
    return expiry
