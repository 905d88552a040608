"""A diff on the screen and as a page."""

from collections.abc import Callable, Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from auditor.core.model.diff import Delta, Diff, FileChange
from auditor.core.model.findings import Finding
from auditor.core.units import abbreviated_list, format_change, format_size, plural
from auditor.report.findings import by_message, groups, remainder
from auditor.report.templating import template
from auditor.report.widgets import heading, indented, one_line, text, verdict_badge

_FILES, _PARTS, _LINES = 5, 4, 8
_FILES_ON_THE_PAGE = 100


def render_html(diff: Diff) -> str:
    return template("diff.html.j2").render(
        diff=diff,
        audit=diff,
        title=f"{diff.old.label} → {diff.new.label}",
        sizes=_sizes(diff),
        nothing=_nothing(diff),
        deltas_of=_deltas,
        files=_worth_a_place(diff.files),
    )


def render_terminal(diff: Diff) -> RenderableType:
    title = text(f"{diff.old.label} → {diff.new.label}", "bold")
    if diff.verdict != "pass":
        title = Text.assemble(verdict_badge(diff.verdict), " ", title)
    return Stack(
        title,
        text(_sizes(diff)),
        Text(),
        _bullets(diff.summary or [_nothing(diff)]),
        *_section("Inputs", [f"{each.kind} {each}" for each in diff.inputs or []]),
        *_bytes(diff),
        *_section("Identity", list(_settings(diff))),
        *_section("Exports", list(_exports(diff))),
        *_section("New findings", _finding_lines(diff.new_findings)),
        *_section("Fixed findings", _finding_lines(diff.fixed_findings)),
    )


def _bullets(sentences: list[str]) -> RenderableType:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(overflow="fold")
    for sentence in sentences:
        table.add_row("-", text(sentence))
    return table


def _sizes(diff: Diff) -> str:
    sizes = f"{format_size(diff.old.bytes)} → {format_size(diff.new.bytes)}"
    changed = f"{plural(len(diff.files), 'file')} changed, {diff.unchanged_files:,} did not"
    why = diff.unchecked[0].why_unmet if diff.unchecked else "Not every file could be read."
    unread = f" {why}" if diff.verdict == "incomplete" else ""
    return f"{sizes} ({format_change(diff.delta_bytes)}); {changed}.{unread}"


def _nothing(diff: Diff) -> str:
    if diff.links:
        return f"Only links changed: {abbreviated_list([*diff.links.added, *diff.links.removed])}."
    return "Every file is the same."


def _section(title: str, lines: list[str]) -> Iterator[RenderableType]:
    if lines:
        yield heading(title)
        yield from (one_line(text(f"  {line}")) for line in lines[:_LINES])
    if rest := lines[_LINES:]:
        yield indented(text(remainder(len(rest), "line"), "dim"))


def _bytes(diff: Diff) -> Iterator[RenderableType]:
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    for number, file in enumerate([f for f in diff.files if f.delta_bytes][:_FILES]):
        table.add_row(text(file.path), format_change(file.delta_bytes))
        if number == 0:
            parts = file.components if file.components_comparable else file.sections
            rows = [*list(parts.items())[:_PARTS], *((f"GPU {a}", n) for a, n in file.gpu.items())]
            for name, delta in rows:
                table.add_row(text(f"  {name}", "dim"), Text(format_change(delta), "dim"))
    if table.rows:
        yield from (heading("Bytes"), indented(table))


def _told(label: str, delta: Delta, in_words: Callable[[list[str]], str]) -> Iterator[str]:
    for verb, items in (("gained", delta.added), ("lost", delta.removed)):
        if items:
            yield f"{label} {verb} {in_words(items)}"


def _settings(diff: Diff) -> Iterator[str]:
    yield from map(str, diff.identity)
    yield from _told("configure", diff.configure, " ".join)
    for name, delta in diff.compilers.items():
        yield from _told(name.upper(), delta, " ".join)


def _exports(diff: Diff) -> Iterator[str]:
    for file in diff.files:
        name = file.path.rpartition("/")[2]
        yield from _told(
            name, file.exports, lambda names: f"{len(names):,}: {abbreviated_list(names)}"
        )


def _worth_a_place(files: list[FileChange]) -> list[FileChange]:
    """The largest changes, and as many again of those that linking would notice."""
    relinked = [file for file in files[_FILES_ON_THE_PAGE:] if file.facts or _deltas(file)]
    return files[:_FILES_ON_THE_PAGE] + relinked[:_FILES_ON_THE_PAGE]


def _deltas(file: FileChange) -> dict[str, Delta]:
    labelled = {
        "NEEDED": file.needed,
        "Search paths": file.search_paths,
        "Wrapper flags": file.wrapper_flags,
        "Exports": file.exports,
    }
    return {label: delta for label, delta in labelled.items() if delta}


def _finding_lines(findings: list[Finding]) -> list[str]:
    """Every rule has its first line before any has its second."""
    ranked = []
    for group in groups(findings):
        for rank, (message, alike) in enumerate(by_message(group.findings).items()):
            where = abbreviated_list(list(dict.fromkeys(each.path for each in alike)), 1)
            ranked.append((rank > 0, f"{group.label} {group.rule} in {where}: {message}"))
    return [line for _, line in sorted(ranked, key=lambda each: each[0])]
