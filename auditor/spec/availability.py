"""Check that a variant's sources, patches and mounts exist. Builds need them; audits do not."""

from collections.abc import Iterator
from pathlib import Path

from auditor.core.files import file_digest
from auditor.core.units import release_series
from auditor.spec.catalogue import catalogue
from auditor.spec.conflicts import Conflict
from auditor.spec.problems import did_you_mean
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.toolchain_limits import unfit_toolchain
from auditor.spec.variant import Source, Variant

_OLDEST_MPICH, _NEWEST_MPICH = (4, 0), (5, 0)
_RELATIVE_PATH_HINT = "A relative path starts from the directory of the YAML file."


def missing_inputs(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    yield from unfit_toolchain(variant, toolchain)
    mpich = variant.mpich
    if _OLDEST_MPICH <= release_series(mpich.version) <= _NEWEST_MPICH:
        yield from _check_source("mpich", mpich.version, mpich.source)
    else:
        message = f"the recipe covers MPICH 4.0 to 5.0, not {mpich.version}"
        yield Conflict("mpich.version", message, did_you_mean("", catalogue("mpich")))
    if ucx_provider(variant, toolchain) == "source":
        yield from _check_source("ucx", variant.ucx.version, variant.ucx.source)
    for host in toolchain.mounts.values():
        if not Path(host).is_dir():
            message = f"{toolchain.name} mounts {host}, which is not a directory"
            yield Conflict("toolchain", message, _RELATIVE_PATH_HINT)
    for patch in map(Path, mpich.patches):
        if not patch.is_file():
            reason = "is not a file" if patch.exists() else "does not exist"
            yield Conflict("mpich.patches", f"{patch} {reason}", _RELATIVE_PATH_HINT)


def _check_source(project: str, version: str | None, source: Source | None) -> Iterator[Conflict]:
    if source is None and version not in (known := catalogue(project)):
        yield Conflict(
            f"{project}.version {project}.source",
            f"the catalogue has no {project} {version}" if version else "is required",
            f"{did_you_mean(version or '', known)} Or set {project}.source.",
        )
    if source is None or source.path is None:
        return
    key, path = f"{project}.source", Path(source.path)
    if not path.exists():
        yield Conflict(key, f"{path} does not exist", _RELATIVE_PATH_HINT)
    elif path.is_dir() and source.sha256:
        yield Conflict(key, "a directory has no checksum", "Remove sha256, or use a tarball.")
    elif source.sha256 and (digest := file_digest(path)) != source.sha256:
        yield Conflict(key, f"{path} has the wrong checksum", f"Its sha256 is {digest}.")
