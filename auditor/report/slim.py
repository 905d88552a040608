"""Render the result of `slim` for the terminal and as HTML."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from auditor.core.model.slim import SlimmedFile, Slimming
from auditor.core.units import format_size, plural
from auditor.report.findings import omitted_line
from auditor.report.templating import template
from auditor.report.widgets import heading, indented, text, verdict_badge

_MAX_DETAILED_FILES, _MAX_FILES = 3, 20
_NOTABLE_GPU_BYTES = 1_000_000
_UNTESTED = (
    "No slimmed kernel has been launched on a GPU by this project yet, so run "
    "`mpiaudit measure --prefix` on your nodes before you ship."
)


def render_terminal(result: Slimming) -> RenderableType:
    lines: list[RenderableType] = [
        Text.assemble(verdict_badge(result.verdict), text(f" {_title(result)}", "bold")),
        *(text(problem, "red") for problem in result.problems[:_MAX_FILES]),
    ]
    files = _notable_files(result)
    if result.problems:
        files = [file for file in files if file.status == "refused" and result.verdict == "fail"]
    for number, file in enumerate(files[:_MAX_FILES]):
        lines += _describe_file(file, is_detailed=number < _MAX_DETAILED_FILES)
    if omitted := files[_MAX_FILES:]:
        lines.append(text(omitted_line(len(omitted), "file"), "dim"))
    if closing := _closing_lines(result):
        lines += (Text(), *map(text, closing))
    return Group(*lines)


def render_html(result: Slimming) -> str:
    return template("slim.html.j2").render(
        document=result,
        title=_title(result),
        files=_notable_files(result),
        closing_lines=_closing_lines(result),
    )


def _title(result: Slimming) -> str:
    name = result.source.rpartition("/")[2] or result.source
    if result.problems:
        return f"{name}: nothing {'would be' if result.is_dry_run else 'was'} written"
    before, after = format_size(result.bytes_before), format_size(result.bytes_after)
    if result.bytes_before == result.bytes_after:
        return f"{name}: {before}, {'would be ' if result.is_dry_run else ''}copied unchanged"
    return f"{name}: {'would shrink' if result.is_dry_run else 'shrank'} from {before} to {after}"


def _notable_files(result: Slimming) -> list[SlimmedFile]:
    """List the refused files, then the others with much GPU code by what they save."""

    def is_notable(file: SlimmedFile) -> bool:
        has_much = sum(change.bytes_before for change in file.architectures) >= _NOTABLE_GPU_BYTES
        return file.status != "unchanged" or has_much or len(result.files) == 1

    return sorted(
        (file for file in result.files if is_notable(file) and not file.hard_link_to),
        key=lambda file: (file.status != "refused", file.bytes_after - file.bytes_before),
    )


def _describe_file(file: SlimmedFile, *, is_detailed: bool) -> Iterator[RenderableType]:
    before, after = format_size(file.bytes_before), format_size(file.bytes_after)
    if file.status != "slimmed":
        style = "yellow" if file.status == "refused" else "bold"
        yield heading(f"{file.path}: {before}, {file.status}: {file.reason}", style)
    else:
        yield heading(f"{file.path}: {before} to {after}")
    if is_detailed and file.status == "slimmed":
        table = Table("Code for", box=None, padding=(0, 0, 0, 2))
        for label in ("Before", "After"):
            table.add_column(label, justify="right")
        for change in file.architectures:
            size = format_size(change.bytes_after) if change.bytes_after else "removed"
            table.add_row(text(change.arch), format_size(change.bytes_before), size)
        yield table
    if file.status == "slimmed":
        yield indented(
            text(f"Still runs on: {', '.join(file.gpus_kept) or 'no GPU that is listed'}")
        )
        yield indented(
            text(f"No longer runs on: {', '.join(file.gpus_lost) or 'nothing was lost'}")
        )
    yield from (indented(text(notice, "yellow")) for notice in file.notices)


def _closing_lines(result: Slimming) -> list[str]:
    if result.problems:
        return []
    lines, slimmed = list(result.notices), sum(file.status == "slimmed" for file in result.files)
    if len(result.files) > 1:
        others = len(result.files) - slimmed
        lines.insert(0, f"{plural(slimmed, 'file')} slimmed, and {others:,} copied unchanged.")
    if result.is_dry_run:
        return [*lines, "This was a dry run: nothing was written."]
    verified = "Verified: the kept GPU code, its wrappers, and all host code, data and symbols."
    return [*lines, verified, _UNTESTED] if slimmed else lines
