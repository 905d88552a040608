"""Read the specs that a `spack.yaml` lists, and expand its definitions and matrices."""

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
    ignored: list[str] = field(default_factory=list)
    """Settings that only Spack could evaluate, on the host that it runs on."""


def read_manifest(path: Path) -> Manifest:
    manifest = Manifest()
    try:
        _read_groups(read_settings(path, manifest.ignored), manifest)
    except MALFORMED:
        raise SpackError("has a section of the wrong type; `specs` must be a list") from None
    return manifest


def read_settings(path: Path, ignored: list[str]) -> dict[str, Any]:
    """Read the settings and merge in included files. Add unavailable includes to `ignored`."""
    layer = read_file(path)
    if problems := [p for p in layer.problems if _SECTIONS.intersection(p.key[1:2])]:
        raise SpecError(problems)
    content = _strip_key_suffixes(layer.data)
    if "spack" not in content and "env" not in content:
        raise SpackError("is neither a spack.yaml, a spack.lock nor a spec.json")
    settings: dict[str, Any] = content.get("spack") or content.get("env") or {}
    for included in list(_read_includes(settings, path.parent, ignored, set())):
        # A list must be defined before it is used.
        definitions = [*as_list(included.get("definitions")), *as_list(settings.get("definitions"))]
        settings = _merge(included, settings) | {"definitions": definitions}
    return settings


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _strip_key_suffixes(value: Any) -> Any:
    """Strip suffixes such as `packages::`, which override scopes that are not read here."""
    if isinstance(value, dict):
        return {key.rstrip(":+-"): _strip_key_suffixes(item) for key, item in value.items()}
    return list(map(_strip_key_suffixes, value)) if isinstance(value, list) else value


def _read_groups(settings: dict[str, Any], manifest: Manifest) -> None:
    lists = _SpecLists(manifest.ignored)
    manifest.ignored += _unsupported_settings(settings)
    for definition in as_list(settings.get("definitions")):
        for name in definition.keys() - {"when"}:
            lists.define(name, as_list(definition[name]))
            if "when" in definition:
                condition = definition["when"]
                manifest.ignored.append(f"when: {condition} (assumed true for ${name})")
    items = as_list(settings.get("specs"))
    groups = [item for item in items if isinstance(item, dict) and "group" in item]
    for group in [{"specs": [item for item in items if item not in groups]}, *groups]:
        config = _merge(settings, group.get("override") or {})
        unify = (config.get("concretizer") or {}).get("unify", config.get("concretization", "true"))
        roots = lists.expand([group] if "matrix" in group else as_list(group.get("specs")))
        is_unified = unify.lower() in ("true", "together")
        roots = [_expand_toolchains(root, config.get("toolchains") or {}) for root in roots]
        manifest.groups.append(SpecGroup(roots, config.get("packages") or {}, is_unified))


def _unsupported_settings(settings: dict[str, Any]) -> Iterator[str]:
    if "mpich" in (settings.get("develop") or {}):
        yield "develop: mpich (set mpich.source to its directory)"
    if settings.get("repos"):
        yield "repos, whose recipes may differ"
    for entry in as_list(settings.get("compilers")):
        if entry["compiler"].get("flags") or entry["compiler"].get("extra_rpaths"):
            yield f"the flags and run paths of %{entry['compiler']['spec']} under `compilers`"


def _expand_toolchains(root: SpecNode, toolchains: dict[str, Any]) -> SpecNode:
    """Expand Spack 1.0's `%name` toolchains. Their `when` only picks a language, so is ignored."""
    for name in toolchains.keys() & root.dependencies.keys():
        root = deepcopy(root)
        del root.dependencies[name]
        for part in as_list(toolchains[name]):
            root.constrain(parse_spec(part if isinstance(part, str) else part["spec"]))
    return root


def _read_includes(
    settings: dict[str, Any], directory: Path, ignored: list[str], seen: set[Path]
) -> Iterator[dict[str, Any]]:
    for item in [*as_list(settings.get("include")), *as_list(settings.get("include_concrete"))]:
        is_unconditional = isinstance(item, str) or ("path" in item and "when" not in item)
        name = item if isinstance(item, str) else item.get("path") or item.get("git")
        path = directory / name.removeprefix("$env/")
        files = sorted(path.glob("*.yaml")) if os.path.isdir(path) else [path]  # noqa: PTH112
        files = [file for file in files if file.suffix == ".yaml" and file.name != "spack.yaml"]
        if not (is_unconditional and files and all(map(os.path.isfile, files))):
            ignored.append(f"include: {name}")
            continue
        for file in (file for file in map(Path.resolve, files) if file not in seen):
            seen.add(file)
            content = _strip_key_suffixes(read_file(file).data)
            yield content
            yield from _read_includes(content, file.parent, ignored, seen)


def _merge(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _merge(base.get(key), value) for key, value in top.items()}
    return [*top, *base] if isinstance(base, list) and isinstance(top, list) else top or base


class _SpecLists:
    def __init__(self, ignored: list[str]) -> None:
        self._ignored, self._has_missing_include = ignored, bool(ignored)
        self._defined: dict[str, list[SpecNode]] = {}

    def define(self, name: str, items: list[Any]) -> None:
        self._defined[name] = [*self._defined.get(name, ()), *self.expand(items)]

    def expand(self, items: list[Any]) -> list[SpecNode]:
        specs: list[SpecNode] = []
        for item in items:
            if isinstance(item, dict):
                specs += self._expand_matrix(item)
            elif item and item.startswith("$"):
                specs += self._resolve_reference(item)
            else:
                specs.append(parse_spec(item or ""))
            _check_size(len(specs))
        return specs

    def _resolve_reference(self, reference: str) -> list[SpecNode]:
        name = reference.lstrip("$%^")
        if name not in self._defined and self._has_missing_include:
            self._ignored.append(f"{reference}, which an ignored include may define")
            return []
        if name not in self._defined:
            fix = did_you_mean(name, self._defined) if self._defined else "Add it to `definitions`."
            raise SpackError(f"{reference} is not defined above its use. {fix}")
        if reference[1] not in "%^":
            return self._defined[name]
        return [parse_spec(f"{reference[1]}{spec}") for spec in self._defined[name]]

    def _expand_matrix(self, matrix: dict[str, Any]) -> Iterator[SpecNode]:
        rows = [self.expand(as_list(row)) for row in matrix["matrix"]]
        excluded = self.expand(as_list(matrix.get("exclude")))
        _check_size(prod(map(len, rows)))
        for cell in product(*rows):
            spec = SpecNode()
            for constraint in cell:
                spec.constrain(deepcopy(constraint))
            if not any(map(spec.satisfies, excluded)):
                yield spec


def _check_size(count: int) -> None:
    if count > MAX_SPECS:
        raise SpackError(f"expands to more than {MAX_SPECS:,} specs")
