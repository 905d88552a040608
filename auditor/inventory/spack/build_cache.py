"""Find the MPIs in a Spack build cache on disk, and open each with its dependencies' tarballs."""

import gzip
import json
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from auditor.core.errors import NothingToAuditError
from auditor.core.files import file_digest
from auditor.core.model.prefix import normalize_path
from auditor.core.model.spack import SpackError, SpecNode
from auditor.core.paths import as_text, is_inaccessible
from auditor.formats.packages.entry import PackageError
from auditor.inventory.dependencies import Surroundings
from auditor.inventory.scan import unreadable_file
from auditor.inventory.source import FoundInstall, MissingInstall, Source, Survey, SurveyOptions
from auditor.inventory.spack.dependencies import spack_package
from auditor.inventory.spack.store import read_spec_file, short_label, spec_file_name
from auditor.inventory.target.file_systems import UnpackedFiles
from auditor.inventory.tree import Tree, subtree
from auditor.inventory.unpack import unpack
from auditor.spec.spack import concrete
from auditor.spec.spack.recipe import MPI_PROVIDERS

_LAYOUT_2, _LAYOUT_3 = "build_cache", "v3/manifests/spec"
_BUILD_INFO = ".spack/binary_distribution"
_RECORD_NAME = re.compile(r"(.*)-([a-z2-7]{32})\.spec\.(json(\.sig)?|manifest\.json)")
_SIGNED = re.compile(
    rb"-----BEGIN PGP SIGNED MESSAGE-----.*?\n\r?\n(.*)-----BEGIN PGP SIGNATURE-----", re.DOTALL
)
_MPI_NAME = re.compile(f"(^|-)({'|'.join(MPI_PROVIDERS)})-")
_DAMAGED = (OSError, ValueError, EOFError, zlib.error, SpackError, *concrete.MALFORMED)
_MAX_TARBALL_DEPTH = 5


@dataclass(frozen=True)
class _Entry:
    spec: SpecNode
    tarball: Path
    sha256: str


class BuildCache:
    def __init__(self, mirror: Path) -> None:
        self._mirror = mirror
        # After `spack buildcache migrate` both layouts are there, and Spack takes the newer.
        paths = [*sorted(mirror.glob(f"{_LAYOUT_2}/*")), *sorted(mirror.glob(f"{_LAYOUT_3}/*/*"))]
        matches = ((_RECORD_NAME.fullmatch(path.name), path) for path in paths)
        self.records = {match[2]: path for match, path in matches if match}
        self._tarballs = {path.name: path for path in mirror.glob(f"{_LAYOUT_2}/*/*/*/*.spack")}

    def entry(self, spec_hash: str) -> _Entry:
        """Raise SpackError if the records are damaged."""
        path = self.records[spec_hash]
        try:
            record = _read_json(path)
            if path.name.endswith(".manifest.json"):
                return self._from_manifest(record)
            name = f"{path.name.rpartition('.spec.')[0]}.spack"
            tarball = self._tarballs.get(name, path.with_name(name))
            checksum = str(record["binary_cache_checksum"]["hash"])
            return _Entry(concrete.nodes_of(record)[0], tarball, checksum)
        except _DAMAGED as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SpackError(f"{as_text(path.name)} cannot be read: {reason}") from None

    def _from_manifest(self, manifest: Any) -> _Entry:
        blobs = {blob["mediaType"].split(".")[2]: blob for blob in manifest["data"]}
        spec = _read_json(self._blob_path(blobs["spec"]), blobs["spec"]["compression"])
        tarball = blobs["install"]
        return _Entry(concrete.nodes_of(spec)[0], self._blob_path(tarball), tarball["checksum"])

    def _blob_path(self, blob: Any) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", checksum := str(blob["checksum"])):
            raise ValueError(f"{checksum!r} is not a sha256")
        return self._mirror / "blobs/sha256" / checksum[:2] / checksum


def _read_json(path: Path, compression: str = "none") -> Any:
    """A signature is skipped, not checked."""
    with gzip.open(path) if compression == "gzip" else path.open("rb") as stream:
        content = stream.read(concrete.MAX_FILE_BYTES)
    return json.loads(match[1] if (match := _SIGNED.match(content)) else content)


def _mirror_at(path: Path) -> Path | None:
    mirror = path.parent if path.name in (_LAYOUT_2, "v3") else path
    has_records = any(mirror.glob(f"{_LAYOUT_2}/*.spec.json*")) or any(mirror.glob(_LAYOUT_3))
    return mirror if has_records else None


def find_in_build_cache(path: Path, options: SurveyOptions) -> Survey | None:
    if not (mirror := _mirror_at(path)):
        return None
    cache, installs = BuildCache(mirror), []
    hidden = filter(is_inaccessible, sorted(mirror.glob(f"{_LAYOUT_3}/*/")))
    missing = [MissingInstall(as_text(directory), "is not readable.") for directory in hidden]
    for spec_hash, record in cache.records.items():
        try:
            entry = cache.entry(spec_hash) if _MPI_NAME.search(record.name) else None
        except SpackError as error:
            missing.append(MissingInstall(f"/{spec_hash[:7]}", f"is damaged: {error}."))
            continue
        if entry and entry.spec.name in MPI_PROVIDERS:
            base = f"{entry.spec.name}-{entry.spec.version}-{spec_hash[:7]}"
            opener = partial(_open_entry, cache, entry, options)
            installs.append(FoundInstall(short_label(entry.spec), base, opener))
    if not installs and not missing:
        raise NothingToAuditError(f"nothing to audit: the build cache {path} has no MPI")
    return Survey(path, sorted(installs, key=lambda install: install.label), missing)


def _open_entry(cache: BuildCache, entry: _Entry, options: SurveyOptions, scratch: Path) -> Source:
    tree, digests = _unpack_entry(entry, options, scratch)
    source = tarball_source(tree, options, scratch, cache) or Source([entry.tarball], tree)
    return replace(source, digests=digests | source.digests)


def _unpack_entry(
    entry: _Entry, options: SurveyOptions, scratch: Path
) -> tuple[Tree, dict[str, str]]:
    tree = unpack(entry.tarball, "tar", scratch, options.max_unpacked)
    if tree.failures:
        return tree, {}
    if (digest := file_digest(entry.tarball)) != entry.sha256:
        error = PackageError("its checksum is not the one in the cache's records")
        tree.failures[as_text(entry.tarball.name)] = error
    return tree, {as_text(entry.tarball): digest}


def _as_prefix(tree: Tree) -> tuple[Tree, str] | None:
    """Return a cache tarball's files relative to their prefix, and that prefix with its padding."""
    tops = [name.removesuffix(_BUILD_INFO) for name in tree.files if name.endswith(_BUILD_INFO)]
    if len(tops) != 1 or not all(name.startswith(tops[0]) for name in (*tree.files, *tree.links)):
        return None
    inner = subtree(tree, tops[0])
    try:
        info = yaml.safe_load(inner.read_text(_BUILD_INFO))
        return inner, normalize_path(
            posixpath.join("/", info["buildpath"], info["relative_prefix"])
        )
    except (yaml.YAMLError, *concrete.MALFORMED):
        inner.failures[_BUILD_INFO] = ValueError("it does not name the prefix")
        return inner, normalize_path(f"/{tops[0]}")


def tarball_source(
    tree: Tree, options: SurveyOptions, scratch: Path, cache: BuildCache | None = None
) -> Source | None:
    """Return None if the unpacked tarball is not from a build cache."""
    if not (relocated := _as_prefix(tree)):
        return None
    inner, prefix = relocated
    mirrors = filter(None, map(_mirror_at, tree.root.parents[:_MAX_TARBALL_DEPTH]))
    cache = cache or next(map(BuildCache, mirrors), None)
    source = Source([tree.root], inner, prefix)
    try:
        name = spec_file_name(inner)
        spec = read_spec_file(inner.files[name], name) if name else None
    except SpackError:
        # The scan reports it.
        return source
    return _with_dependencies(source, spec, cache, options, scratch) if spec and cache else source


def _with_dependencies(
    source: Source, spec: SpecNode, cache: BuildCache, options: SurveyOptions, scratch: Path
) -> Source:
    assert source.tree
    assert source.prefix
    store, packages = Tree(source.tree.root), {}
    unreadable, missing, digests = [], {}, dict[str, str]()
    _mount(store, source.tree, source.prefix)
    # A dependency may have been built in another store, and relocated before this package was.
    places = _prefixes_by_hash(source.tree)
    for node in _link_dependencies(spec):
        if not node.hash or node.hash not in cache.records:
            missing[short_label(node)] = "is not in this build cache"
            continue
        try:
            tree, digest = _unpack_entry(cache.entry(node.hash), options, scratch)
        except SpackError as error:
            unreadable.append(unreadable_file(f"^{node.name}", error))
            continue
        digests |= digest
        inner, own_prefix = _as_prefix(tree) or (tree, "/")
        prefix = places.get(node.hash, own_prefix)
        unreadable += (unreadable_file(f"^{node.name}", error) for error in inner.failures.values())
        packages[prefix] = spack_package(posixpath.basename(prefix), node)
        _mount(store, inner, prefix)
    surroundings = Surroundings(UnpackedFiles(store), source.prefix, packages.get)
    return replace(
        source,
        surroundings=surroundings,
        unreadable=unreadable,
        missing_dependencies=missing,
        digests=digests,
    )


def _prefixes_by_hash(tree: Tree) -> dict[str, str]:
    try:
        places = yaml.safe_load(tree.read_text(_BUILD_INFO))["hash_to_prefix"]
        return {str(key): normalize_path(path) for key, path in places.items()}
    except (yaml.YAMLError, *concrete.MALFORMED):
        return {}


def _link_dependencies(spec: SpecNode) -> Iterator[SpecNode]:
    return (node for node in spec.walk() if node is not spec and not node.is_external)


def _mount(store: Tree, tree: Tree, prefix: str) -> None:
    top = f"{prefix}/".lstrip("/")
    store.files |= {top + name: path for name, path in tree.files.items()}
    store.links |= {top + name: target for name, target in tree.links.items()}
