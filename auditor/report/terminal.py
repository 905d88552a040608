"""Summarise an audit on one terminal screen."""

from collections.abc import Collection, Iterator
from itertools import chain

from rich.console import Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from auditor.core.model.audit import Audit
from auditor.core.model.gpu import GpuSupport
from auditor.core.units import abbreviated_list, format_duration, format_size, plural
from auditor.report import gpu_advice, summary, widgets
from auditor.report.findings import group_by, omitted_line
from auditor.report.parts import Part, parts
from auditor.report.requirements import requirement_lines
from auditor.report.widgets import heading, headline, indented, text, verdict_badge

_BAR_WIDTH = 24
_MAX_PARTS, _MAX_PARTS_WITH_FINDINGS, _MAX_KERNEL_FAMILIES = 6, 4, 12
_MAX_DETAILED_INSTALLS, _MAX_INSTALL_ROWS, _MAX_REQUIRED_LIBRARIES = 5, 40, 8
_MAX_SKIPPED = 10
_GPU_OUTCOMES = {"yes": "Runs on", "compiled-at-start": "Compiles PTX for", "no": "Fails on"}


def render_terminal(audit: Audit) -> RenderableType:
    if audit.installs:
        # The table comes last, so that it does not scroll out of sight.
        return Group(*_install_details(audit), *_install_table(audit))
    sections = [widgets.findings_and_fixes(audit, "is"), _gpu_advice_section(audit)]
    return Group(
        *_header(audit),
        *chain.from_iterable(reversed(sections) if summary.advice_comes_first(audit) else sections),
        *_bytes_section(audit),
        *_kernels_section(audit),
        *_footer(audit),
    )


def render_findings(audit: Audit, rules: Collection[str] = ()) -> RenderableType:
    """List every finding in full, or those of some rules. The verdict is the whole audit's."""
    findings = [finding for finding in audit.findings if not rules or finding.rule in rules]
    outcomes = summary.check_outcomes(audit)
    checks = [c for c in audit.checks if c.rule in rules or (not rules and c.is_unknown)]
    return Group(
        headline(audit, summary.title(audit)),
        *(text(line, "yellow") for line in summary.unchecked(audit)),
        *widgets.list_every_finding(findings),
        heading(f"Checks: {summary.count_checks(audit)}", ""),
        *(
            text(f"  {c.rule}: {outcomes[c.rule]}" + (f" ({c.reason})" if c.reason else ""))
            for c in checks
        ),
        *(() if rules else map(text, requirement_lines(audit))),
    )


def _header(audit: Audit) -> Iterator[RenderableType]:
    yield headline(audit, summary.install_label(audit))
    profile = f"; {audit.profile} profile" if audit.profile else ""
    yield text(summary.identity_line(audit) + profile)
    if external_links := summary.external_links_line(audit):
        yield text(external_links, "yellow")
    yield from map(text, summary.slimmed_lines(audit))


def _gpu_advice_section(audit: Audit) -> Iterator[RenderableType]:
    if not audit.gpu_advice:
        return
    advice, *others = audit.gpu_advice
    archs = gpu_advice.architectures_line(advice)
    if audit.remedies and audit.remedies.path == advice.path and summary.remedies_come_first(audit):
        # The plan for a rebuild follows, and explains the size.
        yield Text.assemble(heading(f"GPU code in {advice.path}: "), text(archs))
    else:
        size = text(f"{advice.path} is {format_size(advice.bytes)}.", "bold")
        yield Text.assemble("\n", size, " ", text(gpu_advice.cause(advice)))
        yield indented(text(archs))
    for way in advice.ways:
        yield Text.assemble(
            text(f"{way.title}: ", "bold green"), f"leaves about {format_size(way.bytes)}"
        )
        yield indented(text(way.command))
    if others:
        names = [f"{other.path} ({format_size(other.bytes)})" for other in others]
        yield text(f"Also mostly GPU code: {abbreviated_list(names)}")


def _bytes_section(audit: Audit) -> Iterator[RenderableType]:
    file = summary.main_file(audit)
    if not file.sections or not file.bytes:
        return
    yield heading(f"{file.path}: {format_size(file.bytes)}")
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    max_rows = _MAX_PARTS_WITH_FINDINGS if audit.findings else _MAX_PARTS
    for part in _merge_parts(parts(file), max_rows):
        bar = "█" * round(_BAR_WIDTH * part.bytes / file.bytes)
        colour = "green" if part.category == "gpu" else "blue"
        table.add_row(text(f"  {part.label}"), format_size(part.bytes), Text(bar, colour))
    yield table
    if file.gpu:
        archs = summary.main_archs([file])
        helper_archs = dict.fromkeys(code.arch for code in file.gpu if code.arch not in archs)
        kinds = {"GPU code": ", ".join(archs), "helper kernels": ", ".join(helper_archs)}
        phrases = (f"{kind} for {names}" for kind, names in kinds.items() if names)
        yield indented(text("; ".join(phrases)))
    if support := audit.gpu_support:
        prefix = "" if support.path == file.path else f"{support.path}: "
        yield indented(text(prefix + " ".join(_describe_gpu_support(support))))
    if components := summary.component_line(file):
        yield indented(text(f"Largest components: {components}"))
        if caveat := summary.attribution_caveat(file):
            yield indented(text(caveat, "dim"))
    if waste := summary.waste_line(audit):
        yield text(waste)


def _merge_parts(rows: list[Part], max_rows: int) -> list[Part]:
    """Fit the parts into `max_rows` by merging the GPU architectures, then the smallest parts."""
    gpu = [part for part in rows if part.category == "gpu"]
    if len(gpu) > max_rows - 3:
        others = [part for part in rows if part.category != "gpu"]
        all_gpu = Part("GPU code", "gpu", sum(part.bytes for part in gpu))
        rows = sorted([all_gpu, *others], key=lambda part: -part.bytes)
    if len(rows) <= max_rows:
        return rows
    kept = [part for part in rows if part.category != "other"][: max_rows - 1]
    return [*kept, Part("Other", "other", sum(part.bytes for part in rows if part not in kept))]


def _describe_gpu_support(support: GpuSupport) -> Iterator[str]:
    for outcome, label in _GPU_OUTCOMES.items():
        matches = (gpu for gpu in support.gpus if gpu.runs == outcome)
        phrases = []
        for share, gpus in group_by(matches, lambda gpu: gpu.share).items():
            names = (f"{g.name} (only {g.only_with})" if g.only_with else g.name for g in gpus)
            phrases.append(", ".join(names) + (f" (code in {share})" if share else ""))
        if phrases:
            yield f"{label} {'; '.join(phrases)}."


def _kernels_section(audit: Audit) -> Iterator[RenderableType]:
    files = [file for file in audit.files if file.kernels]
    if not files:
        return
    file = max(files, key=lambda file: (file.is_linked, file.gpu_bytes))
    yield heading(f"Kernel families in {file.path}")
    table = Table(box=None, padding=(0, 0, 0, 2))
    table.add_column("Family", overflow="fold")
    for label in ("Kernels", "Stored", "Unpacked"):
        table.add_column(label, justify="right", no_wrap=True)
    for family in (file.kernels or [])[:_MAX_KERNEL_FAMILIES]:
        sizes = map(format_size, (family.bytes, family.unpacked_bytes))
        table.add_row(text(family.name), f"{family.kernels:,}", *sizes)
    yield table


def _footer(audit: Audit) -> Iterator[RenderableType]:
    lines = requirement_lines(audit, _MAX_REQUIRED_LIBRARIES)
    yield text(" ".join(f"{line}." for line in lines))
    yield text(f"Checks: {summary.count_checks(audit)}")
    unknown = (check for check in audit.checks if check.status == "unknown")
    for reason, checks in group_by(unknown, lambda check: check.reason).items():
        yield indented(text(f"unknown: {', '.join(check.rule for check in checks)} ({reason})"))
    for status, probes in group_by(audit.probes, lambda probe: probe.status).items():
        names = ", ".join(probe.name for probe in probes)
        yield text(f"Probes {status.replace('-', ' ')}: {names}")
    if build := audit.provenance:
        when = f" on {build.started:%Y-%m-%d}, and taken from the cache" if build.cached else ""
        duration = format_duration(build.seconds)
        yield text(f"Built in {duration} with {build.engine} and {plural(build.jobs, 'job')}{when}")


def _install_details(store: Audit) -> Iterator[RenderableType]:
    faulty = [
        install
        for install in summary.worst_installs(store)
        if install.verdict != "pass" or any(f.severity != "note" for f in install.findings)
    ]
    for install in faulty[:_MAX_DETAILED_INSTALLS]:
        yield from (render_terminal(install), Rule(style="dim"))
    if omitted := faulty[_MAX_DETAILED_INSTALLS:]:
        yield text(omitted_line(len(omitted), "faulty install"), "dim")
    if findings := summary.waiver_findings(store):
        yield from (*widgets.list_findings(findings), Rule(style="dim"))


def _install_table(store: Audit) -> Iterator[RenderableType]:
    yield headline(store, summary.title(store))
    table = Table("", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    table.add_column("Install", overflow="fold")
    for column in ("Size", "Reclaimable"):
        table.add_column(column, justify="right", no_wrap=True)
    has_gpus = any(install.gpu_support for install in store.installs)
    for column in ("GPUs", "Findings") if has_gpus else ("Findings",):
        table.add_column(column)
    for install in summary.worst_installs(store)[:_MAX_INSTALL_ROWS]:
        size = format_size(summary.total_bytes(install))
        counts = summary.count_findings(install, with_unknown=True)
        gpus = [summary.gpus_served(install)] if has_gpus else []
        cells = (summary.install_label(install), size, summary.reclaimable(install), *gpus, counts)
        table.add_row(verdict_badge(install.verdict), *map(text, cells))
    yield table
    if omitted := store.installs[_MAX_INSTALL_ROWS:]:
        yield text(omitted_line(len(omitted), "install"), "dim")
    skipped = sorted(store.unaudited, key=lambda install: not install.is_a_gap)
    for missing in skipped[:_MAX_SKIPPED]:
        style = "yellow" if missing.is_a_gap else "dim"
        yield text(f"Not audited: {missing.spec} {missing.reason}", style)
    if skipped[_MAX_SKIPPED:]:
        yield text(omitted_line(len(skipped) - _MAX_SKIPPED, "skipped install"), "dim")
