"""`mpiaudit history`: maintain the stored nights of a matrix, and the site that shows them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Option, Typer

from auditor.cli.option_groups import Reports, with_option_groups
from auditor.cli.options import DryRunRemoval, NightName
from auditor.core.errors import UsageError
from auditor.core.units import format_size, plural

if TYPE_CHECKING:
    from auditor.core.model.history import NightReport
    from auditor.workflows.matrix.history import History

app = Typer(
    help="Show, merge and prune the stored runs (nights) of a matrix.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Directory = Annotated[
    Path, Argument(metavar="DIR", help="Output directory of a matrix, or the site directory in it.")
]


@app.command()
@with_option_groups
def report(directory: Directory, night: NightName = None, *, reports: Reports) -> None:
    """Regenerate the matrix's HTML site, and show the latest night."""
    from auditor.cli.destinations import check_destinations
    from auditor.workflows.matrix.history import History
    from auditor.workflows.matrix.site import update_site

    check_destinations(reports, [directory])
    history = History.at(directory)
    nights = update_site(history)
    if not (matching := [stored for stored in nights if night in (None, stored.night)]):
        raise UsageError(f"{history.site} has no night {night}")
    report_night_and_exit(history, nights, matching[-1], reports)


@app.command()
@with_option_groups
def merge(
    directories: Annotated[
        list[Path], Argument(metavar="DIR...", help="Sites, or directories that contain sites.")
    ],
    into: Annotated[Path, Option(metavar="DIR", help="Site to add their results to.")],
    *,
    reports: Reports,
) -> None:
    """Merge the results of several machines into one site.

    Each result is then compared with that site's earlier nights.
    """
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import print_notes
    from auditor.workflows.matrix import maintenance

    check_destinations(reports, directories)
    merged = maintenance.merge_into(directories, into)
    print_notes([f"merged {plural(merged.results, 'result')} from {plural(merged.sites, 'site')}"])
    report_night_and_exit(merged.history, merged.nights, merged.latest, reports)


@app.command()
def prune(
    directory: Directory,
    keep: Annotated[int, Option(min=1, metavar="N", help="Keep the last N nights complete.")],
    dry_run: DryRunRemoval = False,
) -> None:
    """Remove old installs and logs. Audits, reports and trends are kept."""
    from auditor.report.untrusted import printable
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import History

    pruned = maintenance.prune(History.at(directory), keep, dry_run=dry_run)
    counts = f"{plural(len(pruned.runs), 'run')} and {plural(len(pruned.logs), 'log')}"
    size, audits = format_size(pruned.bytes), plural(len(pruned.audits), "audit")
    removed, compressed = ("Would remove", "compress") if dry_run else ("Removed", "compressed")
    print(f"{removed} {counts} ({size}), and {compressed} {audits}.")
    for run, reason in pruned.spared.items():
        print(printable(f"Kept {run}, which {reason}."))


@app.command()
def accept(
    directory: Directory,
    cells: Annotated[list[str], Argument(metavar="CELL...", help="Names of the cells to accept.")],
    night: NightName = None,
) -> None:
    """Accept a cell's latest audit as the baseline for later nights."""
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import History

    for cell, name in maintenance.accept(History.at(directory), cells, night).items():
        print(f"{cell}: {name} now counts as a good night.")


def report_night_and_exit(
    history: "History", nights: list["NightReport"], night: "NightReport", reports: Reports
) -> NoReturn:
    """`night` is one of `nights`, but may contain only some of its cells."""
    from auditor.cli.output import write_and_exit
    from auditor.report.changes import notable_changes
    from auditor.report.night import render_terminal
    from auditor.workflows.matrix.history import INDEX
    from auditor.workflows.matrix.site import render_index

    so_far = nights[: [stored.night for stored in nights].index(night.night) + 1]
    outputs = [
        (reports.json, night.as_json),
        (reports.html, lambda: render_index(so_far, history.site, reports.html or Path())),
    ]
    paths = {"Report": reports.html, "Site": history.site / INDEX}
    write_and_exit(night.verdict, render_terminal(night, notable_changes(so_far)), outputs, paths)
