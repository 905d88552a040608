"""Find each file's size limit, and the bytes that are not needed at run time."""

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
    """`libmpi.so` also matches `libmpi.so.12.2.2`, so that a budget survives a version bump."""
    pattern = pattern.removeprefix("./")
    names, patterns = (path, path.rpartition("/")[2]), (pattern, f"{pattern}.[0-9]*")
    return any(fnmatchcase(name, glob) for name in names for glob in patterns)


class SizeLimits:
    def __init__(self, install: Install, variant: Variant | None) -> None:
        self._policy = policy_of(variant)
        self._limits_by_path: dict[str, list[int]] = defaultdict(list)
        self.idle_patterns = []
        links = install.link_targets() if self._policy.max_size_of else {}
        files = {file.path for file in install.files}
        for pattern, size in (self._policy.max_size_of or {}).items():
            matches = {links.get(p, p) for p in (*files, *links) if is_named_by(pattern, p)}
            for path in matches & files:
                self._limits_by_path[path].append(size)
            if not matches & files:
                self.idle_patterns.append(pattern)

    def key_for(self, file: File) -> str:
        return "max_size_of" if file.path in self._limits_by_path else "max_file_size"

    def limit_for(self, file: File) -> int | None:
        default = self._policy.max_file_size or (MPI_LIBRARY_LIMIT if file.is_mpi_library else None)
        return min(self._limits_by_path.get(file.path, ()), default=default)


def duplicate_files(install: Install) -> list[tuple[File, File]]:
    """Pair each duplicate with its original, which is the copy with the longest name."""
    originals: dict[str, File] = {}
    files = [f for f in install.files if f.sha256 and f.bytes and not f.hard_link_to]
    for file in sorted(files, key=lambda file: -len(file.name)):
        originals.setdefault(str(file.sha256), file)
    return [(file, first) for file in files if (first := originals[str(file.sha256)]) is not file]


def static_twins(install: Install) -> list[File]:
    """Return the static archives that have a shared library, or a link, of the same name."""
    names = [file.name for file in install.files if file.kind == "shared-library"]
    names += [link.path.rpartition("/")[2] for link in install.links]
    stems = {match[1] for name in names if (match := re.fullmatch(r"(.+)\.so(\.\d+)*", name))}
    archives = [file for file in install.files if file.kind == "archive" and not file.hard_link_to]
    return [file for file in archives if file.name.removesuffix(".a") in stems]


def with_debug_info(install: Install) -> list[File]:
    """Leave out duplicates and redundant archives, which already count as waste in full."""
    counted = {file.path for file, _ in duplicate_files(install)}
    counted |= {file.path for file in static_twins(install)}
    files = [file for file in install.files if not file.hard_link_to and file.path not in counted]
    return [file for file in files if file.debug_bytes]


def measure_waste(install: Install) -> Waste:
    repeated = {file.path: file.bytes for file, _ in duplicate_files(install)}
    sizes = {
        "duplicates": sum(repeated.values()),
        "static_archives": sum(f.bytes for f in static_twins(install) if f.path not in repeated),
        "debug_info": sum(file.debug_bytes for file in with_debug_info(install)),
    }
    return Waste(**sizes, total=sum(sizes.values()))
