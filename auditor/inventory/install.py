"""Scan paths as one install. Nothing is executed, and no link is followed out of the tree."""

import posixpath
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from auditor.core.errors import NothingToAuditError, UsageError
from auditor.core.files import file_digest, temporary_directory
from auditor.core.model.install import File, Install, Link, Package, is_core_library_name
from auditor.core.model.prefix import PrefixMap, normalize_path
from auditor.core.paths import as_text
from auditor.formats import elf
from auditor.formats.packages.entry import PackageError
from auditor.formats.packages.reader import detect_format, has_package_extension
from auditor.inventory.conda_environment import file_owners
from auditor.inventory.dependencies import Dependencies
from auditor.inventory.identity import identify
from auditor.inventory.logs import read_named_logs, read_spack_logs
from auditor.inventory.packages import describe_package, split_metadata
from auditor.inventory.parallel import scan_tree
from auditor.inventory.prefix import ldconfig_directories, library_path, locate
from auditor.inventory.scan import ScannedFile, opened, unreadable_file
from auditor.inventory.source import Source
from auditor.inventory.spack.dependencies import (
    missing_from_store,
    prefix_from_run_paths,
    store_surroundings,
)
from auditor.inventory.spack.store import read_spack_spec
from auditor.inventory.stripped import attribute_stripped
from auditor.inventory.tree import Tree, mode_of, walk, without_top_directory
from auditor.inventory.unpack import unpack
from auditor.spec.variant import Variant


def scan_install(
    source: Source,
    variant: Variant | None,
    prefix: str | None,
    *,
    kernels: bool = False,
    build_logs: Sequence[Path] = (),
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Install:
    with ExitStack() as cleanup:
        digests = dict(source.digests)
        trees = (
            [source.tree] if source.tree else _open_trees(source, digests, cleanup, max_unpacked)
        )
        trees = list(map(split_metadata, trees))
        trees = list(map(without_top_directory, trees)) if len(trees) > 1 else trees
        packages = [describe_package(tree) or source.package for tree in trees]
        owners = {name: owner for tree in trees for name, owner in file_owners(tree).items()}
        logs, unread_logs = read_named_logs(build_logs) if build_logs else read_spack_logs(trees)
        scanned = _scan_trees(trees, packages, owners, kernels=kernels, jobs=jobs)
        _check_has_code(source, trees, scanned)
        identity = identify(scanned)
        spack_prefix = prefix_from_run_paths(trees[0], scanned)
        location, mapping = locate(source, trees, packages, identity, variant, prefix, spack_prefix)
        links = {path: target for tree in trees for path, target in tree.links.items()}
        directories = [name for tree in trees for name in tree.directories]
        from_modules = [
            normalize_path(posixpath.join(mapping.home("."), d)) for d in source.library_path
        ]
        if surroundings := source.surroundings or store_surroundings(trees):
            dependencies = Dependencies(surroundings, mapping, kernels=kernels)
            dependencies.follow((file for _, file in scanned), from_modules)
            if dependencies.files:
                scanned += dependencies.files
                identity = identify(scanned)
                neighbours = tuple(str(other.folder) for other in dependencies.packages.values())
                mapping = replace(mapping, neighbours=neighbours)
            links |= dependencies.links
            digests |= dependencies.digests
            directories += dependencies.directories
            packages += dependencies.packages.values()
        spack_spec, unread_specs = read_spack_spec(trees)
        missing = missing_from_store(trees[0].root, (file for _, file in scanned), mapping)
        unread = (*unread_logs, *unread_specs, *missing, *source.unreadable)
        files = {file.path: file for file in (*attribute_stripped(scanned), *unread)}
        in_environment = {owner.label: owner for owner in owners.values()}
        return Install(
            location=location.model_copy(update={"digests": digests}),
            identity=identity,
            files=[_map_search_paths(file, mapping) for file in files.values()],
            links=[
                Link(path=path, target=target, inside=mapping.linked(target, path))
                for path, target in sorted(links.items())
            ],
            mapping=mapping,
            directories=directories,
            packages=[*filter(None, packages), *in_environment.values()],
            is_environment=bool(owners),
            library_path=list(dict.fromkeys([*from_modules, *library_path(trees, mapping)])),
            ldconfig_directories=ldconfig_directories(trees),
            missing_dependencies=source.missing_dependencies,
            logs=logs,
            spack_spec=spack_spec,
        )


def is_plain_file(path: Path) -> bool:
    """Return whether this is a binary or a package, which cannot contain several installs."""
    with suppress(OSError), opened(path) as region:
        return elf.is_elf(region) or detect_format(region) in ("deb", "rpm", "zip")
    return False


def _check_has_code(source: Source, trees: list[Tree], scanned: list[ScannedFile]) -> None:
    names = (path.rpartition("/")[2] for tree in trees for path in (*tree.files, *tree.links))
    has_no_code = all(file.kind == "other" and not file.wrapper for _, file in scanned)
    if has_no_code and not any(map(is_core_library_name, names)):
        raise NothingToAuditError(
            "nothing to audit: no ELF file, static library or compiler wrapper in "
            f"{', '.join(map(str, source.paths))}\n"
            "    Name an install prefix, a library, a package, an image or a tree of installs."
        )


def _open_trees(
    source: Source, digests: dict[str, str], cleanup: ExitStack, max_unpacked: int | None
) -> list[Tree]:
    """Add the digest of each package to `digests`."""
    trees = []
    for path in dict.fromkeys(map(Path.resolve, source.paths)):
        trees.append(tree := _open_tree(path, cleanup, max_unpacked))
        with suppress(OSError):
            digests |= {as_text(path): file_digest(path)} if tree.container else {}
    return trees


def _open_tree(path: Path, cleanup: ExitStack, max_unpacked: int | None) -> Tree:
    container = None
    # If the file cannot be opened, the scan reports why.
    with suppress(OSError), opened(path) as region:
        container = detect_format(region)
    if container:
        return unpack(path, container, cleanup.enter_context(temporary_directory()), max_unpacked)
    if path.is_file() and has_package_extension(path.name):
        error = PackageError("it has a package extension, but is not a valid package")
        return Tree(path, failures={as_text(path.name): error})
    return walk(path)


def _scan_trees(
    trees: list[Tree],
    packages: list[Package | None],
    owners: dict[str, Package],
    *,
    kernels: bool,
    jobs: int | None,
) -> list[ScannedFile]:
    """Scan the trees and merge their files, sorted by path."""
    scanned: list[tuple[Tree, ScannedFile]] = []
    for tree, package in zip(trees, packages, strict=True):
        for name, file in scan_tree(tree, kernels=kernels, jobs=jobs).items():
            # A package is unpacked without its file modes.
            mode = None if tree.container else mode_of(tree.files[name])
            owner = owners.get(name, package)
            update = {"package": owner.label if owner else None, "mode": mode}
            scanned.append((tree, ScannedFile(tree.files[name], file.model_copy(update=update))))
        for name, error in tree.failures.items():
            scanned.append((tree, ScannedFile(tree.root, unreadable_file(name, error))))
    by_name: dict[str, tuple[Tree, ScannedFile]] = {}
    for tree, entry in scanned:
        name = entry.file.path
        other, first = by_name.setdefault(name, (tree, entry))
        # Every Spack prefix has its own metadata under the same names in .spack/.
        if first.file.sha256 != entry.file.sha256 and other is not tree and ".spack/" not in name:
            raise UsageError(
                f"{other.root} and {tree.root} contain different versions of {name}.\n"
                "    Several paths form one install; audit separate installs one at a time."
            )
    return [by_name[name][1] for name in sorted(by_name)]


def _map_search_paths(file: File, mapping: PrefixMap) -> File:
    search_paths = [
        path.model_copy(update={"inside": mapping.inside(path.entry, file.path)})
        for path in file.search_paths
    ]
    return file.model_copy(update={"search_paths": search_paths}) if search_paths else file
