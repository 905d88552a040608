"""Render a diff for the terminal and as HTML."""

from collections.abc import Callable, Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from auditor.core.model.diff import Delta, Diff, FileChange
from auditor.core.model.findings import Finding
from auditor.core.units import abbreviated_list, format_change, format_size, plural
from auditor.report.findings import group_by_message, group_findings, omitted_line
from auditor.report.summary import count_causes
from auditor.report.templating import template
from auditor.report.widgets import heading, indented, text, verdict_badge

_MAX_FILES, _MAX_PARTS, _MAX_LINES = 5, 4, 8
_MAX_HTML_FILES = 100


def render_html(diff: Diff) -> str:
    return template("diff.html.j2").render(
        document=diff,
        title=f"{diff.old.label} → {diff.new.label}",
        size_line=_size_line(diff),
        headlines=_headlines(diff),
        linking_changes=_linking_changes,
        files=_select_files(diff.files),
    )


def render_terminal(diff: Diff) -> RenderableType:
    title = text(f"{diff.old.label} → {diff.new.label}", "bold")
    if diff.verdict != "pass":
        title = Text.assemble(verdict_badge(diff.verdict), " ", title)
    bullets = Table.grid(padding=(0, 1))
    bullets.add_column()
    bullets.add_column(overflow="fold")
    for sentence in _headlines(diff):
        bullets.add_row("-", text(sentence))
    return Group(
        title,
        text(_size_line(diff)),
        Text(),
        bullets,
        *_section("Inputs", [f"{change.kind} {change}" for change in diff.inputs or []]),
        *_bytes_section(diff),
        *_section("Identity", list(_identity_lines(diff))),
        *_section("Exports", list(_export_lines(diff))),
        *_section("New findings", _finding_lines(diff.new_findings)),
        *_section("Fixed findings", _finding_lines(diff.fixed_findings)),
    )


def _size_line(diff: Diff) -> str:
    sizes = f"{format_size(diff.old.bytes)} → {format_size(diff.new.bytes)}"
    counts = f"{plural(len(diff.files), 'file')} changed, {diff.unchanged_files:,} did not"
    line = f"{sizes} ({format_change(diff.delta_bytes)}); {counts}."
    if new := count_causes(f for f in diff.new_findings if f.severity != "note"):
        line = f"New: {new}. {line}"
    reason = diff.unchecked[0].why_unmet if diff.unchecked else "Not every file could be read."
    return f"{line} {reason}" if diff.verdict == "incomplete" else line


def _headlines(diff: Diff) -> list[str]:
    if diff.summary:
        return diff.summary
    links = abbreviated_list([*diff.links.added, *diff.links.removed])
    return [f"Only links changed: {links}." if diff.links else "Every file is the same."]


def _section(title: str, lines: list[str]) -> Iterator[RenderableType]:
    if lines:
        yield heading(title)
        yield from (indented(text(line)) for line in lines[:_MAX_LINES])
    if omitted := lines[_MAX_LINES:]:
        yield indented(text(omitted_line(len(omitted), "line"), "dim"))


def _bytes_section(diff: Diff) -> Iterator[RenderableType]:
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    resized = [file for file in diff.files if file.delta_bytes]
    for file in resized[:_MAX_FILES]:
        table.add_row(text(file.path), format_change(file.delta_bytes))
        if file is resized[0]:
            parts = file.components if file.components_comparable else file.sections
            gpu_parts = [(f"GPU {arch}", delta) for arch, delta in file.gpu.items()]
            for name, delta in list(parts.items())[:_MAX_PARTS] + gpu_parts:
                table.add_row(text(f"  {name}", "dim"), Text(format_change(delta), "dim"))
    if resized:
        yield from (heading("Bytes"), indented(table))


def _delta_lines(label: str, delta: Delta, join: Callable[[list[str]], str]) -> Iterator[str]:
    for verb, items in (("gained", delta.added), ("lost", delta.removed)):
        if items:
            yield f"{label} {verb} {join(items)}"


def _identity_lines(diff: Diff) -> Iterator[str]:
    yield from map(str, diff.identity)
    yield from _delta_lines("configure", diff.configure, " ".join)
    for name, delta in diff.compilers.items():
        yield from _delta_lines(name.upper(), delta, " ".join)


def _export_lines(diff: Diff) -> Iterator[str]:
    def count_and_list(symbols: list[str]) -> str:
        return f"{len(symbols):,}: {abbreviated_list(symbols)}"

    for file in diff.files:
        yield from _delta_lines(file.path.rpartition("/")[2], file.exports, count_and_list)


def _select_files(files: list[FileChange]) -> list[FileChange]:
    """Choose the largest changes for the page, followed by smaller ones that affect linking."""
    relinked = [file for file in files[_MAX_HTML_FILES:] if file.facts or _linking_changes(file)]
    return files[:_MAX_HTML_FILES] + relinked[:_MAX_HTML_FILES]


def _linking_changes(file: FileChange) -> dict[str, Delta]:
    deltas = {
        "NEEDED": file.needed,
        "Search paths": file.search_paths,
        "Wrapper flags": file.wrapper_flags,
        "Exports": file.exports,
    }
    return {label: delta for label, delta in deltas.items() if delta}


def _finding_lines(findings: list[Finding]) -> list[str]:
    """Put the first line of every rule at the top, so that a shortened list names each rule."""
    first_lines, other_lines = [], []
    for group in group_findings(findings):
        lines = []
        for message, matches in group_by_message(group.findings).items():
            paths = abbreviated_list(list(dict.fromkeys(finding.path for finding in matches)), 1)
            lines.append(f"{group.label} {group.rule} in {paths}: {message}")
        first_lines += lines[:1]
        other_lines += lines[1:]
    return first_lines + other_lines
