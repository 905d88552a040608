"""Find the MPIs in a container image. The rest of the image is their target."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from auditor.core.errors import NothingToAuditError
from auditor.core.files import file_digest
from auditor.core.model.install import Package, is_core_library_name
from auditor.core.model.spack import SpackError
from auditor.core.model.system import Root
from auditor.core.paths import as_text
from auditor.inventory.conda_environment import NOT_IN_BASE
from auditor.inventory.dependencies import Surroundings
from auditor.inventory.image import read_image
from auditor.inventory.packages import control_fields, source_package
from auditor.inventory.source import FoundInstall, Source, Survey, SurveyOptions
from auditor.inventory.spack.dependencies import spack_package
from auditor.inventory.spack.store import read_spec_file
from auditor.inventory.target.file_systems import UnpackedFiles
from auditor.inventory.target.open import describe_system
from auditor.inventory.tree import Tree, subtree
from auditor.spec.spack.concrete import RECORDS

_SHARED_PREFIXES = ("", "usr", "usr/local", "opt")
_BELOW_PREFIX = re.compile(r"(?:(.*)/)?lib(?:64)?/(?:[^/]+/)?[^/]+")
_DPKG = "var/lib/dpkg"
# What `make install` of MPICH, its derivatives or Open MPI puts in a prefix that it shares.
_MPI_FILE = re.compile(
    r"bin/(mpi(c|f|exec|run|vars|name)|hydra_|parkill|ompi|orte|prte|opal_|osh|shmem)[^/]*"
    r"|lib(64)?/([^/]+/)?lib(p?mpi|fmpich|mpl\.|opa\.|yaksa|open-|ompi|mca_|oshmem|prrte)[^/]*"
    r"|(lib(64)?|share|include)/([^/]+/)?(openmpi|mpich|prte)/.*|include/mpi[^/]*"
    r"|lib(64)?/([^/]+/)?pkgconfig/(mpich|mvapich|ompi|orte|yaksa)[^/]*"
)


def find_in_image(
    outer: Tree, options: SurveyOptions, scratch: Path, digests: dict[str, str] | None = None
) -> Survey:
    """`digests` has the archive's. A directory is identified by those of all its files."""
    digests = digests or {as_text(path): file_digest(path) for path in outer.files.values()}
    image = read_image(outer, scratch, options.max_unpacked)
    tree, files = image.tree, UnpackedFiles(image.tree)
    if not (libraries := [name for name in sorted(tree.files) if _is_mpi(name, tree)]):
        damage = "".join(f"\n    {name}: {error}" for name, error in tree.failures.items())
        raise NothingToAuditError(f"nothing to audit: the image {outer.root} has no MPI{damage}")
    system = describe_system(files, as_text(outer.root.name), outer.root, image.environment)
    system = system._replace(facts=system.facts.model_copy(update={"is_image": True}))
    common = Source([outer.root], digests=digests, image=system)
    owned, installs = _debian_packages(tree, system.root), dict[str, FoundInstall]()
    for library in libraries:
        if package := next((package for package in owned if library in owned[package]), None):
            label, base = f"{package[0]} {package[1]}", "."
            opener = partial(_open_debian, common, tree, package, owned[package])
        elif (prefix := _prefix_of(library)) in _SHARED_PREFIXES:
            label, base = f"/{prefix}", "."
            unowned = {*tree.files, *tree.links}.difference(*owned.values())
            opener = partial(_open_shared, common, tree, prefix, unowned)
        else:
            label, base = f"/{prefix}", prefix
            opener = partial(_open_prefix, common, tree, files, prefix)
        installs.setdefault(label, FoundInstall(label, base, opener))
    return Survey(outer.root, list(installs.values()))


def _is_mpi(name: str, tree: Tree) -> bool:
    """conda's package cache has a second copy, which nothing loads."""
    base, is_cached, _ = name.rpartition("/pkgs/")
    if not is_core_library_name(posixpath.basename(name)):
        return False
    return not (is_cached and f"{base}/conda-meta" in tree.directories)


def _prefix_of(library: str) -> str:
    match = _BELOW_PREFIX.fullmatch(library)
    return match[1] or "" if match else posixpath.dirname(library)


def _debian_packages(tree: Tree, root: Root) -> dict[tuple[str, str], set[str]]:
    """Return the real paths of the files of each source package that has an MPI library."""
    lists: dict[tuple[str, str], list[str]] = defaultdict(list)
    for paragraph in tree.read_text(f"{_DPKG}/status").split("\n\n"):
        fields = control_fields(paragraph)
        name, machine = fields.get("Package", ""), fields.get("Architecture")
        for stem in (name, f"{name}:{machine}"):
            paths = tree.read_text(f"{_DPKG}/info/{stem}.list").splitlines()
            lists[source_package(fields)] += paths
    return {
        package: set(_real_names(paths, root))
        for package, paths in lists.items()
        if any(is_core_library_name(posixpath.basename(path)) for path in paths)
    }


def _real_names(paths: Iterable[str], root: Root) -> Iterator[str]:
    for directory, name in map(posixpath.split, paths):
        yield posixpath.join(root.find(directory).path, name)[1:]


def _selection(tree: Tree, names: set[str]) -> Tree:
    return replace(
        tree,
        files={name: path for name, path in tree.files.items() if name in names},
        links={name: target for name, target in tree.links.items() if name in names},
        directories=[name for name in tree.directories if name in names],
        failures=dict(tree.failures),
    )


def _open_debian(
    common: Source, tree: Tree, package: tuple[str, str], names: set[str], _scratch: Path
) -> Source:
    name, version = package
    owner = Package(label=f"{name} {version}", profile="debian", name=name, version=version)
    selected = _selection(tree, names)
    return replace(common, tree=selected, prefix="/usr", root_destination="/", package=owner)


def _open_shared(
    common: Source, tree: Tree, prefix: str, names: set[str], _scratch: Path
) -> Source:
    top = f"{prefix}/".lstrip("/")
    own = {name for name in names if name.startswith(top) and _MPI_FILE.fullmatch(name, len(top))}
    own |= {
        n for n in names if is_core_library_name(posixpath.basename(n)) and _prefix_of(n) == prefix
    }
    return replace(common, tree=_selection(tree, own), prefix=f"/{prefix}", root_destination="/")


def _open_prefix(
    common: Source, tree: Tree, files: UnpackedFiles, prefix: str, _scratch: Path
) -> Source:
    own = subtree(tree, f"{prefix}/")
    if "conda-meta" in own.directories:
        names = (*own.files, *own.links, *own.directories)
        own = _selection(own, {name for name in names if name.partition("/")[0] not in NOT_IN_BASE})
    surroundings = Surroundings(files, f"/{prefix}", partial(_package_at, tree, files))
    library_path = common.image.facts.library_path if common.image else []
    return replace(
        common, tree=own, prefix=f"/{prefix}", surroundings=surroundings, library_path=library_path
    )


def _package_at(tree: Tree, files: UnpackedFiles, directory: str) -> Package | None:
    """Any prefix of its own counts as a dependency. A shared one is part of the target."""
    for name in filter(tree.files.__contains__, (f"{directory[1:]}/{name}" for name in RECORDS)):
        spec = None
        with suppress(SpackError):
            spec = read_spec_file(tree.files[name], name)
        return spack_package(PurePosixPath(directory).name, spec)
    if directory[1:] in _SHARED_PREFIXES or {"lib", "lib64"}.isdisjoint(files.names(directory)):
        return None
    names = (part for part in reversed(directory.split("/")) if not part[:1].isdigit())
    return Package(label=directory, profile="generic", name=next(names).partition("-")[0])
