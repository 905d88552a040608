"""Pin, fetch, verify and unpack a build's sources and patches."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from pathlib import Path

from auditor.build import process
from auditor.build.cache import cache_directory, cache_entry
from auditor.build.download import (
    DownloadError,
    UrlCredentials,
    download,
    download_from_mirror,
    file_name,
)
from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.core.credentials import variable_prefix
from auditor.core.errors import UsageError
from auditor.core.files import file_digest, remove_tree, tree_digest, value_digest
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
    location: Path | list[SourcePin]
    """A local file or directory, or the origins to try."""
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The credentials from the variant's URL, by variable name."""

    @property
    def origin(self) -> str:
        return str(self.location) if isinstance(self.location, Path) else self._likely_pin.origin

    @cached_property
    def sha256(self) -> str:
        """The digest in a build's key. It needs no download, and is the same for every origin."""
        return self.current_sha256()

    def current_sha256(self) -> str:
        if not isinstance(self.location, Path):
            digests = [pin.sha256 for pin in self.location]
            return value_digest(digests) if len(digests) > 1 else digests[0]
        if self.location.is_dir():
            return tree_digest(self.location, _IGNORED_NAMES)
        return file_digest(self.location)

    @property
    def url_credentials(self) -> UrlCredentials:
        return UrlCredentials(variable_prefix(self.name), self.credentials)

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def record(self) -> SourceRecord:
        if isinstance(self.location, Path):
            return SourceRecord(name=self.label, origin=self.origin, sha256=self.sha256)
        return self.record_of(self._likely_pin)

    def record_of(self, pin: SourcePin) -> SourceRecord:
        return SourceRecord(name=self.label, origin=pin.origin, sha256=pin.sha256)

    @property
    def pins(self) -> list[SourcePin]:
        """The origins, starting with any that is already in the cache."""
        pins = [] if isinstance(self.location, Path) else self.location
        return sorted(pins, key=lambda pin: not is_cached(pin))

    @property
    def _likely_pin(self) -> SourcePin:
        return self.pins[0]


def is_cached(pin: SourcePin) -> bool:
    return (cache_directory() / "sources" / pin.sha256).is_dir()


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
    return SourceInput(project, version, [pin], source.credentials)


def check_outside_inputs(trees: list[SourceInput], toolchain: Toolchain, out: Path) -> None:
    """Refuse to write results inside a source or a mount, since all of it is hashed and copied."""
    for directory in (out.resolve(), cache_directory().resolve()):
        for mount in toolchain.mounts.values():
            if directory.is_relative_to(Path(mount).resolve()):
                raise UsageError(
                    f"{directory} lies inside the mount {mount}; choose another directory"
                )
        for source in (t.location.resolve() for t in trees if isinstance(t.location, Path)):
            below_source = directory.parts[len(source.parts) :]
            if directory.is_relative_to(source) and DEFAULT_OUT.name not in below_source:
                raise UsageError(
                    f"{directory} lies inside the source {source}; choose another directory"
                )


def unpack(
    tree: SourceInput, target: Path, log: BuildLog, mirrors: Mirrors = NO_MIRRORS
) -> SourceRecord:
    """Copy or extract the source, and keep its mtimes so that make does not rerun autotools."""
    location, record = tree.location, tree.record
    if not isinstance(location, Path):
        with cached_download(tree, log, mirrors) as (pin, archive):
            _extract(archive, target, log)
            record = tree.record_of(pin)
    elif location.is_dir():
        ignore = shutil.ignore_patterns(*_IGNORED_NAMES)
        shutil.copytree(location, target, symlinks=True, ignore=ignore)
    else:
        _extract(location, target, log)
    _check_is_release(tree, target, log)
    return record


@contextmanager
def cached_download(
    tree: SourceInput, log: BuildLog, mirrors: Mirrors
) -> Iterator[tuple[SourcePin, Path]]:
    """Yield the first origin that works, and its archive. The source mirror comes before any."""
    auth = tree.url_credentials
    pins, errors = tree.pins, list[DownloadError]()
    fetchers = [partial(download_from_mirror, mirrors=mirrors)] if mirrors.sources else []
    fetchers += [partial(download, mirrors=mirrors, auth=auth)]
    with ExitStack() as stack:
        for fetch, pin in product(fetchers, pins):
            try:
                archive = stack.enter_context(_cached_archive(tree, pin, fetch, log))
            except DownloadError as error:
                errors.append(error)
            else:
                yield pin, archive
                return
    advice = [f"Fetch {file_name(pins[0])} elsewhere, and pass its directory to --source-mirror."]
    if unset := auth.missing(pins[0].url or ""):
        advice.insert(0, f"Set {' and '.join(unset)}, or add the host to ~/.netrc.")
    # The origins' own errors are the ones to act on, so they come before the mirror's.
    errors = errors[-len(pins) :] + errors[: -len(pins)]
    raise PhaseError(log.phase, "\n".join([*map(str, errors), *advice]), errors[0].transient)


@contextmanager
def _cached_archive(
    tree: SourceInput,
    pin: SourcePin,
    fetch: Callable[[SourcePin, Path, BuildLog], None],
    log: BuildLog,
) -> Iterator[Path]:
    def make(directory: Path) -> None:
        fetch(pin, directory / "archive", log)

    def is_intact(directory: Path) -> bool:
        archive = directory / "archive"
        return archive.is_file() and file_digest(archive) == pin.sha256

    with cache_entry(
        "sources", pin.sha256, make, log, description=tree.label, is_valid=is_intact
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
