"""Summarize a diff in a few sentences."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

from auditor.core.model.diff import Delta, Diff, FileChange
from auditor.core.model.findings import Finding, sort_by_severity
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.formats.flags import RUN_PATH

_MAX_LISTED = 3
_NEGLIGIBLE_SHARE = 0.01


def summarize_diff(diff: Diff, binaries: Collection[str]) -> Iterator[str]:
    """Put new findings first, the most severe at the top, and then files by size."""
    modified = [file for file in diff.files if file.old and file.new]
    resized = [file for file in modified if file.delta_bytes]
    yield from _list_rules(diff.new_findings, "New")
    by_size = [
        (abs(file.delta_bytes), " ".join([_describe_size_change(file), *map(str, file.causes)]))
        for file in resized[:_MAX_LISTED]
        if abs(file.delta_bytes) > abs(resized[0].delta_bytes) * _NEGLIGIBLE_SHARE
    ]
    by_size += _list_files([file for file in diff.files if not file.old], "new", binaries)
    by_size += _list_files([file for file in diff.files if not file.new], "gone", binaries)
    yield from (sentence for _, sentence in sorted(by_size, key=lambda pair: -pair[0]))
    for link in diff.retargeted_links[:_MAX_LISTED]:
        yield f"The link {link.name} now points to {link.new}, not {link.old}."
    if rest := diff.retargeted_links[_MAX_LISTED:]:
        yield f"Also retargeted: {abbreviated_list([link.name for link in rest])}."
    yield from _group_files(modified, _slimming)
    yield from _group_files(modified, _soname_changes)
    yield from _group_files(modified, lambda f: _describe_delta(f.gpu_archs, "GPU code for "))
    yield from _group_files(modified, lambda f: _describe_delta(f.needed, "a dependency on "))
    yield from _group_files(modified, _search_path_changes)
    yield from _group_files(modified, _wrapper_changes)
    if (glibc := diff.glibc) and glibc.old and glibc.new:
        yield f"The glibc floor went from {glibc.old} to {glibc.new}."
    yield from _list_rules(diff.fixed_findings, "Fixed")
    if modified and not resized and len(modified) == len(diff.files):
        yield f"{plural(len(modified), 'file')} changed in content, but not in size."


def _name(file: FileChange) -> str:
    return file.path.rpartition("/")[2]


def _describe_size_change(file: FileChange) -> str:
    verb = "grew" if file.delta_bytes > 0 else "shrank"
    before, after = format_size(file.old_bytes), format_size(file.new_bytes)
    sizes = f"from {before} to {after}" if before != after else f"to {after}"
    return f"{_name(file)} {verb} by {plural(abs(file.delta_bytes), 'byte')}, {sizes}."


def _list_rules(findings: list[Finding], heading: str) -> Iterator[str]:
    if counts := Counter(f.rule for f in sort_by_severity(findings) if f.severity != "note"):
        labels = [rule if n == 1 else f"{rule} ({n:,})" for rule, n in counts.items()]
        yield f"{heading}: {', '.join(labels)}."


def _list_files(
    files: list[FileChange], state: str, binaries: Collection[str]
) -> Iterator[tuple[int, str]]:
    """Yield each sentence with the size that it is about."""
    largest = [file for file in files if file.path in binaries][:_MAX_LISTED]
    for file in largest:
        size = abs(file.delta_bytes)
        yield size, f"{_name(file)} is {state} ({format_size(size)})."
    if rest := [file for file in files if file not in largest]:
        size = sum(abs(file.delta_bytes) for file in rest)
        names = abbreviated_list(list(map(_name, rest)))
        heading = f"Other files that are {state}" if largest else state.capitalize()
        yield size, f"{heading}: {names} ({format_size(size)})."


def _group_files(
    files: list[FileChange], describe: Callable[[FileChange], Iterator[str]]
) -> list[str]:
    """Return one sentence per change, naming all the files that changed in that way."""
    by_change = defaultdict(list)
    for file in sorted(files, key=lambda file: file.path):
        for change in describe(file):
            by_change[change].append(_name(file))
    sentences = [f"{abbreviated_list(names)} {change}." for change, names in by_change.items()]
    return sentences[:_MAX_LISTED]


def _slimming(file: FileChange) -> Iterator[str]:
    if file.is_slimmed_from_old:
        yield "came from slimming the old version"
    elif file.slimmed:
        yield f"came from slimming another file, with sha256 {file.slimmed.from_sha256[:12]}"


def _soname_changes(file: FileChange) -> Iterator[str]:
    for fact in file.facts:
        if fact.name in ("SONAME", "machine"):
            yield f"changed {fact.name} from {fact.old or 'none'} to {fact.new or 'none'}"


def _search_path_changes(file: FileChange) -> Iterator[str]:
    yield from _describe_delta(file.search_paths)
    if file.search_paths.reordered:
        yield "changed the order of its search paths"


def _wrapper_changes(file: FileChange) -> Iterator[str]:
    flags = file.wrapper_flags
    lost = [flag for flag in flags.removed if flag.startswith(RUN_PATH)]
    if lost and not any(flag.startswith(RUN_PATH) for flag in flags.added):
        yield f"lost the rpath {', '.join(lost)}"
        flags = Delta(added=flags.added, removed=[f for f in flags.removed if f not in lost])
    yield from _describe_delta(flags)


def _describe_delta(delta: Delta, label: str = "") -> Iterator[str]:
    changes = (("gained", delta.added), ("lost", delta.removed))
    if phrases := [f"{verb} {label}{abbreviated_list(items)}" for verb, items in changes if items]:
        yield ", and ".join(phrases)
