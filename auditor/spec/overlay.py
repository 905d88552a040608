"""Merge a variant layer over the layers that it inherits from."""

import os
import re
from collections.abc import Collection

from auditor.core.units import Key
from auditor.spec.layers import Layer

_PROJECTS = ("mpich", "ucx")
_DEVICE, _NETMOD = ("mpich", "device"), ("mpich", "netmod")
_BACKEND = ("gpu", "backend")


def overlay(merged: Layer, layer: Layer, siblings: Collection[Key] = ()) -> None:
    """Merge `layer` into `merged`. `siblings` are keys from other `--set`s, which are kept."""
    _make_paths_absolute(layer)
    # Drop inherited values that belong to a source or backend which this layer replaces.
    stale: list[Key] = []
    for source in ((project, "source") for project in _PROJECTS):
        if layer.get((*source, "path")) or layer.get((*source, "url")):
            stale += [(*source, key) for key in ("path", "url", "sha256")]
    if layer.get(_BACKEND) and merged.get(_BACKEND) not in (None, layer.get(_BACKEND)):
        stale += [("gpu", key) for key in ("archs", "compress", "flags")]
    for key in stale:
        if key not in siblings:
            merged.remove(key)
    device, netmod = str(layer.get(_DEVICE)), layer.get(_NETMOD)
    if ":" in device.removesuffix(":nemesis"):
        merged.remove(_NETMOD)
        if netmod and netmod != device.rpartition(":")[2]:
            layer.add_problem(_NETMOD, f"contradicts device: {device}", "Keep one of the two.")
    merged.overlay(layer)


def _make_paths_absolute(layer: Layer) -> None:
    """Resolve relative paths now, since merging loses track of which file they came from."""

    def absolute(path: object) -> object:
        if not path or not isinstance(path, str):
            return path
        return os.path.normpath(layer.origin.directory / os.path.expanduser(path))

    for project in _PROJECTS:
        source = layer.get((project, "source"))
        if source and isinstance(source, str):
            source = {"url" if "://" in source else "path": source}
            layer.data[project]["source"] = source
        if isinstance(source, dict) and "path" in source:
            source["path"] = absolute(source["path"])
    if patches := layer.get(("mpich", "patches")):
        paths = patches if isinstance(patches, list) else [patches]
        layer.data["mpich"]["patches"] = [absolute(patch) for patch in paths]
    if targets := layer.get(("targets",)):
        layer.data["targets"] = list(
            map(absolute, targets if isinstance(targets, list) else [targets])
        )
    toolchain = layer.get(("toolchain",))
    if isinstance(toolchain, str) and re.search(r"/|\.ya?ml$", toolchain):
        layer.data["toolchain"] = absolute(toolchain)
