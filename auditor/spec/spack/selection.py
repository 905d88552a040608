"""The MPICH specs among all that a string or a file holds."""

import os
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from auditor.core.model.spack import ARCHITECTURE, SpackError, SpecNode
from auditor.spec.problems import Problem, SourceLocation, SpecError
from auditor.spec.spack import concrete, packages
from auditor.spec.spack.manifest import SpecGroup, read_manifest
from auditor.spec.spack.recipe import DEPENDENCIES
from auditor.spec.spack.syntax import parse_specs

_FILE_NAME = re.compile(r"[^@%^=]*\.(ya?ml|json|lock)|\.{0,2}/\S*", re.IGNORECASE)
_IN_A_DIRECTORY = (*concrete.RECORDS, "spack.lock", "spack.yaml")


@dataclass
class Selection:
    place: SourceLocation
    specs: list[SpecNode]
    unread: list[str] = field(default_factory=list)


def select(source: str) -> Selection:
    """`source` is a spec, a file, an environment's directory or an install's prefix."""
    path = _file(source)
    place = SourceLocation(str(path or "spec"))
    try:
        specs, unread, others = _read(path) if path else _typed(source)
    except SpackError as error:
        raise SpecError([Problem(place, (), str(error))]) from None
    except OSError as error:
        raise SpecError([Problem(place, (), f"cannot be read: {error.strerror}")]) from None
    if not specs:
        names = list(dict.fromkeys(filter(None, (node.name for node in others))))
        held = f" It names {', '.join(names[:6])}{' and more' * (len(names) > 6)}." * bool(names)
        held += f" Not read: {'; '.join(unread)}." * bool(unread)
        raise SpecError([Problem(place, (), "names no mpich", f"A variant describes MPICH.{held}")])
    return Selection(place, list({each.hash or str(each): each for each in specs}.values()), unread)


def _file(source: str) -> Path | None:
    if len(source) > 4000 or any(len(part) > 255 for part in os.fsencode(source).split(b"/")):
        return None
    path = Path(source)
    inside = (path / name for name in _IN_A_DIRECTORY if source and (path / name).is_file())
    is_named_as_one = _FILE_NAME.fullmatch(source) or ("/" in source and path.exists())
    return next(inside, path if is_named_as_one else None)


def _typed(text: str) -> tuple[list[SpecNode], list[str], list[SpecNode]]:
    roots = parse_specs(text)
    return list(_in_group(SpecGroup(roots, {}, is_unified=False))), [], roots


def _read(path: Path) -> tuple[list[SpecNode], list[str], list[SpecNode]]:
    if concrete.is_concrete(content := concrete.load(path)):
        nodes = concrete.nodes_of(content)
        return [node for node in nodes if node.name == "mpich"], [], nodes
    manifest = read_manifest(path)
    try:
        specs = [spec for group in manifest.groups for spec in _in_group(group)]
    except concrete.MALFORMED:
        raise SpackError("has a section of the wrong kind under `packages`") from None
    return specs, manifest.unread, [root for group in manifest.groups for root in group.roots]


def _in_group(group: SpecGroup) -> Iterator[SpecNode]:
    specs = [_lifted(root) for root in group.roots if root.find("mpich")]
    provider = packages.provider_of("mpi", group.packages)
    if not specs and group.roots and provider.name == "mpich":
        specs = [SpecNode("mpich")]
    if group.is_unified and specs:
        specs = _unified(specs, [root for root in group.roots if root.name in DEPENDENCIES])
    for spec in specs:
        if provider.name == "mpich":
            spec.prefer(provider)
        packages.configure(spec, group.packages)
        yield spec


def _lifted(root: SpecNode) -> SpecNode:
    """In `hdf5 %gcc ^mpich ^ucx`, the compiler and UCX are MPICH's too."""
    if root.name == "mpich":
        return deepcopy(root)
    spec = deepcopy(root.dependencies["mpich"])
    inherited = {k: v for k, v in root.options.items() if k in (*root.propagated, *ARCHITECTURE)}
    shared = {name: node for name, node in root.dependencies.items() if name in DEPENDENCIES}
    spec.prefer(SpecNode(options=inherited, compilers=root.compilers, dependencies=shared))
    spec.propagated |= root.propagated
    return spec


def _unified(specs: list[SpecNode], dependencies: list[SpecNode]) -> list[SpecNode]:
    """Older environments concretize apart without saying so, and then their specs disagree."""
    if len({tuple(spec.compilers) for spec in specs if spec.compilers}) > 1:
        return specs
    whole = SpecNode()
    try:
        for each in (*specs, *(SpecNode(dependencies={node.name: node}) for node in dependencies)):
            whole.constrain(each)
    except SpackError:
        return specs
    return [whole]
