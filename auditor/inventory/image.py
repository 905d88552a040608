"""Apply the layers of a container image: an OCI directory or archive, or `docker save`'s."""

import json
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditor.core.errors import UsageError
from auditor.core.files import file_digest
from auditor.formats.packages.entry import PackageError
from auditor.inventory.tree import Tree
from auditor.inventory.unpack import MAX_BYTES, MissingTargetError, unpack

_DOCKER_MANIFEST, _OCI_INDEX, _OCI_MARKER = "manifest.json", "index.json", "oci-layout"
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MAX_NESTING, _SHA256_BLOBS = 8, "blobs/sha256/"
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class ContainerImage:
    tree: Tree
    environment: dict[str, str]


def is_image_directory(path: Path) -> bool:
    has_layers = (path / "repositories").is_file() and (path / _DOCKER_MANIFEST).is_file()
    return has_layers or (path / _OCI_MARKER).is_file()


def is_image(outer: Tree) -> bool:
    return _OCI_MARKER in outer.files or '"Layers"' in outer.read_text(_DOCKER_MANIFEST)


def read_image(outer: Tree, scratch: Path, limit: int | None) -> ContainerImage:
    """`outer` is the image's directory, or its unpacked archive."""
    try:
        config, layers = _find_manifest(outer)
        settings = (_read_json(outer, config).get("config") or {}).get("Env") or []
        environment = dict(setting.partition("=")[::2] for setting in settings)
        paths = [_blob(outer, layer) for layer in layers]
    except _MALFORMED as error:
        raise UsageError(f"{outer.root} is not a complete image ({error!r:.200})") from None
    tree, room = Tree(outer.root, "image", failures=dict(outer.failures)), limit or MAX_BYTES
    for name, path in zip(layers, paths, strict=True):
        layer = unpack(path, "tar", scratch, max(room, 1))
        room -= sum(file.stat().st_size for file in set(layer.files.values()))
        for link, failure in list(layer.failures.items()):
            if isinstance(failure, MissingTargetError) and failure.target in tree.files:
                layer.files[link] = tree.files[failure.target]
                del layer.failures[link]
        if name.startswith(_SHA256_BLOBS) and name != _SHA256_BLOBS + file_digest(path):
            layer.failures["."] = PackageError("its digest is not the one in its name")
        layer.failures = {f"{name} in the image": error for error in layer.failures.values()}
        _apply(layer, tree)
    return ContainerImage(tree, environment)


def _blob(outer: Tree, name: str) -> Path:
    # `docker save` stores a repeated layer as a link to the first.
    if name in outer.links:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(name), outer.links[name]))
    return outer.files[name]


def _read_json(outer: Tree, name: str) -> Any:
    return json.loads(_blob(outer, name).read_bytes())


def _find_manifest(outer: Tree) -> tuple[str, list[str]]:
    """Return the names of the configuration and the layers."""
    if _DOCKER_MANIFEST in outer.files:
        manifest = _only(outer, _read_json(outer, _DOCKER_MANIFEST))
        return manifest["Config"], manifest["Layers"]
    manifest = _read_json(outer, _OCI_INDEX)
    for _ in range(_MAX_NESTING):
        if "manifests" in manifest:
            manifest = _read_json(outer, _blob_name(_choose(outer, manifest["manifests"])))
    return _blob_name(manifest["config"]), list(map(_blob_name, manifest["layers"]))


def _blob_name(descriptor: dict[str, Any]) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _choose(outer: Tree, descriptors: list[dict[str, Any]]) -> Any:
    """Skip attestations, and the platforms that an index lists but that were not saved."""
    images = {
        descriptor["digest"]: descriptor
        for descriptor in descriptors
        if descriptor.get("platform", {}).get("os") != "unknown"
        and _blob_name(descriptor) in outer.files
    }
    return _only(outer, list(images.values()))


def _only(outer: Tree, images: list[Any]) -> Any:
    if len(images) != 1:
        raise UsageError(f"{outer.root} has {len(images)} images; save one image of one platform")
    return images[0]


def _apply(layer: Tree, tree: Tree) -> None:
    """Remove what the layer hides or replaces in the lower ones, and add its own entries."""
    added = {*layer.files, *layer.links}
    emptied, removed = set[str](), set[str]()
    for name in added:
        directory, base = posixpath.split(name)
        if base == _OPAQUE:
            emptied.add(directory)
        else:
            removed.add(posixpath.join(directory, base.removeprefix(_WHITEOUT)))
    emptied |= removed
    directories = set(layer.directories)

    def stays(name: str) -> bool:
        is_kept = name not in removed and name not in directories
        while name and is_kept:
            is_kept = (name := posixpath.dirname(name)) not in emptied
        return is_kept

    def is_real(name: str) -> bool:
        return not posixpath.basename(name).startswith(_WHITEOUT)

    tree.files = {name: path for name, path in tree.files.items() if stays(name)}
    tree.links = {name: target for name, target in tree.links.items() if stays(name)}
    tree.directories = [*filter(stays, tree.directories), *layer.directories]
    tree.files |= {name: path for name, path in layer.files.items() if is_real(name)}
    tree.links |= {name: target for name, target in layer.links.items() if is_real(name)}
    tree.failures |= layer.failures
