import json
from typing import TYPE_CHECKING, Annotated

import typer

from auditor.cli.option_groups import Reports
from auditor.cli.options import JsonFile, duration_option, size_option
from auditor.core.errors import BuildError, UsageError
from auditor.core.units import format_size

if TYPE_CHECKING:
    from rich.console import RenderableType

    from auditor.build.prune import CacheEntry

app = typer.Typer(help="List and prune toolchains, sources and builds.", rich_markup_mode=None)
EntryNames = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KIND|KEY]...", help="toolchains, sources, builds, ccache or a key's start."
    ),
]
_DIGITS_SHOWN = 8


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_entries()


@app.command("list")
def list_entries(names: EntryNames = None, json_file: JsonFile = None) -> None:
    """Show each entry's size and last use."""
    from auditor.build.cache import cache_directory
    from auditor.build.prune import cache_entries, select_entries
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import show

    check_destinations(Reports(json_file))
    listed = select_entries(cache_entries(), names) if names else cache_entries()
    summary = _table(listed, f"{_total(listed)} in {cache_directory()}")
    show(summary, [(json_file, lambda: _document(entries=listed))])


@app.command()
def prune(
    names: EntryNames = None,
    older_than: Annotated[
        float | None,
        typer.Option(
            parser=duration_option, metavar="TIME", help="What was not used for this long: 30d."
        ),
    ] = None,
    max_size: Annotated[
        int | None,
        typer.Option(
            parser=size_option, metavar="SIZE", help="The least recently used, until the rest fits."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Everything.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Forget an entry even if its daemon keeps the image.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    json_file: JsonFile = None,
) -> None:
    """Remove what is named, old or too much; by default, only what killed runs left."""
    from auditor.build.prune import cache_entries, entries_to_prune, remove_entry, select_entries
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import print_notes, show

    has_limit = older_than is not None or max_size is not None
    if everything and has_limit:
        raise UsageError("--all takes neither --older-than nor --max-size")
    check_destinations(Reports(json_file))
    chosen = entries_to_prune(
        select_entries(cache_entries(), names) if names else cache_entries(),
        everything=everything or bool(names and not has_limit),
        idle_seconds=older_than,
        max_bytes=max_size,
    )
    removed, kept, has_failed = [], [], False
    for entry in chosen:
        try:
            is_gone = entry.state != "in use" and (dry_run or remove_entry(entry, force=force))
            reason = "a run is using it"
        except (BuildError, OSError) as error:
            is_gone, reason, has_failed = False, str(error), True
        if is_gone:
            removed.append(entry)
        else:
            kept.append(entry)
            print_notes([f"kept {entry.kind}/{_short(entry.key)}: {reason}"])
    closing = f"{'Would free' if dry_run else 'Freed'} {_total(removed)}"
    if not (names or has_limit or everything):
        closing += (
            " of leftovers. For more, name entries, or give --older-than, --max-size or --all."
        )
    show(_table(removed, closing), [(json_file, lambda: _document(removed=removed, kept=kept))])
    raise typer.Exit(BuildError.exit_code if has_failed else 0)


def _total(entries: list["CacheEntry"]) -> str:
    return format_size(sum(entry.bytes for entry in entries))


def _short(key: str) -> str:
    name, dash, digest = key.rpartition("-")
    return name + dash + digest[:_DIGITS_SHOWN]


def _table(entries: list["CacheEntry"], closing: str) -> "RenderableType":
    from rich.console import Group

    from auditor.cli.output import plain_table
    from auditor.report.untrusted import printable

    table = plain_table("Kind", "Key", "Size", "Last used", "Holds")
    table.columns[2].justify, table.columns[4].overflow = "right", "fold"
    for entry in entries:
        when = f"{entry.last_used.astimezone():%Y-%m-%d}" if entry.state == "ready" else entry.state
        size = format_size(entry.bytes)
        table.add_row(entry.kind, _short(entry.key), size, when, printable(entry.description))
    return Group(table, "", printable(closing)) if entries else printable(closing)


def _document(**lists: list["CacheEntry"]) -> str:
    from auditor.build.cache import cache_directory

    rows = {name: [entry.model_dump(mode="json") for entry in each] for name, each in lists.items()}
    return json.dumps({"schema": 1, "folder": str(cache_directory()), **rows}, indent=2) + "\n"
