"""Find the MPICH specs in a spec string or in one of Spack's files."""

import os
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from auditor.core.model.spack import ARCHITECTURE, SpackError, SpecNode
from auditor.core.units import abbreviated_list
from auditor.spec.problems import SourceLocation, SpecError
from auditor.spec.spack import concrete, packages
from auditor.spec.spack.manifest import SpecGroup, read_manifest
from auditor.spec.spack.recipe import DEPENDENCIES
from auditor.spec.spack.syntax import parse_specs

_FILE_NAME = re.compile(r"[^@%^=]*\.(ya?ml|json|lock)|\.{0,2}/\S*", re.IGNORECASE)
_SPEC_FILES = (*concrete.RECORDS, "spack.lock", "spack.yaml")


@dataclass
class Selection:
    place: SourceLocation
    specs: list[SpecNode]
    ignored: list[str] = field(default_factory=list)


def select(source: str) -> Selection:
    """Find the MPICH specs in a spec string, a file, an environment or an install prefix."""
    path = _find_file(source)
    place = SourceLocation(str(path or "spec"))
    try:
        specs, ignored, all_specs = _read_file(path) if path else _read_string(source)
    except SpackError as error:
        raise SpecError.at(place, str(error)) from None
    except OSError as error:
        raise SpecError.at(place, f"cannot be read: {error.strerror}") from None
    if not specs:
        hint = "A variant describes MPICH."
        if names := list(dict.fromkeys(spec.name for spec in all_specs if spec.name)):
            hint += f" The input names {abbreviated_list(names, 6)}."
        if ignored:
            hint += f" Not read: {'; '.join(ignored)}."
        raise SpecError.at(place, "names no mpich", hint)
    unique = {spec.hash or str(spec): spec for spec in specs}
    return Selection(place, list(unique.values()), ignored)


def _find_file(source: str) -> Path | None:
    if len(source) > 4000 or any(len(part) > 255 for part in os.fsencode(source).split(b"/")):
        return None
    path = Path(source)
    spec_files = (path / name for name in _SPEC_FILES if source and (path / name).is_file())
    looks_like_path = _FILE_NAME.fullmatch(source) or ("/" in source and path.exists())
    return next(spec_files, path if looks_like_path else None)


def _read_string(text: str) -> tuple[list[SpecNode], list[str], list[SpecNode]]:
    roots = parse_specs(text)
    return list(_mpich_specs(SpecGroup(roots, {}, is_unified=False))), [], roots


def _read_file(path: Path) -> tuple[list[SpecNode], list[str], list[SpecNode]]:
    if concrete.is_concrete(content := concrete.load(path)):
        nodes = concrete.nodes_of(content)
        return [node for node in nodes if node.name == "mpich"], [], nodes
    manifest = read_manifest(path)
    try:
        specs = [spec for group in manifest.groups for spec in _mpich_specs(group)]
    except concrete.MALFORMED:
        raise SpackError("has a section of the wrong type under `packages`") from None
    return specs, manifest.ignored, [root for group in manifest.groups for root in group.roots]


def _mpich_specs(group: SpecGroup) -> Iterator[SpecNode]:
    specs = [_extract_mpich(root) for root in group.roots if root.find("mpich")]
    provider = packages.provider_of("mpi", group.packages)
    if not specs and group.roots and provider.name == "mpich":
        specs = [SpecNode("mpich")]
    if group.is_unified and specs:
        specs = _unify(specs, [root for root in group.roots if root.name in DEPENDENCIES])
    for spec in specs:
        if provider.name == "mpich":
            spec.prefer(provider)
        packages.apply_packages(spec, group.packages)
        yield spec


def _extract_mpich(root: SpecNode) -> SpecNode:
    """Copy the MPICH node. In `hdf5 %gcc ^mpich ^ucx`, the compiler and UCX apply to it too."""
    if root.name == "mpich":
        return deepcopy(root)
    spec = deepcopy(root.dependencies["mpich"])
    inherited = {k: v for k, v in root.options.items() if k in (*root.propagated, *ARCHITECTURE)}
    shared = {name: node for name, node in root.dependencies.items() if name in DEPENDENCIES}
    spec.prefer(SpecNode(options=inherited, compilers=root.compilers, dependencies=shared))
    spec.propagated |= root.propagated
    return spec


def _unify(specs: list[SpecNode], dependencies: list[SpecNode]) -> list[SpecNode]:
    """Merge the specs, unless they conflict: old environments implicitly concretize separately."""
    if len({tuple(spec.compilers) for spec in specs if spec.compilers}) > 1:
        return specs
    unified = SpecNode()
    try:
        for spec in (*specs, *(SpecNode(dependencies={node.name: node}) for node in dependencies)):
            unified.constrain(spec)
    except SpackError:
        return specs
    return [unified]
