"""The specs that a `spack.yaml` lists, with its definitions and matrices expanded."""

import os
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from auditor.core.model.spack import SpackError, SpecNode
from auditor.spec.layers import read_file
from auditor.spec.problems import SpecError, did_you_mean
from auditor.spec.spack.concrete import MALFORMED
from auditor.spec.spack.syntax import parse_spec

MAX_SPECS = 100_000
_SECTIONS = {"specs", "definitions", "packages", "include"}


@dataclass
class SpecGroup:
    """Specs that are concretized with the same settings."""

    roots: list[SpecNode]
    packages: dict[str, Any]
    is_unified: bool


@dataclass
class Manifest:
    groups: list[SpecGroup] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """What only Spack, on its own host, could decide."""


def read_manifest(path: Path) -> Manifest:
    manifest = Manifest()
    try:
        _read_groups(read_settings(path, manifest.unread), manifest)
    except MALFORMED:
        raise SpackError("has a section of the wrong kind; `specs` is a list") from None
    return manifest


def read_settings(path: Path, unread: list[str]) -> dict[str, Any]:
    """With those of the files that it includes. The ones that are not at hand go into `unread`."""
    layer = read_file(path)
    if problems := [each for each in layer.problems if _SECTIONS.intersection(each.key[1:2])]:
        raise SpecError(problems)
    content = _plain(layer.data)
    if "spack" not in content and "env" not in content:
        raise SpackError("is neither a spack.yaml, a spack.lock nor a spec.json")
    settings: dict[str, Any] = content.get("spack") or content.get("env") or {}
    for included in list(_included(settings, path.parent, unread, set())):
        # A list must be defined before it is used.
        definitions = [*as_list(included.get("definitions")), *as_list(settings.get("definitions"))]
        settings = _merged(included, settings) | {"definitions": definitions}
    return settings


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _plain(value: Any) -> Any:
    """`packages::` overrides other scopes, of which there are none here."""
    if isinstance(value, dict):
        return {key.rstrip(":+-"): _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _read_groups(settings: dict[str, Any], manifest: Manifest) -> None:
    lists = _Lists(manifest.unread)
    manifest.unread += _beyond_specs(settings)
    for definition in as_list(settings.get("definitions")):
        for name in definition.keys() - {"when"}:
            lists.define(name, as_list(definition[name]))
            if "when" in definition:
                manifest.unread.append(
                    f"when: {definition['when']} (${name} is taken as if it held)"
                )
    items = as_list(settings.get("specs"))
    groups = [item for item in items if isinstance(item, dict) and "group" in item]
    for group in [{"specs": [item for item in items if item not in groups]}, *groups]:
        own = _merged(settings, group.get("override") or {})
        unify = (own.get("concretizer") or {}).get("unify", own.get("concretization", "true"))
        roots = lists.expand([group] if "matrix" in group else as_list(group.get("specs")))
        is_unified = unify.lower() in ("true", "together")
        roots = [_with_toolchains(root, own.get("toolchains") or {}) for root in roots]
        manifest.groups.append(SpecGroup(roots, own.get("packages") or {}, is_unified))


def _beyond_specs(settings: dict[str, Any]) -> Iterator[str]:
    if "mpich" in (settings.get("develop") or {}):
        yield "develop: mpich (give its directory as mpich.source)"
    if settings.get("repos"):
        yield "repos, whose recipes may differ"
    for each in as_list(settings.get("compilers")):
        if each["compiler"].get("flags") or each["compiler"].get("extra_rpaths"):
            yield f"the flags and run paths of %{each['compiler']['spec']} under `compilers`"


def _with_toolchains(root: SpecNode, toolchains: dict[str, Any]) -> SpecNode:
    """From Spack 1.0, `%name` may stand for compilers and flags. Their conditions are languages."""
    for name in toolchains.keys() & root.dependencies.keys():
        root = deepcopy(root)
        del root.dependencies[name]
        for part in as_list(toolchains[name]):
            root.constrain(parse_spec(part if isinstance(part, str) else part["spec"]))
    return root


def _included(
    settings: dict[str, Any], directory: Path, unread: list[str], seen: set[Path]
) -> Iterator[dict[str, Any]]:
    for item in [*as_list(settings.get("include")), *as_list(settings.get("include_concrete"))]:
        is_plain = isinstance(item, str) or ("path" in item and "when" not in item)
        name = item if isinstance(item, str) else item.get("path") or item.get("git")
        path = directory / name.removeprefix("$env/")
        files = sorted(path.glob("*.yaml")) if os.path.isdir(path) else [path]  # noqa: PTH112
        files = [each for each in files if each.suffix == ".yaml" and each.name != "spack.yaml"]
        if not (is_plain and files and all(map(os.path.isfile, files))):
            unread.append(f"include: {name}")
            continue
        for file in (each for each in map(Path.resolve, files) if each not in seen):
            seen.add(file)
            content = _plain(read_file(file).data)
            yield content
            yield from _included(content, file.parent, unread, seen)


def _merged(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _merged(base.get(key), value) for key, value in top.items()}
    return [*top, *base] if isinstance(base, list) and isinstance(top, list) else top or base


class _Lists:
    def __init__(self, unread: list[str]) -> None:
        self._unread, self._lacks_a_file = unread, bool(unread)
        self._defined: dict[str, list[SpecNode]] = {}

    def define(self, name: str, items: list[Any]) -> None:
        self._defined[name] = [*self._defined.get(name, ()), *self.expand(items)]

    def expand(self, items: list[Any]) -> list[SpecNode]:
        specs: list[SpecNode] = []
        for item in items:
            if isinstance(item, dict):
                specs += self._matrix(item)
            elif item and item.startswith("$"):
                specs += self._referred(item)
            else:
                specs.append(parse_spec(item or ""))
            _check_size(len(specs))
        return specs

    def _referred(self, reference: str) -> list[SpecNode]:
        name = reference.lstrip("$%^")
        if name not in self._defined and self._lacks_a_file:
            self._unread.append(f"{reference}, which may be defined there")
            return []
        if name not in self._defined:
            advice = (
                did_you_mean(name, self._defined) if self._defined else "Add it to `definitions`."
            )
            raise SpackError(f"{reference} is not defined above its use. {advice}")
        if reference[1] not in "%^":
            return self._defined[name]
        return [parse_spec(f"{reference[1]}{spec}") for spec in self._defined[name]]

    def _matrix(self, matrix: dict[str, Any]) -> Iterator[SpecNode]:
        rows = [self.expand(as_list(row)) for row in matrix["matrix"]]
        excluded = self.expand(as_list(matrix.get("exclude")))
        _check_size(prod(map(len, rows)))
        for cell in product(*rows):
            spec = SpecNode()
            for constraint in cell:
                spec.constrain(deepcopy(constraint))
            if not any(map(spec.satisfies, excluded)):
                yield spec


def _check_size(specs: int) -> None:
    if specs > MAX_SPECS:
        raise SpackError(f"expands to more than {MAX_SPECS:,} specs")
