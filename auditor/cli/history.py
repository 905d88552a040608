from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from auditor.cli.option_groups import Reports, with_option_groups
from auditor.cli.options import NightName
from auditor.core.errors import UsageError
from auditor.core.units import format_size, plural

if TYPE_CHECKING:
    from auditor.core.model.history import NightReport
    from auditor.workflows.matrix.history import History

app = typer.Typer(
    help="Show, merge and prune the nights of a matrix.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Directory = Annotated[
    Path, typer.Argument(metavar="DIR", help="A matrix's directory, or its site.")
]


@app.command()
@with_option_groups
def report(
    directory: Directory,
    night: NightName = None,
    *,
    reports: Reports,
) -> None:
    """Write the site again, and show the latest night."""
    from auditor.cli.destinations import check_destinations
    from auditor.workflows.matrix.history import History
    from auditor.workflows.matrix.site import update_site

    check_destinations(reports, [directory])
    history = History.at(directory)
    nights = update_site(history)
    if not (chosen := [each for each in nights if night in (None, each.night)]):
        raise UsageError(f"{history.site} has no night {night}")
    deliver_night(history, nights, chosen[-1], reports)


@app.command()
@with_option_groups
def merge(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Sites, or directories that hold some.")
    ],
    into: Annotated[Path, typer.Option(metavar="DIR", help="The site to add them to.")],
    *,
    reports: Reports,
) -> None:
    """Join what several machines ran into one site, and judge it against that site's nights."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import print_notes
    from auditor.workflows.matrix import maintenance

    check_destinations(reports, directories)
    merged = maintenance.merge_into(directories, into)
    print_notes([f"took {plural(merged.results, 'result')} from {plural(merged.sites, 'site')}"])
    deliver_night(merged.history, merged.nights, merged.latest, reports)


@app.command()
def prune(
    directory: Directory,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Nights to leave whole.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove old installs and logs. Audits, reports and trends stay."""
    from auditor.report.untrusted import printable
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import History

    chosen = maintenance.prune(History.at(directory), keep, dry_run=dry_run)
    what = f"{plural(len(chosen.runs), 'run')} and {plural(len(chosen.logs), 'log')}"
    what += f" ({format_size(chosen.bytes)})"
    removed, compressed = ("Would remove", "compress") if dry_run else ("Removed", "compressed")
    print(f"{removed} {what}, and {compressed} {plural(len(chosen.audits), 'audit')}.")
    for run, reason in chosen.spared.items():
        print(printable(f"Kept {run}, which {reason}."))


@app.command()
def accept(
    directory: Directory,
    cells: Annotated[list[str], typer.Argument(metavar="CELL...")],
    night: NightName = None,
) -> None:
    """Count a cell's latest audit as good, so that later nights are compared with it."""
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import History

    for cell, name in maintenance.accept(History.at(directory), cells, night).items():
        print(f"{cell}: {name} now counts as a good night.")


def deliver_night(
    history: "History",
    nights: list["NightReport"],
    night: "NightReport",
    reports: Reports,
) -> NoReturn:
    """`night` may be a part of one of `nights`."""
    from auditor.cli.output import finish
    from auditor.report.changes import notable_changes
    from auditor.report.night import render_terminal
    from auditor.workflows.matrix.history import INDEX
    from auditor.workflows.matrix.site import render_index

    until = nights[: [each.night for each in nights].index(night.night) + 1]
    outputs = [
        (reports.json, night.as_json),
        (reports.html, lambda: render_index(until, history.site, reports.html or Path())),
    ]
    kept = {"Report": reports.html, "Site": history.site / INDEX}
    finish(night.verdict, render_terminal(night, notable_changes(until)), outputs, kept)
