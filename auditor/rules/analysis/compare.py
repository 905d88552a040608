"""Pair the files of two installs, and explain changes in their sizes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from auditor.core.finding_key import unversioned
from auditor.core.model.diff import SizeCause
from auditor.core.model.install import File, Identity

FilePair = tuple[File | None, File | None]
_MIN_SHARE = 0.1
_SYMBOL_TABLES = (".symtab", ".strtab")


def pair_files(old: Sequence[File], new: Sequence[File]) -> list[FilePair]:
    """Every file once, beside its counterpart or None."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    pairs: list[FilePair] = []
    left, right = {file.path: file for file in old}, {file.path: file for file in new}
    for likeness, may_be_several in _FROM_SURE_TO_LIKELY:
        candidates = _grouped(right, likeness)
        for key, olds in _grouped(left, likeness).items():
            news = candidates.get(key, [])
            if key and (may_be_several or len(olds) == len(news) == 1):
                for before, after in zip(olds, news, strict=False):
                    pairs.append((left.pop(before.path), right.pop(after.path)))
    return [*pairs, *((file, None) for file in left.values()), *((None, f) for f in right.values())]


def _grouped(
    files: dict[str, File], likeness: Callable[[File], Hashable]
) -> dict[Hashable, list[File]]:
    groups = defaultdict(list)
    # A wheel has libmpi.so, libmpi.so.12 and libmpi.so.12.4.3 as three copies.
    for file in sorted(files.values(), key=lambda file: (file.name.count("."), file.path)):
        groups[likeness(file)].append(file)
    return groups


def _with_directories(count: int) -> Callable[[File], Hashable]:
    return lambda file: tuple(unversioned(file.path).split("/")[-1 - count :])


def _as_libmpi(file: File) -> Hashable:
    """Debian calls it libmpich."""
    return file.kind if file.is_core_library and "_abi" not in file.name else None


_FROM_SURE_TO_LIKELY: list[tuple[Callable[[File], Hashable], bool]] = [
    (lambda file: file.path, False),
    (lambda file: (unversioned(file.path), file.soname), True),
    (lambda file: unversioned(file.path), True),
    (_with_directories(2), False),
    (_with_directories(1), False),
    (_with_directories(0), False),
    (_as_libmpi, False),
]


def size_deltas(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, int]:
    """The largest first, without those that stayed."""
    changes = Counter(new)
    changes.subtract(old)
    return {name: n for name, n in sorted(changes.items(), key=lambda row: -abs(row[1])) if n}


def bytes_by_arch(file: File) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for code in file.gpu:
        sizes[code.arch] += code.bytes
    return sizes


def have_comparable_components(old: File, new: File) -> bool:
    """A stripped file names only its exports, so its bytes would seem to have moved."""
    sources = [file.attribution.source if file.attribution else None for file in (old, new)]
    return sources.count("exports") != 1


def size_causes(old: File, new: File, was: Identity, now: Identity) -> list[SizeCause]:
    """Those that went the same way as the file, and matter. No byte is in two of them."""
    change = new.bytes - old.bytes
    found = _causes(old, new, _engine_change(old, new, was, now))
    large = [each for each in found if change and each.delta_bytes / change >= _MIN_SHARE]
    return sorted(large, key=lambda each: -abs(each.delta_bytes))


def _causes(old: File, new: File, engine_change: str | None) -> Iterator[SizeCause]:
    gpu_changes = list(_gpu_changes(old, new))
    is_comparable = have_comparable_components(old, new)
    gpu_is_apart = bool(gpu_changes) or not is_comparable
    if gpu_is_apart:
        reason = "; ".join(filter(None, [*gpu_changes, engine_change])) or None
        yield SizeCause(name="GPU code", delta_bytes=new.gpu_bytes - old.gpu_bytes, reason=reason)
    components = [Counter(file.components if is_comparable else {}) for file in (old, new)]
    if gpu_is_apart and is_comparable:
        components[0].subtract(old.gpu_components)
        components[1].subtract(new.gpu_components)
    for name, delta in size_deltas(*components).items():
        if not name.startswith("["):
            reason = engine_change if name == "yaksa" else None
            yield SizeCause(name=name, delta_bytes=delta, reason=reason)
    if not is_comparable or not _names_components(new):
        text = new.sections.get(".text", 0) - old.sections.get(".text", 0)
        yield SizeCause(name="CPU code", delta_bytes=text, reason=engine_change)
    yield SizeCause(name="Debug information", delta_bytes=new.debug_bytes - old.debug_bytes)
    before, after = (sum(f.sections.get(name, 0) for name in _SYMBOL_TABLES) for f in (old, new))
    if not before or not after:
        reason = "it is no longer stripped" if after else "it is now stripped"
        yield SizeCause(name="The symbol table", delta_bytes=after - before, reason=reason)


def _names_components(file: File) -> bool:
    named = sum(size for name, size in file.components.items() if not name.startswith("["))
    return named - sum(file.gpu_components.values()) > file.sections.get(".text", 0) * _MIN_SHARE


def _gpu_changes(old: File, new: File) -> Iterator[str]:
    before, after = bytes_by_arch(old), bytes_by_arch(new)
    for archs, what in ((after.keys() - before, "new"), (before.keys() - after, "gone")):
        if archs:
            yield f"{', '.join(sorted(archs))} {'is' if len(archs) == 1 else 'are'} {what}"
    if old.gpu and new.gpu and _is_compressed(old) != _is_compressed(new):
        yield f"it is {'now' if _is_compressed(new) else 'no longer'} compressed"


def _is_compressed(file: File) -> bool:
    return sum(code.unpacked_bytes for code in file.gpu) > file.gpu_bytes * 1.5


def _engine_change(old: File, new: File, was: Identity, now: Identity) -> str | None:
    before, after = _depth(old, was), _depth(new, now)
    if before and after and before != after:
        return f"yaksa's depth {'rose' if after > before else 'fell'} from {before} to {after}"
    engines = (was.datatype_engine, now.datatype_engine)
    if new.is_core_library and all(engines) and engines[0] != engines[1]:
        return f"the datatype engine went from {engines[0]} to {engines[1]}"
    return None


def _depth(file: File, identity: Identity) -> int | None:
    stated = identity.yaksa_depth if file.is_core_library else None
    return max((level.depth for level in file.yaksa_levels), default=0) or stated
