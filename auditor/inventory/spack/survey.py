"""The MPIs of a store, an environment or a view."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from auditor.errors import UsageError
from auditor.inventory.spack.record import record_in
from auditor.inventory.spack.store import is_mpi, prefixes_if_a_store, prefixes_in, spec_at
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.node import Node, SpackError
from auditor.spec.spack.recipe import MPI_PROVIDERS

_LOCKFILE, _MANIFEST = "spack.lock", "spack.yaml"
_MANAGED = ("var", "spack", "environments")
_ELSEWHERE = "If its store is elsewhere, name that with --spack-store."


@dataclass
class Survey:
    root: Path
    prefixes: list[Path]
    absent: list[Node] = field(default_factory=list)
    """An environment's MPIs that are external, or not installed."""


def survey(path: Path, store: Path | None = None) -> Survey | None:
    """None for any other kind of path."""
    path = path.resolve()
    folder = path.parent if path.name in (_LOCKFILE, _MANIFEST) else path
    if not folder.is_dir() or record_in(folder):
        return None
    # An install may carry the environment that built it.
    is_an_install = folder == path and any(folder.glob("lib*/*.so*"))
    if not is_an_install and any(os.path.isfile(folder / name) for name in (_LOCKFILE, _MANIFEST)):
        return _environment(folder, store)
    prefixes = list(_behind_view(folder)) or prefixes_if_a_store(folder)
    if prefixes is None:
        return None
    if not (mpis := list(filter(is_mpi, prefixes))):
        raise UsageError(f"nothing to audit: no package that Spack installed in {path} is an MPI")
    return Survey(folder, mpis)


def _environment(folder: Path, store: Path | None) -> Survey:
    lockfile = folder / _LOCKFILE
    if not lockfile.is_file():
        raise UsageError(f"{folder} has no {_LOCKFILE}, so Spack has not installed it")
    try:
        nodes = concrete.nodes_of(concrete.load(lockfile))
    except SpackError as error:
        raise UsageError(f"{lockfile} {error}") from None
    stores = [store.resolve()] if store else list(_stores_of(folder))
    candidates = [each for view in folder.glob(".spack-env/*") for each in _behind_view(view)]
    candidates += [prefix for each in stores for prefix in prefixes_in(each)]
    installed = {spec.hash: each for each in reversed(candidates) if (spec := spec_at(each))}
    mpis = [
        node
        for node in nodes
        if node.name in MPI_PROVIDERS or (node.hash in installed and is_mpi(installed[node.hash]))
    ]
    found = Survey(
        folder,
        [installed[node.hash] for node in mpis if node.hash in installed],
        [node for node in mpis if node.hash not in installed],
    )
    if not mpis:
        raise UsageError(f"nothing to audit: {lockfile} names no MPI")
    if not found.prefixes:
        reasons = "".join(f"\n    {node.label} {why_absent(node)}" for node in mpis)
        raise UsageError(f"nothing to audit in {folder}:{reasons}")
    return found


def why_absent(node: Node) -> str:
    if node.is_external:
        return "is external, and not Spack's build. Audit its own prefix."
    return f"is not installed. {_ELSEWHERE}"


def _stores_of(environment: Path) -> Iterator[Path]:
    spack = Path(os.environ["SPACK_ROOT"]) if os.environ.get("SPACK_ROOT") else None
    if environment.parts[-4:-1] == _MANAGED:
        spack = environment.parents[3]
    with suppress(SpecError, *concrete.MALFORMED):
        settings = concrete.load(environment / _MANIFEST)["spack"]
        tree = (settings.get("config") or settings["config:"])["install_tree"]
        root = tree if isinstance(tree, str) else tree["root"]
        for name, folder in (("env", environment), ("spack", spack)):
            root = root.replace(f"${{{name}}}", f"${name}").replace(f"${name}", str(folder))
        yield (environment / os.path.expanduser(os.path.expandvars(root))).resolve()
    if spack:
        yield (spack / "opt/spack").resolve()


def _behind_view(view: Path) -> Iterator[Path]:
    """A view links to each package's record."""
    links = filter(Path.is_symlink, sorted(view.glob(".spack/*/spec.*")))
    return iter(dict.fromkeys(link.resolve().parents[1] for link in links if link.exists()))
