"""A diff on the screen and as a page."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group as Stack
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from auditor.document import Finding
from auditor.release.changes import Delta, Diff, FileChange
from auditor.report.html import template
from auditor.report.screen import indented, one_line, text, verdict_badge
from auditor.units import count, format_change, format_size, some_of

_FILES, _PARTS, _LINES = 5, 4, 8


def render_html(diff: Diff) -> str:
    return template("diff.html.j2").render(
        diff=diff,
        audit=diff,
        title=f"{diff.old.label} → {diff.new.label}",
        sizes=_sizes(diff),
        nothing=_nothing(diff),
        deltas_of=_deltas,
        grouped=_grouped,
    )


def render_terminal(diff: Diff) -> RenderableType:
    title = text(f"{diff.old.label} → {diff.new.label}", "bold")
    if diff.verdict != "pass":
        title = Text.assemble(verdict_badge(diff.verdict), " ", title)
    settings = [*map(str, diff.identity), *_signed("configure", diff.configure)]
    settings += [line for name, d in diff.compilers.items() for line in _signed(name.upper(), d)]
    exports = [line for file in diff.files for line in _counted(file.path, file.exports)]
    return Stack(
        title,
        text(_sizes(diff)),
        Text(),
        bullets(diff.summary or [_nothing(diff)]),
        *_section("Inputs", [f"{each.kind} {each}" for each in diff.inputs or []]),
        *_bytes(diff),
        *_section("Identity", settings),
        *_section("Exports", exports),
        *_section("New findings", _finding_lines(diff.new_findings)),
        *_section("Fixed findings", _finding_lines(diff.fixed_findings)),
    )


def bullets(sentences: list[str]) -> RenderableType:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(overflow="fold")
    for sentence in sentences:
        table.add_row("-", text(sentence))
    return table


def _sizes(diff: Diff) -> str:
    sizes = f"{format_size(diff.old.bytes)} → {format_size(diff.new.bytes)}"
    changed = f"{count(len(diff.files), 'file')} changed, {diff.unchanged_files:,} did not"
    unread = " Not every file could be read." if diff.verdict == "incomplete" else ""
    return f"{sizes} ({format_change(diff.delta_bytes)}); {changed}.{unread}"


def _nothing(diff: Diff) -> str:
    if diff.links:
        return f"Only links changed: {some_of([*diff.links.added, *diff.links.removed])}."
    return "Every file is the same."


def _section(heading: str, lines: list[str]) -> Iterator[RenderableType]:
    if lines:
        yield text(f"\n{heading}", "bold")
        yield from (one_line(text(f"  {line}")) for line in lines[:_LINES])
    if len(lines) > _LINES:
        yield text(f"  and {len(lines) - _LINES:,} more, which --html and --json give", "dim")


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
        yield from (text("\nBytes", "bold"), indented(table))


def _signed(label: str, delta: Delta) -> Iterator[str]:
    for verb, items in (("gained", delta.added), ("lost", delta.removed)):
        if items:
            yield f"{label} {verb} {' '.join(items)}"


def _counted(path: str, delta: Delta) -> Iterator[str]:
    for verb, names in (("gained", delta.added), ("lost", delta.removed)):
        if names:
            yield f"{path.rpartition('/')[2]} {verb} {len(names):,}: {some_of(names)}"


def _deltas(file: FileChange) -> dict[str, Delta]:
    labelled = {
        "NEEDED": file.needed,
        "Search paths": file.search_paths,
        "Wrapper flags": file.wrapper_flags,
        "Exports": file.exports,
    }
    return {label: delta for label, delta in labelled.items() if delta}


def _grouped(findings: list[Finding]) -> dict[tuple[str, str, str], list[str]]:
    paths: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in findings:
        paths[each.severity, each.rule, each.message].append(each.path)
    return {key: list(dict.fromkeys(each)) for key, each in paths.items()}


def _finding_lines(findings: list[Finding]) -> list[str]:
    return [
        f"{severity} {rule} in {some_of(paths, 1)}: {message}"
        for (severity, rule, message), paths in _grouped(findings).items()
    ]
