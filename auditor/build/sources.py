"""Pin, fetch, verify and unpack a build's sources and patches."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from auditor.build import process
from auditor.build.cache import cache_directory, cache_entry
from auditor.build.download import UrlCredentials, download
from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.core.credentials import variable_prefix
from auditor.core.errors import UsageError
from auditor.core.files import file_digest, remove_tree, tree_digest
from auditor.core.model.provenance import SourceRecord
from auditor.core.resources import DEFAULT_OUT
from auditor.spec.catalogue import SourcePin, catalogue
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.variant import Source, Variant

_IGNORED_NAMES = (".git", DEFAULT_OUT.name)
_PACKAGE_VERSION = re.compile(rb"^PACKAGE_VERSION='(\d[^']*)'$", re.MULTILINE)


@dataclass(frozen=True)
class SourceInput:
    name: str
    version: str | None
    location: Path | SourcePin
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The credentials from the variant's URL, by variable name."""

    @property
    def origin(self) -> str:
        if isinstance(self.location, Path):
            return str(self.location)
        if package := self.location.debian:
            return f"Debian {package.suite}, source package {package.package}"
        return str(self.location.url)

    @cached_property
    def sha256(self) -> str:
        """The digest, which is known without a download so that a cached build needs no network."""
        return self.current_sha256()

    def current_sha256(self) -> str:
        if isinstance(self.location, SourcePin):
            return self.location.sha256
        if self.location.is_dir():
            return tree_digest(self.location, _IGNORED_NAMES)
        return file_digest(self.location)

    @property
    def record(self) -> SourceRecord:
        name = f"{self.name} {self.version}" if self.version else self.name
        return SourceRecord(name=name, origin=self.origin, sha256=self.sha256)


def source_trees(variant: Variant, toolchain: Toolchain) -> list[SourceInput]:
    trees = [_source_tree("mpich", variant.mpich.version, variant.mpich.source)]
    if ucx_provider(variant, toolchain) == "source":
        trees.append(_source_tree("ucx", variant.ucx.version, variant.ucx.source))
    return trees


def patches(variant: Variant) -> list[SourceInput]:
    numbered = enumerate(variant.mpich.patches, 1)
    return [SourceInput(f"patch {number}", None, Path(patch)) for number, patch in numbered]


def _source_tree(project: str, version: str | None, source: Source | None) -> SourceInput:
    if source is None:
        return SourceInput(project, version, catalogue(project)[str(version)])
    if source.path:
        return SourceInput(project, version, Path(source.path))
    pin = SourcePin(url=source.url, sha256=str(source.sha256))
    return SourceInput(project, version, pin, source.credentials)


def check_outside_sources(trees: list[SourceInput], out: Path) -> None:
    """Refuse to write results inside a source directory, since all of it is hashed and copied."""
    for source in (tree.location.resolve() for tree in trees if isinstance(tree.location, Path)):
        for directory in (out.resolve(), cache_directory().resolve()):
            below_source = directory.parts[len(source.parts) :]
            if directory.is_relative_to(source) and DEFAULT_OUT.name not in below_source:
                raise UsageError(
                    f"{directory} lies inside the source {source}; choose another directory"
                )


def unpack(tree: SourceInput, target: Path, log: BuildLog, mirrors: Mirrors = NO_MIRRORS) -> None:
    """Copy or extract the source, and keep its mtimes so that make does not rerun autotools."""
    location = tree.location
    if isinstance(location, SourcePin):
        with cached_download(tree, location, log, mirrors) as archive:
            _extract(archive, target, log)
    elif location.is_dir():
        ignore = shutil.ignore_patterns(*_IGNORED_NAMES)
        shutil.copytree(location, target, symlinks=True, ignore=ignore)
    else:
        _extract(location, target, log)
    _check_is_release(tree, target, log)


@contextmanager
def cached_download(
    tree: SourceInput, pin: SourcePin, log: BuildLog, mirrors: Mirrors
) -> Iterator[Path]:
    def fetch(directory: Path) -> None:
        credentials = UrlCredentials(variable_prefix(tree.name), tree.credentials)
        download(pin, tree.origin, directory / "archive", log, mirrors, credentials)

    def is_intact(directory: Path) -> bool:
        archive = directory / "archive"
        return archive.is_file() and file_digest(archive) == pin.sha256

    with cache_entry(
        "sources", pin.sha256, fetch, log, description=tree.record.name, is_valid=is_intact
    ) as directory:
        yield directory / "archive"


def _extract(archive: Path, target: Path, log: BuildLog) -> None:
    scratch = target.with_suffix(".unpacking")
    scratch.mkdir()
    log.run_on_host(*process.untar_command(archive, scratch))
    directories = [path for path in scratch.iterdir() if not path.is_symlink() and path.is_dir()]
    has_top_directory = len(directories) == 1 and not (scratch / "configure").exists()
    (directories[0] if has_top_directory else scratch).rename(target)
    remove_tree(scratch)


def _check_is_release(tree: SourceInput, directory: Path, log: BuildLog) -> None:
    """Check that the source is a clean release of its declared version, which selects the flags."""
    configure = directory / "configure"
    if not configure.is_file():
        advice = "Use a release tarball, or run ./autogen.sh in the checkout first."
        raise PhaseError(log.phase, f"{tree.origin} has no configure script. {advice}")
    if (directory / "config.status").exists():
        advice = "Its old objects would be installed; run `make distclean` in it."
        raise PhaseError(log.phase, f"{tree.origin} is already configured. {advice}")
    match = _PACKAGE_VERSION.search(configure.read_bytes())
    actual = match.group(1).decode(errors="replace") if match else None
    # UCX's configure omits the patch level.
    if actual and tree.version and not f"{tree.version}.".startswith(f"{actual}."):
        mismatch = f"{tree.origin} is {tree.name} {actual}, not {tree.version}"
        raise PhaseError(log.phase, f"{mismatch}. Set {tree.name}.version: {actual}")
