"""The prefixes of a Spack store, and the spec that Spack saves in each."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from auditor.core.model.install import File, SpackSpec
from auditor.core.model.spack import SpackError, SpecNode
from auditor.core.paths import real_path
from auditor.inventory.scan import unreadable
from auditor.inventory.tree import Tree
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.recipe import MPI_PROVIDERS

_IN_A_VIEW = ".spack/mpich/spec.json"
_DATABASE = ".spack-db"
_PADDING = "__spack_path_placeholder__"
# Spack's default is architecture/compiler/package, and from 1.0 architecture/package.
_USUAL_DEPTH, _GREATEST_DEPTH = 3, 8
_PREFIX_NAME = re.compile(r"(.+?)-(\d|develop|main|master).*-[a-z2-7]{7,32}")
_LIBRARY = re.compile(r".+\.(so(\.\d+)*|a)")


def record_in(directory: Path) -> Path | None:
    """None unless the directory is a prefix."""
    return next(
        (directory / name for name in concrete.RECORDS if os.path.isfile(directory / name)), None
    )


def record_name(tree: Tree) -> str | None:
    """None unless the tree holds one prefix, as a build cache's tarball does too."""
    names = sorted(name for name in tree.files if name.endswith(concrete.RECORDS))
    return names[0] if len({name.rpartition("/")[0] for name in names}) == 1 else None


def asked_spec(trees: Sequence[Tree]) -> tuple[SpackSpec | None, list[File]]:
    """MPICH's, if that is among them, and the records that could not be read."""
    specs, unread = [], []
    for tree in trees:
        if name := record_name(tree) or (_IN_A_VIEW if _IN_A_VIEW in tree.files else None):
            try:
                specs.append(SpackSpec(path=name, node=read_record(tree.files[name], name)))
            except SpackError as error:
                unread.append(unreadable(name, error))
    for spec in specs:
        if spec.path == _IN_A_VIEW and not spec.node.options.get("cuda"):
            # The view's other packages may well use a GPU.
            spec.node.options.pop("cuda", None)
    return min(specs, key=lambda spec: spec.node.name != "mpich", default=None), unread


def read_record(path: Path, name: str | None = None) -> SpecNode:
    """`name` is for a file that was unpacked under another."""
    try:
        return concrete.nodes_of(concrete.load(path, name))[0]
    except SpecError as error:
        raise SpackError(error.problems[0].message) from None
    except OSError as error:
        raise SpackError(f"cannot be read: {error.strerror}") from None


def is_store(directory: Path) -> bool:
    return os.path.isdir(directory / _DATABASE)


def is_locked(directory: Path) -> bool:
    return not os.access(directory, os.R_OK | os.X_OK)


def store_around(prefix: Path) -> Path | None:
    """A copy may lack the database that marks the top."""
    return next(filter(is_store, prefix.parents), None) or next(
        reversed(prefix.parents[:_USUAL_DEPTH]), None
    )


def prefixes_if_a_store(directory: Path) -> list[Path] | None:
    """`directory` may be a store, a part of one, or Spack's own root."""
    for store in filter(is_store, map(_unpadded, (directory, directory / "opt/spack"))):
        return prefixes_in(store)
    found = list(_prefixes(directory, _USUAL_DEPTH, follow_links=False))
    is_several = sum(map(bool, map(record_in, found))) > 1
    return found if is_several and not has_own_libraries(directory) else None


def prefixes_in(store: Path) -> list[Path]:
    """With the directories that may not be entered, since they may hide some."""
    found = _prefixes(_unpadded(store), _GREATEST_DEPTH, follow_links=True)
    return list(dict.fromkeys(map(real_path, found)))


def has_own_libraries(directory: Path) -> bool:
    """Outside Spack's prefixes and views."""
    waiting = [directory]
    while waiting:
        here = waiting.pop()
        _, _, files = next(os.walk(here), (None, None, list[str]()))
        if any(not os.path.islink(here / name) for name in filter(_LIBRARY.fullmatch, files)):
            return True
        waiting += [e for e in _directories_in(here) if not os.path.islink(e) and not record_in(e)]
    return False


def spec_at(prefix: Path) -> SpecNode | None:
    with suppress(SpackError):
        return read_record(record_in(prefix) or prefix)
    return None


def may_be_mpi(prefix: Path) -> bool:
    """By Spack's list of providers, or as a site's own package that holds an MPI library."""
    if is_locked(prefix):
        named = _PREFIX_NAME.fullmatch(prefix.name)
        return not named or named[1] in MPI_PROVIDERS
    holds_one = any(prefix.glob("lib*/libmpi*.so*")) and os.path.isfile(prefix / "include/mpi.h")
    return holds_one or ((spec := spec_at(prefix)) is not None and spec.name in MPI_PROVIDERS)


def _prefixes(directory: Path, depth: int, *, follow_links: bool) -> Iterator[Path]:
    if record_in(directory) or (os.path.isdir(directory) and is_locked(directory)):
        yield directory
        return
    for child in _directories_in(directory) if depth else ():
        if not os.path.islink(child):
            yield from _prefixes(child, depth - 1, follow_links=follow_links)
        elif follow_links:
            yield from _prefixes(child, _USUAL_DEPTH, follow_links=False)


def _directories_in(directory: Path) -> list[Path]:
    _, names, _ = next(os.walk(directory), (None, list[str](), None))
    return [directory / name for name in sorted(names) if not name.startswith(".")]


def _unpadded(store: Path) -> Path:
    """`padded_length` nests a store in directories of one name, the last of them cut short."""
    while True:
        inner = (
            each for each in _directories_in(store) if _PADDING.startswith(each.name.rstrip("_"))
        )
        if not (padding := next(inner, None)) or os.path.islink(padding):
            return store
        store = padding
