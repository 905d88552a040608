from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from auditor.cli.options import HtmlFile, JsonFile, NightName
from auditor.core.errors import UsageError
from auditor.core.units import count, format_size

if TYPE_CHECKING:
    from auditor.core.model.history import NightReport
    from auditor.workflows.matrix.history import History

app = typer.Typer(
    help="Show, merge and prune the nights of a matrix.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A matrix's folder, or its site.")]


@app.command()
def report(
    folder: Folder, night: NightName = None, json_file: JsonFile = None, html_file: HtmlFile = None
) -> None:
    """Write the site again, and show the latest night."""
    from auditor.cli.destinations import check_destinations
    from auditor.workflows.matrix.history import History
    from auditor.workflows.matrix.site import update_site

    check_destinations(json_file, html_file, [folder])
    history = History.at(folder)
    nights = update_site(history)
    if not (chosen := [each for each in nights if night in (None, each.night)]):
        raise UsageError(f"{history.site} has no night {night}")
    deliver_night(history, nights, chosen[-1], json_file, html_file)


@app.command()
def merge(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Sites, or folders that hold some.")
    ],
    into: Annotated[Path, typer.Option(metavar="DIR", help="The site to add them to.")],
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
) -> None:
    """Join what several machines ran into one site, and judge it against that site's nights."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import tell
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import SITE, History
    from auditor.workflows.matrix.site import check_site_is_ours, update_site

    check_destinations(json_file, html_file, folders)
    sources = [each for folder in folders for each in maintenance.histories_in(folder)]
    history = History(into / SITE if (into / SITE / "nights").is_dir() else into)
    check_site_is_ours(history)
    with history.held():
        taken = maintenance.merge(sources, history)
        nights = update_site(history)
    tell([f"took {count(taken, 'result')} from {count(len(sources), 'site')}"])
    merged = {night.night for source in sources for night in source.nights()}
    latest = [night for night in nights if night.night in merged][-1]
    deliver_night(history, nights, latest, json_file, html_file)


@app.command()
def prune(
    folder: Folder,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Nights to leave whole.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove old installs and logs. Audits, reports and trends stay."""
    from auditor.report.untrusted import printable
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import History
    from auditor.workflows.matrix.site import update_site

    history = History.at(folder)
    with history.held():
        chosen = maintenance.to_prune(history, keep)
        what = f"{count(len(chosen.runs), 'run')} and {count(len(chosen.logs), 'log')}"
        what += f" ({format_size(chosen.bytes)})"
        if not dry_run:
            maintenance.prune(history, chosen)
            update_site(history)
    removed, compressed = ("Would remove", "compress") if dry_run else ("Removed", "compressed")
    print(f"{removed} {what}, and {compressed} {count(len(chosen.audits), 'audit')}.")
    for run, reason in chosen.spared.items():
        print(printable(f"Kept {run}, which {reason}."))


@app.command()
def accept(
    folder: Folder,
    cells: Annotated[list[str], typer.Argument(metavar="CELL...")],
    night: NightName = None,
) -> None:
    """Count a cell's latest audit as good, so that later nights are compared with it."""
    from auditor.workflows.matrix import maintenance
    from auditor.workflows.matrix.history import History
    from auditor.workflows.matrix.site import update_site

    history = History.at(folder)
    with history.held():
        accepted = maintenance.accept(history, cells, night)
        update_site(history)
    for cell, name in accepted.items():
        print(f"{cell}: {name} now counts as a good night.")


def deliver_night(
    history: "History",
    nights: list["NightReport"],
    night: "NightReport",
    json_file: Path | None,
    html_file: Path | None,
) -> NoReturn:
    """`night` may be a part of one of `nights`."""
    from auditor.cli.output import hand_over
    from auditor.report.changes import news
    from auditor.report.night import render_terminal
    from auditor.workflows.matrix.history import INDEX
    from auditor.workflows.matrix.site import render_index

    until = nights[: [each.night for each in nights].index(night.night) + 1]
    outputs = [
        (json_file, night.as_json),
        (html_file, lambda: render_index(until, history.site, html_file or Path())),
    ]
    kept = {"Report": html_file, "Site": history.site / INDEX}
    hand_over(night.verdict, render_terminal(night, news(until)), outputs, kept)
