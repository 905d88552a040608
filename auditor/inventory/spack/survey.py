"""The MPIs of a store, an environment or a view."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.spack import SpackError, SpecNode
from auditor.core.paths import as_text, real_path
from auditor.inventory.spack import store as stores
from auditor.inventory.spack.store import record_in
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.manifest import read_settings
from auditor.spec.spack.recipe import MPI_PROVIDERS

_LOCKFILE, _MANIFEST = "spack.lock", "spack.yaml"
_MANAGED = ("var", "spack", "environments")


@dataclass(frozen=True)
class MissingInstall:
    label: str
    reason: str
    is_a_gap: bool = True
    """The verdict cannot be a pass without it."""


@dataclass(frozen=True)
class SpackInstalls:
    root: Path
    prefixes: list[Path]
    absent: list[MissingInstall]


def find_spack_installs(path: Path, store: Path | None = None) -> SpackInstalls | None:
    """None for any other kind of path."""
    path = real_path(path)
    if os.path.isfile(path) and (path.suffix == ".lock" or path.name == _MANIFEST):
        return _environment(path if path.suffix == ".lock" else path.with_name(_LOCKFILE), store)
    if not os.path.isdir(path) or record_in(path):
        return None
    if _is_environment(path):
        return _environment(path / _LOCKFILE, store)
    prefixes = _behind_view(path) or stores.prefixes_if_a_store(path)
    if prefixes is None:
        return None
    if not (mpis := list(filter(stores.may_be_mpi, prefixes))):
        raise UsageError(f"nothing to audit: no package that Spack installed in {path} is an MPI")
    locked = [
        MissingInstall(as_text(each), "may not be read.") for each in filter(stores.is_locked, mpis)
    ]
    return SpackInstalls(path, [each for each in mpis if not stores.is_locked(each)], locked)


def _is_environment(directory: Path) -> bool:
    """An install or a project may carry the environment that built it."""
    if not any(os.path.isfile(directory / name) for name in (_LOCKFILE, _MANIFEST)):
        return False
    return os.path.isdir(directory / ".spack-env") or not stores.has_own_libraries(directory)


def _environment(lockfile: Path, store: Path | None) -> SpackInstalls:
    directory = lockfile.parent
    if not lockfile.is_file():
        raise UsageError(f"{directory} has no {_LOCKFILE}, so Spack has not installed it")
    try:
        nodes = concrete.nodes_of(concrete.load(lockfile))
    except SpackError as error:
        raise UsageError(f"{lockfile} {error}") from None
    candidates = [each for view in directory.glob(".spack-env/*") for each in _behind_view(view)]
    for each in [real_path(store)] if store else _stores_of(directory):
        candidates += stores.prefixes_in(each)
    installed = {spec.hash: each for each in reversed(candidates) if (spec := stores.spec_at(each))}
    mpis = [
        node
        for node in nodes
        if node.name in MPI_PROVIDERS
        or (node.hash in installed and stores.may_be_mpi(installed[node.hash]))
    ]
    if not mpis:
        raise UsageError(f"nothing to audit: {lockfile} names no MPI")
    prefixes = [installed[node.hash] for node in mpis if node.hash in installed]
    return SpackInstalls(
        directory, prefixes, [_absence(node) for node in mpis if node.hash not in installed]
    )


def _absence(node: SpecNode) -> MissingInstall:
    if node.is_external:
        return MissingInstall(node.label, "is external. Audit its own prefix.", is_a_gap=False)
    reason = "is not installed. If its store is elsewhere, name that with --spack-store."
    return MissingInstall(node.label, reason)


def _stores_of(environment: Path) -> Iterator[Path]:
    spack = Path(os.environ["SPACK_ROOT"]) if os.environ.get("SPACK_ROOT") else None
    if environment.parts[-4:-1] == _MANAGED:
        spack = environment.parents[3]
    with suppress(SpecError, SpackError, *concrete.MALFORMED):
        tree = read_settings(environment / _MANIFEST, [])["config"]["install_tree"]
        root = tree if isinstance(tree, str) else tree["root"]
        for name, directory in (("env", environment), ("spack", spack)):
            root = root.replace(f"${{{name}}}", f"${name}").replace(f"${name}", str(directory))
        yield real_path(environment / os.path.expanduser(os.path.expandvars(root)))
    if spack:
        yield real_path(spack / "opt/spack")


def _behind_view(view: Path) -> list[Path]:
    """A view links to each package's record."""
    links = filter(os.path.islink, sorted(view.glob(".spack/*/spec.*")))
    return list(dict.fromkeys(link.resolve().parents[1] for link in links if os.path.isfile(link)))
