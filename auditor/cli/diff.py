from typing import Annotated, Literal

import typer

from auditor.cli.option_groups import Reports, with_option_groups
from auditor.cli.options import MaxUnpacked, Overrides, optional_variant, variant_option

_SIDE = "Whatever `audit` takes, a saved audit, or a run's directory."


@with_option_groups
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_SIDE)],
    new: Annotated[str, typer.Argument(metavar="NEW", help=_SIDE)],
    more_old: Annotated[
        list[str] | None, typer.Option("--old", metavar="PATH", help="Another package of OLD.")
    ] = None,
    more_new: Annotated[
        list[str] | None, typer.Option("--new", metavar="PATH", help="Another package of NEW.")
    ] = None,
    variant: Annotated[str | None, variant_option("For the sides that are audited now.")] = None,
    overrides: Overrides = None,
    max_unpacked: MaxUnpacked = None,
    fail_on: Annotated[
        Literal["error", "warning", "note"] | None,
        typer.Option(help="Fail on a new finding this grave. [default: only explain]"),
    ] = None,
    *,
    reports: Reports,
) -> None:
    """Explain what changed between two installs."""
    from auditor import api
    from auditor.cli.destinations import check_destinations, with_saved_audits
    from auditor.cli.output import deliver
    from auditor.spec.load import variant_files

    before, after = [old, *(more_old or [])], [new, *(more_new or [])]
    asked = optional_variant(variant, overrides)
    reads = [*with_saved_audits([*before, *after]), *variant_files(variant, asked)]
    check_destinations(reports, reads)
    result = api.diff(before, after, asked, fail_on=fail_on, max_unpacked=max_unpacked)
    deliver(result, reports)
