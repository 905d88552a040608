"""Debian, conda and source mirrors, for sites without internet access."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from auditor.core.credentials import MASK, credentials_in, mask_credentials
from auditor.core.errors import UsageError
from auditor.spec.toolchain import Bootstrap

_DEBIAN_VARIABLE, _SOURCE_VARIABLE = "MPIAUDIT_DEBIAN_MIRROR", "MPIAUDIT_SOURCE_MIRROR"
_CONDA_VARIABLE = "MPIAUDIT_CONDA_MIRROR"
_DEFAULT_SUITE = ""
_SUITE_AND_URL = re.compile(r"(?:([\w.-]+)=)?(.*)", re.DOTALL)
_URL = re.compile(r"(?:https?://[\w.:\[\]-]+|file://)(?:/[\w.~%+=:@/-]*)?", re.ASCII)


@dataclass(frozen=True)
class Mirrors:
    debian: Mapping[str, str] = field(default_factory=dict)
    """The URL for each suite."""
    sources: str | None = None
    conda: str | None = None
    """The URL of a copy of the conda-forge channel."""

    def url_for(self, suite: str) -> str | None:
        return self.debian.get(suite) or self.debian.get(_DEFAULT_SUITE)

    def apt_sources(self, bootstrap: Bootstrap) -> list[str]:
        """Return the lines of a sources.list, or no lines if the suite has no mirror."""
        if not (url := self.url_for(bootstrap.suite)):
            return []
        urls = {bootstrap.suite: url}
        # Security updates are a separate archive, which the default mirror does not serve.
        security = f"{bootstrap.suite}-security"
        if bootstrap.security_updates and security in self.debian:
            urls[security] = self.debian[security]
        # Frozen and archived mirrors have expired Release files. Signatures are still checked.
        return [
            f"deb [check-valid-until=no] {url} {suite} {' '.join(bootstrap.components)}"
            for suite, url in urls.items()
        ]

    @property
    def masked_sources(self) -> str:
        """The source mirror's URL with its entire path masked, since nothing needs it later."""
        return re.sub(r"^(https?://[^/]+)/.+", rf"\1/{MASK}", self.sources or "")

    @property
    def credentials(self) -> list[str]:
        urls = [*self.debian.values(), self.sources or "", self.conda or ""]
        return [value for url in urls for value in credentials_in(url)]

    def is_private(self, bootstrap: Bootstrap) -> bool:
        """Return whether the apt sources contain a credential, which an image would keep."""
        return any(mask_credentials(line) != line for line in self.apt_sources(bootstrap))

    def without_credentials(self) -> "Mirrors":
        """Return a copy without the mirrors whose URL may contain a token."""
        debian = {suite: url for suite, url in self.debian.items() if not credentials_in(url)}
        sources = self.sources if self.sources == self.masked_sources else None
        return Mirrors(debian, sources, None if credentials_in(self.conda or "") else self.conda)

    def as_environment(self) -> dict[str, str]:
        debian = (f"{suite}={url}" if suite else url for suite, url in self.debian.items())
        return {
            _DEBIAN_VARIABLE: " ".join(debian),
            _SOURCE_VARIABLE: self.sources or "",
            _CONDA_VARIABLE: self.conda or "",
        }


def mirrors_in_environment() -> Mirrors | None:
    if _DEBIAN_VARIABLE not in os.environ:
        return None
    sources, conda = map(os.environ.get, (_SOURCE_VARIABLE, _CONDA_VARIABLE))
    return read_mirrors(os.environ[_DEBIAN_VARIABLE].split(), sources, conda)


def source_paths(file_name: str, sha256: str) -> list[str]:
    """Return the file's path in each mirror layout: plain directory, Spack and mpiaudit's cache."""
    suffix = "".join(re.findall(r"\.tar\.\w+$|\.t\wz$", file_name))
    spack_path = f"_source-cache/archive/{sha256[:2]}/{sha256}{suffix}"
    return [file_name, spack_path, f"{sha256}/archive"]


def read_mirrors(debian: Iterable[str], sources: str | None, conda: str | None = None) -> Mirrors:
    """Parse mirror options. `debian` items are `URL` or `SUITE=URL`; a URL may be a directory."""
    urls = {}
    for text in debian:
        suite, location = _SUITE_AND_URL.findall(text.strip())[0]
        urls[suite] = _parse_url(location, "the Debian mirror")
    mirrors = Mirrors(
        urls,
        _parse_url(sources.strip(), "the source mirror") if sources else None,
        _parse_url(conda.strip(), "the conda mirror") if conda else None,
    )
    for suite in urls:
        if (main := suite.removesuffix("-security")) != suite and not mirrors.url_for(main):
            raise UsageError(f"a mirror for {suite} needs one for {main} too")
    return mirrors


def _parse_url(location: str, role: str) -> str:
    if "://" not in location:
        if not location or not (directory := Path(os.path.expanduser(location))).is_dir():
            # The text may be a URL without a scheme, so it may contain a credential.
            masked = mask_credentials(f"http://{location}").removeprefix("http://")
            raise UsageError(f"{role} {masked!r} is neither a URL nor a directory")
        return directory.resolve().as_uri()
    if "@" in urlsplit(location.replace("[", "").replace("]", "")).netloc:
        raise UsageError(f"{role} has a login in its URL, which logs and images would expose")
    if not _URL.fullmatch(location):
        raise UsageError(f"{role} is not an http, https or file URL with a plain path and no query")
    return location.rstrip("/")


NO_MIRRORS = Mirrors()
