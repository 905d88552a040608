"""Find the prefixes in a Spack store, and read the spec that Spack saves in each."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from auditor.core.model.install import LIBRARY_FILE, File, SpackSpec
from auditor.core.model.spack import SpackError, SpecNode
from auditor.core.paths import is_inaccessible, real_path
from auditor.inventory.scan import unreadable_file
from auditor.inventory.tree import Tree
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.recipe import MPI_PROVIDERS

_VIEW_SPEC_FILE = ".spack/mpich/spec.json"
_DATABASE = ".spack-db"
_PADDING = "__spack_path_placeholder__"
# Spack's default layout is architecture/compiler/package, or architecture/package since 1.0.
_DEFAULT_DEPTH, _MAX_DEPTH = 3, 8
_PREFIX_NAME = re.compile(r"(.+?)-(\d|develop|main|master).*-[a-z2-7]{7,32}")


def find_spec_file(directory: Path) -> Path | None:
    """Return the saved spec's path, or None if the directory is not a Spack prefix."""
    return next(filter(os.path.isfile, (directory / name for name in concrete.RECORDS)), None)


def spec_file_name(tree: Tree) -> str | None:
    """Return the saved spec's name if the tree has exactly one prefix, as a cache tarball does."""
    names = sorted(name for name in tree.files if name.endswith(concrete.RECORDS))
    return names[0] if len({name.rpartition("/")[0] for name in names}) == 1 else None


def read_spack_spec(trees: Sequence[Tree]) -> tuple[SpackSpec | None, list[File]]:
    """Return the trees' spec, preferring MPICH's, and the spec files that could not be read."""
    specs, unread = [], []
    for tree in trees:
        if (name := spec_file_name(tree) or _VIEW_SPEC_FILE) in tree.files:
            try:
                specs.append(SpackSpec(path=name, node=read_spec_file(tree.files[name], name)))
            except SpackError as error:
                unread.append(unreadable_file(name, error))
    for spec in specs:
        if spec.path == _VIEW_SPEC_FILE and not spec.node.options.get("cuda"):
            # Drop ~cuda, because the view's other packages may use a GPU.
            spec.node.options.pop("cuda", None)
    return min(specs, key=lambda spec: spec.node.name != "mpich", default=None), unread


def read_spec_file(path: Path, name: str | None = None) -> SpecNode:
    """`name` is the file's original name, if it was unpacked under a different one."""
    try:
        return concrete.nodes_of(concrete.load(path, name))[0]
    except SpecError as error:
        raise SpackError(error.problems[0].message) from None
    except OSError as error:
        raise SpackError(f"cannot be read: {error.strerror}") from None


def is_store(directory: Path) -> bool:
    return os.path.isdir(directory / _DATABASE)


def enclosing_store(prefix: Path) -> Path | None:
    # A copied store may lack the database that marks its root, so assume the default layout.
    default_root = next(reversed(prefix.parents[:_DEFAULT_DEPTH]), None)
    return next(filter(is_store, prefix.parents), default_root)


def prefixes_if_store(directory: Path) -> list[Path] | None:
    """List the prefixes of a store, part of a store or Spack's root. Return None for others."""
    for store in filter(is_store, map(_skip_padding, (directory, directory / "opt/spack"))):
        return list_prefixes(store)
    prefixes = list(_walk_prefixes(directory, _DEFAULT_DEPTH, follow_links=False))
    has_several = sum(1 for prefix in prefixes if find_spec_file(prefix)) > 1
    return prefixes if has_several and not has_own_libraries(directory) else None


def list_prefixes(store: Path) -> list[Path]:
    """List a store's prefixes, and its inaccessible directories, which may hide more."""
    prefixes = _walk_prefixes(_skip_padding(store), _MAX_DEPTH, follow_links=True)
    return list(dict.fromkeys(map(real_path, prefixes)))


def has_own_libraries(directory: Path) -> bool:
    """Return whether the directory has libraries outside of any Spack prefix or view."""
    pending = [directory]
    while pending:
        current = pending.pop()
        _, _, files = next(os.walk(current), (None, None, list[str]()))
        if any(
            not os.path.islink(current / name) for name in filter(LIBRARY_FILE.fullmatch, files)
        ):
            return True
        children = filterfalse(os.path.islink, _subdirectories(current))
        pending += filterfalse(find_spec_file, children)
    return False


def installed_spec(prefix: Path) -> SpecNode | None:
    with suppress(SpackError):
        return read_spec_file(find_spec_file(prefix) or prefix)
    return None


def short_label(spec: SpecNode) -> str:
    """Name an install by its version and short hash, as `spack find --long` does."""
    return f"{spec.name}@{spec.version} /{(spec.hash or '')[:7]}"


def may_be_mpi(prefix: Path) -> bool:
    """Accept Spack's known MPI providers, and a site's own package that has libmpi and mpi.h."""
    if is_inaccessible(prefix):
        match = _PREFIX_NAME.fullmatch(prefix.name)
        return not match or match[1] in MPI_PROVIDERS
    has_mpi = any(prefix.glob("lib*/libmpi*.so*")) and os.path.isfile(prefix / "include/mpi.h")
    return has_mpi or ((spec := installed_spec(prefix)) is not None and spec.name in MPI_PROVIDERS)


def _walk_prefixes(directory: Path, depth: int, *, follow_links: bool) -> Iterator[Path]:
    if find_spec_file(directory) or (os.path.isdir(directory) and is_inaccessible(directory)):
        yield directory
        return
    for child in _subdirectories(directory) if depth else ():
        if not os.path.islink(child):
            yield from _walk_prefixes(child, depth - 1, follow_links=follow_links)
        elif follow_links:
            yield from _walk_prefixes(child, _DEFAULT_DEPTH, follow_links=False)


def _subdirectories(directory: Path) -> list[Path]:
    _, names, _ = next(os.walk(directory), (None, list[str](), None))
    return [directory / name for name in sorted(names) if not name.startswith(".")]


def _skip_padding(store: Path) -> Path:
    """Descend through the placeholders that `padded_length` adds; the last name is truncated."""
    while True:
        inner = (d for d in _subdirectories(store) if _PADDING.startswith(d.name.rstrip("_")))
        if not (padding := next(inner, None)) or os.path.islink(padding):
            return store
        store = padding
