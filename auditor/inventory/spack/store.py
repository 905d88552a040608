"""The prefixes of a Spack store, and the MPIs among them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from auditor.inventory.spack.record import read_record, record_in
from auditor.spec.spack.node import Node, SpackError
from auditor.spec.spack.recipe import MPI_PROVIDERS

_DATABASE = ".spack-db"
_PADDING = "__spack_path_placeholder__"
# Spack's default is architecture/compiler/package, and from 1.0 architecture/package.
_USUAL_DEPTH, _GREATEST_DEPTH = 3, 8


def store_around(prefix: Path) -> Path | None:
    """A copy may lack the database that marks the top."""
    marked = (folder for folder in prefix.parents if os.path.isdir(folder / _DATABASE))
    return next(marked, None) or next(reversed(prefix.parents[:_USUAL_DEPTH]), None)


def prefixes_if_a_store(folder: Path) -> list[Path] | None:
    """`folder` may be a store, a part of one, or Spack's own root."""
    for store in map(_unpadded, (folder, folder / "opt/spack")):
        if os.path.isdir(store / _DATABASE):
            return prefixes_in(store)
    found = prefixes_in(folder, _USUAL_DEPTH)
    return found if len(found) > 1 else None


def prefixes_in(store: Path, depth: int = _GREATEST_DEPTH) -> list[Path]:
    return list(_prefixes(_unpadded(store), depth))


def spec_at(prefix: Path) -> Node | None:
    with suppress(SpackError):
        return read_record(record_in(prefix) or prefix)
    return None


def is_mpi(prefix: Path) -> bool:
    """By Spack's list of providers, or as a site's own package that holds an MPI library."""
    holds_one = any(prefix.glob("lib*/libmpi*.so*")) and os.path.isfile(prefix / "include/mpi.h")
    return holds_one or ((spec := spec_at(prefix)) is not None and spec.name in MPI_PROVIDERS)


def _prefixes(folder: Path, depth: int) -> Iterator[Path]:
    if record_in(folder):
        yield folder
    elif depth:
        for child in _folders_in(folder):
            yield from _prefixes(child, depth - 1)


def _folders_in(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), (None, list[str](), None))
    children = (folder / name for name in sorted(names) if not name.startswith("."))
    return [child for child in children if not os.path.islink(child)]


def _unpadded(store: Path) -> Path:
    """`padded_length` nests a store in folders of one name, the last of them cut short."""
    inner = (each for each in _folders_in(store) if _PADDING.startswith(each.name.rstrip("_")))
    return _unpadded(padding) if (padding := next(inner, None)) else store
