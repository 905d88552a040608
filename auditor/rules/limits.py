"""How large a file may be."""

from fnmatch import fnmatchcase

from auditor.inventory.facts import File
from auditor.spec.variant import Policy, Variant

MPI_LIBRARY_LIMIT = 200_000_000


def policy_of(variant: Variant | None) -> Policy:
    return variant.policy if variant else Policy()


def is_named_by(pattern: str, file: File) -> bool:
    """`libmpi.so` also names `libmpi.so.12.2.2`, so that a budget outlives a version bump."""
    patterns = (pattern, f"{pattern}.[0-9]*")
    return any(fnmatchcase(name, each) for name in (file.path, file.name) for each in patterns)


def own_limit(file: File, policy: Policy) -> int | None:
    named = (policy.max_size_of or {}).items()
    return min((size for pattern, size in named if is_named_by(pattern, file)), default=None)


def file_limit(file: File, variant: Variant | None) -> int | None:
    policy = policy_of(variant)
    usual = MPI_LIBRARY_LIMIT if file.is_mpi_library else None
    return own_limit(file, policy) or policy.max_file_size or usual
