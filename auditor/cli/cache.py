"""`mpiaudit cache`: list and prune cached toolchains, sources and builds."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

from auditor.cli.option_groups import Reports
from auditor.cli.options import DryRunRemoval, JsonFile, duration_option, size_option
from auditor.core.errors import BuildError, UsageError
from auditor.core.units import format_size

if TYPE_CHECKING:
    from rich.console import RenderableType

    from auditor.build.prune import CacheEntry

app = Typer(help="List and prune cached toolchains, sources and builds.", rich_markup_mode=None)
EntryNames = Annotated[
    list[str] | None,
    Argument(
        metavar="[KIND|KEY]...",
        help="Select entries by kind (toolchains, sources, builds, ccache) or key prefix.",
    ),
]
_DIGITS_SHOWN = 8


@app.callback(invoke_without_command=True)
def _list_by_default(context: Context) -> None:
    if context.invoked_subcommand is None:
        list_entries()


@app.command("list")
def list_entries(names: EntryNames = None, json_file: JsonFile = None) -> None:
    """Show each entry's size and when it was last used."""
    from auditor.build.cache import cache_directory
    from auditor.build.prune import cache_entries, select_entries
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import write_and_print

    check_destinations(Reports(json_file))
    entries = select_entries(cache_entries(), names) if names else cache_entries()
    summary = _render_table(entries, f"{_total_size(entries)} in {cache_directory()}")
    write_and_print(summary, [(json_file, lambda: _render_json(entries=entries))])


@app.command()
def prune(
    names: EntryNames = None,
    older_than: Annotated[
        float | None, duration_option("Remove entries unused for this long, e.g. 30d.")
    ] = None,
    max_size: Annotated[
        int | None, size_option("Remove the least recently used entries until the rest fit.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Remove every entry.")] = False,
    force: Annotated[
        bool, Option("--force", help="Remove an entry even if its image cannot be removed.")
    ] = False,
    dry_run: DryRunRemoval = False,
    json_file: JsonFile = None,
) -> None:
    """Remove cache entries. By default, only the leftovers of killed runs are removed."""
    from auditor.build.prune import cache_entries, entries_to_prune, remove_entry, select_entries
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import print_notes, write_and_print

    has_limit = older_than is not None or max_size is not None
    if everything and has_limit:
        raise UsageError("--all cannot be combined with --older-than or --max-size")
    check_destinations(Reports(json_file))
    entries = entries_to_prune(
        select_entries(cache_entries(), names) if names else cache_entries(),
        everything=everything or bool(names and not has_limit),
        idle_seconds=older_than,
        max_bytes=max_size,
    )
    removed, kept, has_failed = [], [], False
    for entry in entries:
        try:
            if entry.state != "in use" and (dry_run or remove_entry(entry, force=force)):
                removed.append(entry)
                continue
            reason = "a run is using it"
        except (BuildError, OSError) as error:
            reason, has_failed = str(error), True
        kept.append(entry)
        print_notes([f"kept {entry.kind}/{_shorten_key(entry.key)}: {reason}"])
    footer = f"{'Would free' if dry_run else 'Freed'} {_total_size(removed)}"
    if not (names or has_limit or everything):
        footer += " of leftovers. For more, name entries, or use --older-than, --max-size or --all."
    json_output = (json_file, lambda: _render_json(removed=removed, kept=kept))
    write_and_print(_render_table(removed, footer), [json_output])
    raise Exit(BuildError.exit_code if has_failed else 0)


def _total_size(entries: list["CacheEntry"]) -> str:
    return format_size(sum(entry.bytes for entry in entries))


def _shorten_key(key: str) -> str:
    name, dash, digest = key.rpartition("-")
    return name + dash + digest[:_DIGITS_SHOWN]


def _render_table(entries: list["CacheEntry"], footer: str) -> "RenderableType":
    from rich.console import Group

    from auditor.cli.output import plain_table
    from auditor.report.untrusted import printable

    table = plain_table("Kind", "Key", "Size", "Last used", "Contents")
    table.columns[2].justify, table.columns[4].overflow = "right", "fold"
    for entry in entries:
        used = f"{entry.last_used.astimezone():%Y-%m-%d}" if entry.state == "ready" else entry.state
        size = format_size(entry.bytes)
        table.add_row(entry.kind, _shorten_key(entry.key), size, used, printable(entry.description))
    return Group(table, "", printable(footer)) if entries else printable(footer)


def _render_json(**lists: list["CacheEntry"]) -> str:
    from auditor.build.cache import cache_directory

    rows = {name: [entry.model_dump(mode="json") for entry in lists[name]] for name in lists}
    return json.dumps({"schema": 1, "folder": str(cache_directory()), **rows}, indent=2) + "\n"
