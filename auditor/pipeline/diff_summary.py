"""A diff in the few sentences that matter."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

from auditor.core.model.diff import Delta, Diff, FileChange
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.formats.flags import RUN_PATH

_LARGEST = 3
_NEGLIGIBLE_SHARE = 0.01


def summarize_diff(diff: Diff, binaries: Collection[str]) -> Iterator[str]:
    kept = [file for file in diff.files if file.old and file.new]
    resized = [file for file in kept if file.delta_bytes]
    for file in resized[:_LARGEST]:
        if abs(file.delta_bytes) > abs(resized[0].delta_bytes) * _NEGLIGIBLE_SHARE:
            yield " ".join([_resized(file), *map(str, file.causes)])
    yield from _come_or_gone([file for file in diff.files if not file.old], "new", binaries)
    yield from _come_or_gone([file for file in diff.files if not file.new], "gone", binaries)
    for link in diff.retargeted_links[:_LARGEST]:
        yield f"The link {link.name} now leads to {link.new}, not {link.old}."
    if rest := diff.retargeted_links[_LARGEST:]:
        yield f"Also retargeted: {abbreviated_list([link.name for link in rest])}."
    for told in (_soname, _architectures, _needed, _search_paths, _wrapper):
        yield from _alike(kept, told)
    if (glibc := diff.glibc) and glibc.old and glibc.new:
        yield f"The glibc floor went from {glibc.old} to {glibc.new}."
    for findings, what in ((diff.new_findings, "New"), (diff.fixed_findings, "Fixed")):
        if rules := Counter(each.rule for each in findings if each.severity != "note"):
            named = [
                rule if number == 1 else f"{rule} ({number:,})" for rule, number in rules.items()
            ]
            yield f"{what}: {', '.join(named)}."
    if not resized and len(kept) == len(diff.files) and kept:
        yield f"{plural(len(kept), 'file')} changed in content, and none in size."


def _name(file: FileChange) -> str:
    return file.path.rpartition("/")[2]


def _resized(file: FileChange) -> str:
    verb = "grew" if file.delta_bytes > 0 else "shrank"
    before, after = format_size(file.old_bytes), format_size(file.new_bytes)
    sizes = f"from {before} to {after}" if before != after else f"to {after}"
    return f"{_name(file)} {verb} by {plural(abs(file.delta_bytes), 'byte')}, {sizes}."


def _come_or_gone(files: list[FileChange], what: str, binaries: Collection[str]) -> Iterator[str]:
    code = [file for file in files if file.path in binaries]
    for file in code[:_LARGEST]:
        yield f"{_name(file)} is {what} ({format_size(abs(file.delta_bytes))})."
    if rest := [file for file in files if file not in code[:_LARGEST]]:
        size = format_size(sum(abs(file.delta_bytes) for file in rest))
        lead = f"Also {what}" if code else what.capitalize()
        yield f"{lead}: {abbreviated_list(list(map(_name, rest)))} ({size})."


def _alike(files: list[FileChange], told: Callable[[FileChange], Iterator[str]]) -> Iterator[str]:
    """One sentence for all the files of which the same is true."""
    names = defaultdict(list)
    for file in sorted(files, key=lambda file: file.path):
        for predicate in told(file):
            names[predicate].append(_name(file))
    yield from [f"{abbreviated_list(each)} {predicate}." for predicate, each in names.items()][
        :_LARGEST
    ]


def _soname(file: FileChange) -> Iterator[str]:
    for fact in file.facts:
        if fact.name in ("SONAME", "machine"):
            yield f"changed {fact.name} from {fact.old or 'none'} to {fact.new or 'none'}"


def _architectures(file: FileChange) -> Iterator[str]:
    yield from _gained_and_lost(file.gpu_archs, "GPU code for {}")


def _needed(file: FileChange) -> Iterator[str]:
    yield from _gained_and_lost(file.needed, "a dependency on {}")


def _search_paths(file: FileChange) -> Iterator[str]:
    yield from _gained_and_lost(file.search_paths, "{}")
    if file.search_paths.reordered:
        yield "changed the order of its search paths"


def _wrapper(file: FileChange) -> Iterator[str]:
    flags = file.wrapper_flags
    lost = [flag for flag in flags.removed if flag.startswith(RUN_PATH)]
    if lost and not any(flag.startswith(RUN_PATH) for flag in flags.added):
        yield f"lost the rpath {', '.join(lost)}"
        flags = Delta(added=flags.added, removed=[f for f in flags.removed if f not in lost])
    yield from _gained_and_lost(flags, "{}")


def _gained_and_lost(delta: Delta, what: str) -> Iterator[str]:
    verbs = (("gained", delta.added), ("lost", delta.removed))
    if told := [f"{verb} {what.format(abbreviated_list(items))}" for verb, items in verbs if items]:
        yield ", and ".join(told)
