"""Pair the files of two installs, and explain changes in their sizes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from auditor.core.finding_key import unversioned
from auditor.core.model.diff import SizeCause
from auditor.core.model.install import File, Identity

FilePair = tuple[File | None, File | None]
_FileKey = Callable[[File], Hashable]
_MIN_SHARE = 0.1
_SYMBOL_TABLES = (".symtab", ".strtab")


def pair_files(old: Sequence[File], new: Sequence[File]) -> list[FilePair]:
    """Pair each old file with its new counterpart. A file that has none is paired with None."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    pairs: list[FilePair] = []
    left, right = {file.path: file for file in old}, {file.path: file for file in new}
    for key_of, allows_several in _PAIRING_KEYS:
        new_groups = _group_by(key_of, right.values())
        for key, old_group in _group_by(key_of, left.values()).items():
            new_group = new_groups.get(key, [])
            if key and (allows_several or len(old_group) == len(new_group) == 1):
                for before, after in zip(old_group, new_group, strict=False):
                    pairs.append((left.pop(before.path), right.pop(after.path)))
    return [*pairs, *((file, None) for file in left.values()), *((None, f) for f in right.values())]


def _group_by(key_of: _FileKey, files: Iterable[File]) -> dict[Hashable, list[File]]:
    groups = defaultdict(list)
    # A wheel has libmpi.so, libmpi.so.12 and libmpi.so.12.4.3 as three copies.
    for file in sorted(files, key=lambda file: (file.name.count("."), file.path)):
        groups[key_of(file)].append(file)
    return groups


def _path_tail_key(directories: int) -> _FileKey:
    return lambda file: tuple(unversioned(file.path).split("/")[-1 - directories :])


def _libmpi_key(file: File) -> Hashable:
    """Pair the main MPI libraries whatever their names, since Debian calls libmpi libmpich."""
    return file.kind if file.is_core_library and "_abi" not in file.name else None


# From most to least certain. The flag says whether several files may share a key.
_PAIRING_KEYS: list[tuple[_FileKey, bool]] = [
    (lambda file: file.path, False),
    (lambda file: (unversioned(file.path), file.soname), True),
    (lambda file: unversioned(file.path), True),
    (_path_tail_key(2), False),
    (_path_tail_key(1), False),
    (_path_tail_key(0), False),
    (_libmpi_key, False),
]


def size_deltas(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, int]:
    """Return the changes that are not zero, largest first."""
    changes = Counter(new)
    changes.subtract(old)
    return {name: n for name, n in sorted(changes.items(), key=lambda row: -abs(row[1])) if n}


def bytes_by_arch(file: File) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for code in file.gpu:
        sizes[code.arch] += code.bytes
    return sizes


def have_comparable_components(old: File, new: File) -> bool:
    """Return False if only one file is stripped, since its bytes would seem to have moved."""
    sources = [file.attribution.source if file.attribution else None for file in (old, new)]
    return sources.count("exports") != 1


def size_causes(old: File, new: File, old_mpi: Identity, new_mpi: Identity) -> list[SizeCause]:
    """Return the parts that grew or shrank notably with the file. No byte is counted twice."""
    change = new.bytes - old.bytes
    causes = _all_causes(old, new, _engine_change(old, new, old_mpi, new_mpi))
    large = [cause for cause in causes if change and cause.delta_bytes / change >= _MIN_SHARE]
    return sorted(large, key=lambda cause: -abs(cause.delta_bytes))


def _all_causes(old: File, new: File, engine_change: str | None) -> Iterator[SizeCause]:
    gpu_changes = list(_gpu_changes(old, new))
    is_comparable = have_comparable_components(old, new)
    lists_gpu_code = bool(gpu_changes) or not is_comparable
    if lists_gpu_code:
        reason = "; ".join(filter(None, [*gpu_changes, engine_change])) or None
        yield SizeCause(name="GPU code", delta_bytes=new.gpu_bytes - old.gpu_bytes, reason=reason)
    components = [Counter(file.components if is_comparable else {}) for file in (old, new)]
    if lists_gpu_code and is_comparable:
        components[0].subtract(old.gpu_components)
        components[1].subtract(new.gpu_components)
    for name, delta in size_deltas(*components).items():
        if not name.startswith("["):
            reason = engine_change if name == "yaksa" else None
            yield SizeCause(name=name, delta_bytes=delta, reason=reason)
    if not is_comparable or not _has_attributed_cpu_code(new):
        text = new.sections.get(".text", 0) - old.sections.get(".text", 0)
        yield SizeCause(name="CPU code", delta_bytes=text, reason=engine_change)
    yield SizeCause(name="Debug information", delta_bytes=new.debug_bytes - old.debug_bytes)
    before, after = (sum(f.sections.get(name, 0) for name in _SYMBOL_TABLES) for f in (old, new))
    if not before or not after:
        reason = "it is no longer stripped" if after else "it is now stripped"
        yield SizeCause(name="The symbol table", delta_bytes=after - before, reason=reason)


def _has_attributed_cpu_code(file: File) -> bool:
    named = sum(size for name, size in file.components.items() if not name.startswith("["))
    return named - sum(file.gpu_components.values()) > file.sections.get(".text", 0) * _MIN_SHARE


def _gpu_changes(old: File, new: File) -> Iterator[str]:
    before, after = bytes_by_arch(old), bytes_by_arch(new)
    for archs, state in ((after.keys() - before, "new"), (before.keys() - after, "gone")):
        if archs:
            yield f"{', '.join(sorted(archs))} {'is' if len(archs) == 1 else 'are'} {state}"
    if old.gpu and new.gpu and _is_compressed(old) != _is_compressed(new):
        yield f"it is {'now' if _is_compressed(new) else 'no longer'} compressed"


def _is_compressed(file: File) -> bool:
    return sum(code.unpacked_bytes for code in file.gpu) > file.gpu_bytes * 1.5


def _engine_change(old: File, new: File, old_mpi: Identity, new_mpi: Identity) -> str | None:
    before, after = _yaksa_depth(old, old_mpi), _yaksa_depth(new, new_mpi)
    if before and after and before != after:
        return f"yaksa's depth {'rose' if after > before else 'fell'} from {before} to {after}"
    engines = (old_mpi.datatype_engine, new_mpi.datatype_engine)
    if new.is_core_library and all(engines) and engines[0] != engines[1]:
        return f"the datatype engine changed from {engines[0]} to {engines[1]}"
    return None


def _yaksa_depth(file: File, identity: Identity) -> int | None:
    recorded = identity.yaksa_depth if file.is_core_library else None
    return max((level.depth for level in file.yaksa_levels), default=0) or recorded
