"""Which file of one install is which of another, across versions and layouts."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from auditor.inventory.facts import File

Pair = tuple[File | None, File | None]
_VERSIONS = re.compile(
    r"(?<=\.so)(\.\d+)+(?=$|\.debug$)"
    r"|-[0-9a-f]{8}(?=[.-])"  # A wheel's mark on the libraries that it carries.
    r"|-[a-z2-7]{32}(?=/)"  # Spack's hash.
    r"|[-_]\d+(\.\d+)+((a|b|rc|\.post)\d+)?(?=[/.-]|$)"
)


def unversioned(path: str) -> str:
    return _VERSIONS.sub("", path)


def paired(old: Sequence[File], new: Sequence[File]) -> list[Pair]:
    """Every file once, beside its counterpart or None."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    pairs: list[Pair] = []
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


def _with_folders(count: int) -> Callable[[File], Hashable]:
    return lambda file: tuple(unversioned(file.path).split("/")[-1 - count :])


def _as_libmpi(file: File) -> Hashable:
    """Debian calls it libmpich."""
    return file.kind if file.is_core_library and "_abi" not in file.name else None


_FROM_SURE_TO_LIKELY: list[tuple[Callable[[File], Hashable], bool]] = [
    (lambda file: file.path, False),
    (lambda file: (unversioned(file.path), file.soname), True),
    (lambda file: unversioned(file.path), True),
    (_with_folders(2), False),
    (_with_folders(1), False),
    (_with_folders(0), False),
    (_as_libmpi, False),
]
