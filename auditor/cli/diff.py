"""`mpiaudit diff`: compare two installs."""

from typing import Annotated

from typer import Argument, Option

from auditor.cli.option_groups import Reports, with_option_groups
from auditor.cli.options import MaxUnpacked, Overrides, load_optional_variant, variant_option
from auditor.core.names import Severity

_SIDE_HELP = "A saved audit, a run directory, or any path that `audit` accepts."


@with_option_groups
def diff(
    old: Annotated[str, Argument(metavar="OLD", help=_SIDE_HELP)],
    new: Annotated[str, Argument(metavar="NEW", help=_SIDE_HELP)],
    more_old: Annotated[
        list[str] | None, Option("--old", metavar="PATH", help="Add another package to OLD.")
    ] = None,
    more_new: Annotated[
        list[str] | None, Option("--new", metavar="PATH", help="Add another package to NEW.")
    ] = None,
    variant: Annotated[str | None, variant_option("Variant for a side with no audit yet.")] = None,
    overrides: Overrides = None,
    max_unpacked: MaxUnpacked = None,
    fail_on: Annotated[
        Severity | None,
        Option(help="Fail on new findings of this severity or higher. [default: only report them]"),
    ] = None,
    *,
    reports: Reports,
) -> None:
    """Explain what changed between two installs."""
    from auditor import api
    from auditor.cli.destinations import check_destinations, with_saved_audits
    from auditor.cli.output import report_and_exit
    from auditor.spec.load import variant_files

    before, after = [old, *(more_old or [])], [new, *(more_new or [])]
    expected = load_optional_variant(variant, overrides)
    inputs = [*with_saved_audits([*before, *after]), *variant_files(variant, expected)]
    check_destinations(reports, inputs)
    result = api.diff(before, after, expected, fail_on=fail_on, max_unpacked=max_unpacked)
    report_and_exit(result, reports)
