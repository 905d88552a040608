"""Paths to one install. Nothing is run, and no link is followed out of the tree."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.core.errors import NothingToAuditError, UsageError
from auditor.core.files import temporary_directory
from auditor.core.model.install import File, Install, Link, Package, is_core_library_name
from auditor.core.model.prefix import PrefixMap
from auditor.core.paths import as_text
from auditor.formats.packages.entry import PackageError
from auditor.formats.packages.reader import detect_format, has_package_extension
from auditor.inventory.identity import identify
from auditor.inventory.logs import named_logs, spack_logs
from auditor.inventory.packages import describe, split_metadata
from auditor.inventory.parallel import scan_tree
from auditor.inventory.prefix import ldconfig_directories, library_path, locate
from auditor.inventory.scan import Scanned, opened, scan_file, unreadable
from auditor.inventory.spack.dependencies import Dependencies, prefix_by_run_paths
from auditor.inventory.spack.store import asked_spec
from auditor.inventory.stripped import attribute_stripped
from auditor.inventory.tree import Tree, check_exists, mode_of, walk, without_top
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
    with ExitStack() as scratch:
        trees = [
            split_metadata(_tree(path, scratch, max_unpacked))
            for path in dict.fromkeys(map(Path.resolve, paths))
        ]
        trees = list(map(without_top, trees)) if len(trees) > 1 else trees
        described = [(tree, describe(tree)) for tree in trees]
        logs, unread_logs = named_logs(build_logs) if build_logs else spack_logs(trees)
        scan = partial(_scan, kernels=kernels, jobs=jobs)
        found = _merged([each for pair in described for each in scan(*pair)])
        names = (path.rpartition("/")[2] for tree in trees for path in (*tree.files, *tree.links))
        has_no_code = all(each.file.kind == "other" and not each.file.wrapper for each in found)
        if has_no_code and not any(map(is_core_library_name, names)):
            raise NothingToAuditError(
                "nothing to audit: no ELF file, static library or compiler wrapper in "
                f"{', '.join(map(str, paths))}\n"
                "    Name an install prefix, a library, or each package by itself."
            )
        identity = identify(found)
        spack_prefix = prefix_by_run_paths(trees[0], found)
        place, mapping = locate(paths, described, identity, variant, prefix, spack_prefix)
        beside = Dependencies(trees, mapping, partial(scan_file, kernels=kernels))
        beside.follow(each.file for each in found)
        if beside.found:
            found += beside.found
            identity = identify(found)
            mapping = replace(mapping, neighbours=tuple(str(p.folder) for p in beside.packages))
        spack_spec, unread_specs = asked_spec(trees)
        files = {
            file.path: file
            for file in (*attribute_stripped(found), *unread_logs, *unread_specs, *beside.absent)
        }
        links = {path: target for tree in trees for path, target in tree.links.items()}
        links |= beside.links
        return Install(
            location=place,
            identity=identity,
            files=[_mapped(file, mapping) for file in files.values()],
            links=[
                Link(path=path, target=target, inside=mapping.linked(target, path))
                for path, target in sorted(links.items())
            ],
            mapping=mapping,
            packages=[package for _, package in described if package] + beside.packages,
            library_path=library_path(trees, mapping),
            ldconfig_directories=ldconfig_directories(trees),
            logs=logs,
            spack_spec=spack_spec,
        )


def _tree(path: Path, scratch: ExitStack, limit: int | None) -> Tree:
    container = None
    # Scanning says why a file cannot be opened.
    with suppress(OSError), opened(path) as region:
        container = detect_format(region)
    if not container and path.is_file() and has_package_extension(path.name):
        why = PackageError("it is named as a package, but its content is none")
        return Tree(path, failures={as_text(path.name): why})
    if not container:
        return walk(path)
    from auditor.inventory.unpack import unpack

    return unpack(path, container, scratch.enter_context(temporary_directory()), limit)


def _scan(
    tree: Tree, package: Package | None, *, kernels: bool, jobs: int | None
) -> Iterator[tuple[Tree, Scanned]]:
    for name, file in scan_tree(tree, kernels=kernels, jobs=jobs).items():
        # A package is unpacked without its modes.
        mode = None if tree.container else mode_of(tree.files[name])
        owned = file.model_copy(
            update={"package": package.label if package else None, "mode": mode}
        )
        yield tree, Scanned(tree.files[name], owned)
    for name, error in tree.failures.items():
        yield tree, Scanned(tree.root, unreadable(name, error))


def _merged(found: list[tuple[Tree, Scanned]]) -> list[Scanned]:
    by_name: dict[str, tuple[Tree, Scanned]] = {}
    for tree, each in found:
        name = each.file.path
        other, earlier = by_name.setdefault(name, (tree, each))
        # Every Spack prefix has its own record under these names.
        if earlier.file.sha256 != each.file.sha256 and other is not tree and ".spack/" not in name:
            raise UsageError(
                f"{other.root} and {tree.root} differ in {name}, which would be one file of the "
                "install.\n"
                "    Several paths form one install; audit separate installs one at a time."
            )
    return [by_name[name][1] for name in sorted(by_name)]


def _mapped(file: File, mapping: PrefixMap) -> File:
    if not file.search_paths:
        return file
    search_paths = [
        path.model_copy(update={"inside": mapping.inside(path.entry, file.path)})
        for path in file.search_paths
    ]
    return file.model_copy(update={"search_paths": search_paths})
