"""How large a file may be."""

from collections import defaultdict
from fnmatch import fnmatchcase

from auditor.inventory.facts import File, Install
from auditor.spec.variant import Policy, Variant

MPI_LIBRARY_LIMIT = 200_000_000


def policy_of(variant: Variant | None) -> Policy:
    return variant.policy if variant else Policy()


def is_named_by(pattern: str, path: str) -> bool:
    """`libmpi.so` also names `libmpi.so.12.2.2`, so that a budget outlives a version bump."""
    pattern = pattern.removeprefix("./")
    names, patterns = (path, path.rpartition("/")[2]), (pattern, f"{pattern}.[0-9]*")
    return any(fnmatchcase(name, each) for name in names for each in patterns)


class Limits:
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
