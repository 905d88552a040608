"""Find the MPI installs in a Spack store, environment or view."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.spack import SpackError, SpecNode
from auditor.core.paths import as_text, is_inaccessible, real_path
from auditor.inventory.source import FoundInstall, MissingInstall, Source, Survey
from auditor.inventory.spack import store as stores
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.manifest import read_settings
from auditor.spec.spack.recipe import MPI_PROVIDERS

_LOCKFILE, _MANIFEST = "spack.lock", "spack.yaml"
_MANAGED_ENVIRONMENTS = ("var", "spack", "environments")


def find_spack_installs(path: Path, store: Path | None = None) -> Survey | None:
    """Return None if the path is not a Spack store, environment or view."""
    path = real_path(path)
    if os.path.isfile(path) and (path.suffix == ".lock" or path.name == _MANIFEST):
        lockfile = path if path.suffix == ".lock" else path.with_name(_LOCKFILE)
        return _environment_installs(lockfile, store)
    if not os.path.isdir(path) or stores.find_spec_file(path):
        return None
    if _is_environment(path):
        return _environment_installs(path / _LOCKFILE, store)
    prefixes = _view_prefixes(path) or stores.prefixes_if_store(path)
    if prefixes is None:
        return None
    if not (mpis := list(filter(stores.may_be_mpi, prefixes))):
        raise UsageError(f"nothing to audit: no package that Spack installed in {path} is an MPI")
    readable = [mpi for mpi in mpis if not is_inaccessible(mpi)]
    missing = [MissingInstall(as_text(p), "is not readable.") for p in mpis if p not in readable]
    return _survey(path, readable, missing)


def _survey(root: Path, prefixes: list[Path], missing: list[MissingInstall]) -> Survey:
    def found(prefix: Path) -> FoundInstall:
        spec = stores.installed_spec(prefix)
        label = stores.short_label(spec) if spec and spec.hash else as_text(prefix.name)
        base = as_text(os.path.relpath(prefix, root))
        return FoundInstall(label, base, lambda _: Source([prefix]))

    return Survey(root, list(map(found, prefixes)), missing)


def _is_environment(directory: Path) -> bool:
    if not any(os.path.isfile(directory / name) for name in (_LOCKFILE, _MANIFEST)):
        return False
    # An ordinary install or project may carry the manifest that it was built from.
    return os.path.isdir(directory / ".spack-env") or not stores.has_own_libraries(directory)


def _environment_installs(lockfile: Path, store: Path | None) -> Survey:
    directory = lockfile.parent
    if not lockfile.is_file():
        raise UsageError(f"{directory} has no {_LOCKFILE}, so Spack has not installed it")
    try:
        nodes = concrete.nodes_of(concrete.load(lockfile))
    except SpackError as error:
        raise UsageError(f"{lockfile} {error}") from None
    candidates = [path for view in directory.glob(".spack-env/*") for path in _view_prefixes(view)]
    for root in [real_path(store)] if store else _candidate_stores(directory):
        candidates += stores.list_prefixes(root)
    installed = {spec.hash: p for p in reversed(candidates) if (spec := stores.installed_spec(p))}
    mpis = [
        node
        for node in nodes
        if node.name in MPI_PROVIDERS
        or (node.hash in installed and stores.may_be_mpi(installed[node.hash]))
    ]
    if not mpis:
        raise UsageError(f"nothing to audit: {lockfile} names no MPI")
    prefixes = [installed[node.hash] for node in mpis if node.hash in installed]
    missing = [_missing_install(node) for node in mpis if node.hash not in installed]
    return _survey(directory, prefixes, missing)


def _missing_install(node: SpecNode) -> MissingInstall:
    if node.is_external:
        return MissingInstall(node.label, "is external. Audit its own prefix.", is_a_gap=False)
    reason = "is not installed. If it is in another store, name that with --spack-store."
    return MissingInstall(node.label, reason)


def _candidate_stores(environment: Path) -> Iterator[Path]:
    spack = Path(os.environ["SPACK_ROOT"]) if os.environ.get("SPACK_ROOT") else None
    if environment.parts[-4:-1] == _MANAGED_ENVIRONMENTS:
        spack = environment.parents[3]
    with suppress(SpecError, SpackError, *concrete.MALFORMED):
        tree = read_settings(environment / _MANIFEST, [])["config"]["install_tree"]
        root = tree if isinstance(tree, str) else tree["root"]
        for name, directory in (("env", environment), ("spack", spack)):
            root = root.replace(f"${{{name}}}", f"${name}").replace(f"${name}", str(directory))
        yield real_path(environment / os.path.expanduser(os.path.expandvars(root)))
    if spack:
        yield real_path(spack / "opt/spack")


def _view_prefixes(view: Path) -> list[Path]:
    """Return the prefixes behind a view, which links to each package's spec file."""
    links = filter(os.path.islink, sorted(view.glob(".spack/*/spec.*")))
    return list(dict.fromkeys(link.resolve().parents[1] for link in links if os.path.isfile(link)))
