"""Find where a Spack prefix is installed, and the other prefixes of its store."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from auditor.core.model.install import File, Package
from auditor.core.model.prefix import PrefixMap, normalize_path
from auditor.core.model.spack import SpecNode
from auditor.core.paths import as_text, is_inaccessible, real_path
from auditor.inventory.dependencies import Surroundings
from auditor.inventory.scan import ScannedFile, unreadable_file
from auditor.inventory.spack.store import enclosing_store, find_spec_file, installed_spec, is_store
from auditor.inventory.target.file_systems import DirectoryFiles
from auditor.inventory.tree import Tree


def prefix_from_run_paths(tree: Tree, files: Iterable[ScannedFile]) -> str | None:
    """Find the installed prefix. Spack updates run paths when it relocates; a copy does not."""
    if tree.container or not find_spec_file(tree.root):
        return None
    search_paths = (path for _, file in files for path in file.search_paths)
    entries = [PurePosixPath(normalize_path(path.entry)) for path in search_paths]
    parents = (parent for entry in entries if entry.is_absolute() for parent in entry.parents)
    if prefix := next((parent for parent in parents if parent.name == tree.root.name), None):
        return str(prefix)
    is_in_place = any(entry.is_relative_to(tree.root.parent) for entry in entries)
    return as_text(tree.root) if is_in_place else None


def spack_package(prefix_name: str, spec: SpecNode | None) -> Package:
    known = {"name": spec.name, "version": spec.version, "hash": spec.hash} if spec else {}
    return Package.model_validate({"label": as_text(prefix_name), "profile": "spack", **known})


def store_surroundings(trees: Sequence[Tree]) -> Surroundings | None:
    root, audited = trees[0].root, {tree.root for tree in trees}
    if not find_spec_file(root) or not (store := enclosing_store(root)):
        return None

    def package_at(directory: str) -> Package | None:
        prefix = Path(directory)
        if prefix in audited or not prefix.is_relative_to(store) or not find_spec_file(prefix):
            return None
        return spack_package(prefix.name, installed_spec(prefix))

    return Surroundings(DirectoryFiles(Path("/")), str(root), package_at)


def missing_from_store(root: Path, files: Iterable[File], mapping: PrefixMap) -> Iterator[File]:
    if not (find_spec_file(root) and (store := enclosing_store(root)) and is_store(store)):
        return
    # Spack lists both lib and lib64 of each dependency, so only a missing prefix is a fault.
    entries = {normalize_path(path.entry) for file in files for path in file.search_paths}
    prefixes = {posixpath.dirname(e) for e in entries if e.endswith(("/lib", "/lib64"))}
    destination = mapping.root_destination
    for name in sorted(posixpath.relpath(p, destination) for p in prefixes if "$" not in p):
        path = real_path(Path(os.path.normpath(root / name)))
        is_unavailable = store in path.parents and is_inaccessible(path)
        if is_unavailable and not any(map(find_spec_file, path.parents)):
            problem = "is not readable" if os.path.isdir(path) else "is missing from the store"
            error = OSError(f"run paths lead to this dependency, which {problem}")
            yield unreadable_file(name, error)
