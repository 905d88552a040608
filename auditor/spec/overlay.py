"""Lay one variant's layer over those before it."""

import os
import re
from collections.abc import Collection

from auditor.core.units import Key
from auditor.spec.layers import Layer

_PROJECTS = ("mpich", "ucx")
_DEVICE, _NETMOD = ("mpich", "device"), ("mpich", "netmod")
_BACKEND = ("gpu", "backend")


def overlay(merged: Layer, layer: Layer, siblings: Collection[Key] = ()) -> None:
    """`siblings` were said in the same breath, by another `--set`, and so are not inherited."""
    _anchor_paths(layer)
    # These inherited values belong to what the layer replaces, and would contradict it.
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
            layer.complain(_NETMOD, f"contradicts device: {device}", "Keep one of the two.")
    merged.overlay(layer)


def _anchor_paths(layer: Layer) -> None:
    """Make paths absolute while it is still known which file wrote them."""

    def anchored(path: object) -> object:
        if not path or not isinstance(path, str):
            return path
        return os.path.normpath(layer.origin.directory / os.path.expanduser(path))

    for project in _PROJECTS:
        source = layer.get((project, "source"))
        if source and isinstance(source, str):
            source = {"url" if "://" in source else "path": source}
            layer.data[project]["source"] = source
        if isinstance(source, dict) and "path" in source:
            source["path"] = anchored(source["path"])
    if patches := layer.get(("mpich", "patches")):
        listed = patches if isinstance(patches, list) else [patches]
        layer.data["mpich"]["patches"] = [anchored(patch) for patch in listed]
    toolchain = layer.get(("toolchain",))
    if isinstance(toolchain, str) and re.search(r"/|\.ya?ml$", toolchain):
        layer.data["toolchain"] = anchored(toolchain)
