"""Size limits, and the bytes that nothing needs at run time."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

from auditor.core.model.audit import Waste
from auditor.core.model.install import File, Install
from auditor.spec.policy import Policy
from auditor.spec.variant import Variant

MPI_LIBRARY_LIMIT = 200_000_000


def policy_of(variant: Variant | None) -> Policy:
    return variant.policy if variant else Policy()


def is_named_by(pattern: str, path: str) -> bool:
    """`libmpi.so` also names `libmpi.so.12.2.2`, so that a budget outlives a version bump."""
    pattern = pattern.removeprefix("./")
    names, patterns = (path, path.rpartition("/")[2]), (pattern, f"{pattern}.[0-9]*")
    return any(fnmatchcase(name, each) for name in names for each in patterns)


class SizeLimits:
    def __init__(self, install: Install, variant: Variant | None) -> None:
        self._policy = policy_of(variant)
        self._own: dict[str, list[int]] = defaultdict(list)
        self.idle_patterns = []
        links = install.link_targets() if self._policy.max_size_of else {}
        files = {file.path for file in install.files}
        for pattern, size in (self._policy.max_size_of or {}).items():
            named = {links.get(p, p) for p in (*files, *links) if is_named_by(pattern, p)}
            for path in named & files:
                self._own[path].append(size)
            if not named & files:
                self.idle_patterns.append(pattern)

    def key_for(self, file: File) -> str:
        return "max_size_of" if file.path in self._own else "max_file_size"

    def of(self, file: File) -> int | None:
        usual = self._policy.max_file_size or (MPI_LIBRARY_LIMIT if file.is_mpi_library else None)
        return min(self._own.get(file.path, ()), default=usual)


def duplicate_files(install: Install) -> list[tuple[File, File]]:
    """Each file that repeats another, and that other. The longest name counts as the original."""
    originals: dict[str, File] = {}
    own = [file for file in install.files if file.sha256 and file.bytes and not file.hard_link_to]
    for file in sorted(own, key=lambda file: -len(file.name)):
        originals.setdefault(str(file.sha256), file)
    return [(file, first) for file in own if (first := originals[str(file.sha256)]) is not file]


def static_twins(install: Install) -> list[File]:
    """Archives with a shared library of the same name, here or behind a link."""
    names = [file.name for file in install.files if file.kind == "shared-library"]
    names += [link.path.rpartition("/")[2] for link in install.links]
    stems = {match[1] for name in names if (match := re.fullmatch(r"(.+)\.so(\.\d+)*", name))}
    archives = [file for file in install.files if file.kind == "archive" and not file.hard_link_to]
    return [file for file in archives if file.name.removesuffix(".a") in stems]


def with_debug_info(install: Install) -> list[File]:
    """But for the copies and twins, whose every byte is already counted."""
    counted = {file.path for file, _ in duplicate_files(install)}
    counted |= {file.path for file in static_twins(install)}
    own = [file for file in install.files if not file.hard_link_to and file.path not in counted]
    return [file for file in own if file.debug_bytes]


def measure_waste(install: Install) -> Waste:
    repeated = {file.path: file.bytes for file, _ in duplicate_files(install)}
    sizes = {
        "duplicates": sum(repeated.values()),
        "static_archives": sum(f.bytes for f in static_twins(install) if f.path not in repeated),
        "debug_info": sum(file.debug_bytes for file in with_debug_info(install)),
    }
    return Waste(**sizes, total=sum(sizes.values()))
