"""Scan paths as one install. Nothing is executed, and no link is followed out of the tree."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from auditor.core.errors import NothingToAuditError, UsageError
from auditor.core.files import temporary_directory
from auditor.core.model.install import File, Install, Link, Package, is_core_library_name
from auditor.core.model.prefix import PrefixMap
from auditor.core.paths import as_text
from auditor.formats.packages.entry import PackageError
from auditor.formats.packages.reader import detect_format, has_package_extension
from auditor.inventory.identity import identify
from auditor.inventory.logs import read_named_logs, read_spack_logs
from auditor.inventory.packages import describe_package, split_metadata
from auditor.inventory.parallel import scan_tree
from auditor.inventory.prefix import ldconfig_directories, library_path, locate
from auditor.inventory.scan import ScannedFile, opened, unreadable_file
from auditor.inventory.spack.dependencies import Dependencies, prefix_from_run_paths
from auditor.inventory.spack.store import read_spack_spec
from auditor.inventory.stripped import attribute_stripped
from auditor.inventory.tree import Tree, check_exists, mode_of, walk, without_top_directory
from auditor.spec.variant import Variant


def scan_install(
    paths: Sequence[Path],
    variant: Variant | None,
    prefix: str | None,
    *,
    kernels: bool = False,
    build_logs: Sequence[Path] = (),
    max_unpacked: int | None = None,
    jobs: int | None = None,
) -> Install:
    for path in (*paths, *build_logs):
        check_exists(path)
    with ExitStack() as cleanup:
        unique_paths = dict.fromkeys(map(Path.resolve, paths))
        trees = [split_metadata(_open_tree(path, cleanup, max_unpacked)) for path in unique_paths]
        trees = list(map(without_top_directory, trees)) if len(trees) > 1 else trees
        packages = list(map(describe_package, trees))
        logs, unread_logs = read_named_logs(build_logs) if build_logs else read_spack_logs(trees)
        scanned = _scan_trees(trees, packages, kernels=kernels, jobs=jobs)
        names = (path.rpartition("/")[2] for tree in trees for path in (*tree.files, *tree.links))
        has_no_code = all(file.kind == "other" and not file.wrapper for _, file in scanned)
        if has_no_code and not any(map(is_core_library_name, names)):
            raise NothingToAuditError(
                "nothing to audit: no ELF file, static library or compiler wrapper in "
                f"{', '.join(map(str, paths))}\n"
                "    Name an install prefix, a library, or each package file."
            )
        identity = identify(scanned)
        spack_prefix = prefix_from_run_paths(trees[0], scanned)
        location, mapping = locate(paths, trees, packages, identity, variant, prefix, spack_prefix)
        dependencies = Dependencies(trees, mapping, kernels=kernels)
        dependencies.follow(file for _, file in scanned)
        if dependencies.files:
            scanned += dependencies.files
            identity = identify(scanned)
            neighbours = tuple(str(package.folder) for package in dependencies.packages.values())
            mapping = replace(mapping, neighbours=neighbours)
        spack_spec, unread_specs = read_spack_spec(trees)
        unread = (*unread_logs, *unread_specs, *dependencies.missing)
        files = {file.path: file for file in (*attribute_stripped(scanned), *unread)}
        links = {path: target for tree in trees for path, target in tree.links.items()}
        links |= dependencies.links
        return Install(
            location=location,
            identity=identity,
            files=[_map_search_paths(file, mapping) for file in files.values()],
            links=[
                Link(path=path, target=target, inside=mapping.linked(target, path))
                for path, target in sorted(links.items())
            ],
            mapping=mapping,
            directories=[name for tree in trees for name in tree.directories],
            packages=[*filter(None, packages), *dependencies.packages.values()],
            library_path=library_path(trees, mapping),
            ldconfig_directories=ldconfig_directories(trees),
            logs=logs,
            spack_spec=spack_spec,
        )


def _open_tree(path: Path, cleanup: ExitStack, max_unpacked: int | None) -> Tree:
    container = None
    # If the file cannot be opened, the scan reports why.
    with suppress(OSError), opened(path) as region:
        container = detect_format(region)
    if container:
        from auditor.inventory.unpack import unpack

        return unpack(path, container, cleanup.enter_context(temporary_directory()), max_unpacked)
    if path.is_file() and has_package_extension(path.name):
        error = PackageError("it has a package extension, but is not a valid package")
        return Tree(path, failures={as_text(path.name): error})
    return walk(path)


def _scan_trees(
    trees: list[Tree], packages: list[Package | None], *, kernels: bool, jobs: int | None
) -> list[ScannedFile]:
    """Scan the trees and merge their files, sorted by path."""
    scanned: list[tuple[Tree, ScannedFile]] = []
    for tree, package in zip(trees, packages, strict=True):
        for name, file in scan_tree(tree, kernels=kernels, jobs=jobs).items():
            # A package is unpacked without its file modes.
            mode = None if tree.container else mode_of(tree.files[name])
            update = {"package": package.label if package else None, "mode": mode}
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
