"""A name or file, its `extends` chain and any `--set`, to one checked Variant."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from auditor import resources
from auditor.spec import shipped
from auditor.spec.conflicts import conflicts
from auditor.spec.layers import Layer, read_assignment
from auditor.spec.problems import Key, Place, Problem, SpecError
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.validation import salvage
from auditor.spec.variant import Variant

_SOURCES: list[Key] = [("mpich", "source"), ("ucx", "source")]
_DEVICE, _NETMOD = ("mpich", "device"), ("mpich", "netmod")
_BACKEND = ("gpu", "backend")


def load_variant(
    reference: str | Path | None, overrides: Iterable[str] = (), *, check_files: bool = False
) -> Variant:
    """Raise one SpecError that holds every mistake.

    `check_files` also demands that local sources and patches exist, which only a build needs.
    """
    merged = Layer(Place("--set")) if reference is None else _read(str(reference))
    for layer in map(read_assignment, overrides):
        _overlay(merged, layer)
    if "extends" in merged.data:
        merged.complain(("extends",), "can only be said in a file", "Pass it as --variant.")

    salvaged = salvage(merged, Variant)
    if salvaged.model is not None:
        _check_combination(merged, salvaged.model, salvaged.doubtful)
        if check_files:
            _check_files(merged, salvaged.model)
    if merged.problems or salvaged.model is None:
        raise SpecError(merged.problems)
    return salvaged.model


def _read(reference: str) -> Layer:
    try:
        path = shipped.locate(reference, resources.VARIANTS, Path())
    except shipped.NotFoundError as error:
        raise SpecError([Problem(Place("variant"), (), str(error), error.suggestion)]) from None
    merged = Layer(Place(str(path)))
    for layer in shipped.read_with_ancestors(path, resources.VARIANTS):
        merged.data.pop("description", None)
        merged.data["name"] = shipped.name_of(path)
        _overlay(merged, layer)
    return merged


def _overlay(merged: Layer, layer: Layer) -> None:
    _anchor_paths(layer)
    # These inherited values belong to what the layer replaces, and would contradict it.
    stale = [key for key in _SOURCES if layer.get(key)]
    if layer.get(_BACKEND) and merged.get(_BACKEND) not in (None, layer.get(_BACKEND)):
        stale += [("gpu", "archs"), ("gpu", "compress"), ("gpu", "flags")]
    device, netmod = str(layer.get(_DEVICE)), layer.get(_NETMOD)
    if device.removesuffix(":nemesis").count(":"):
        stale.append(_NETMOD)
        if netmod and netmod != device.rpartition(":")[2]:
            layer.complain(_NETMOD, f"contradicts device: {device}", "Keep one of the two.")
    for key in stale:
        merged.remove(key)
    merged.overlay(layer)


def _anchor_paths(layer: Layer) -> None:
    """Make paths absolute while it is still known which file wrote them."""

    def anchored(path: object) -> object:
        if not path or not isinstance(path, str):
            return path
        return os.path.normpath(layer.origin.folder / os.path.expanduser(path))  # noqa: PTH111

    for project, _ in _SOURCES:
        source = layer.get((project, "source"))
        if source and isinstance(source, str):
            source = {"url" if "://" in source else "path": source}
            layer.data[str(project)]["source"] = source
        if isinstance(source, dict) and "path" in source:
            source["path"] = anchored(source["path"])
    if patches := layer.get(("mpich", "patches")):
        listed = patches if isinstance(patches, list) else [patches]
        layer.data["mpich"]["patches"] = [anchored(patch) for patch in listed]
    if layer.get(("toolchain",)) not in (None, *shipped.names(resources.TOOLCHAINS)):
        written = layer.data["toolchain"]
        if isinstance(written, str) and re.search(r"/|\.ya?ml$", written):
            layer.data["toolchain"] = anchored(written)


def _check_combination(merged: Layer, variant: Variant, doubtful: list[Key]) -> None:
    for conflict in conflicts(variant, _toolchain(merged, variant)):
        keys = [tuple(name.split(".")) for name in conflict.keys.split()]
        # A value that was already refused has left its default here, which nobody asked for.
        if not any(key[: len(bad)] == bad[: len(key)] for key in keys for bad in doubtful):
            key, place = merged.place(*keys)
            merged.problems.append(Problem(place, key, conflict.message, conflict.suggestion))


def _toolchain(merged: Layer, variant: Variant) -> Toolchain | None:
    try:
        return None if variant.toolchain is None else load_toolchain(variant.toolchain)
    except shipped.NotFoundError as error:
        merged.complain(("toolchain",), str(error), error.suggestion)
    except SpecError as error:
        merged.problems += error.problems
    return None


def _check_files(merged: Layer, variant: Variant) -> None:
    paths: dict[Key, str | None] = {
        ("mpich", "patches", index): patch for index, patch in enumerate(variant.mpich.patches)
    }
    for key, source in zip(_SOURCES, (variant.mpich.source, variant.ucx.source), strict=True):
        paths[key] = source.path if source else None
    for key, path in paths.items():
        if path is not None and not Path(path).exists():
            hint = "A relative path starts from the file that names it."
            merged.complain(key, f"{path} does not exist", hint)
