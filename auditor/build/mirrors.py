"""Where a closed site keeps its copies of Debian and of the sources."""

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
_EVERY_SUITE = ""
_SUITE_AND_URL = re.compile(r"(?:([\w.-]+)=)?(.*)", re.DOTALL)
_URL = re.compile(r"(?:https?://[\w.:\[\]-]+|file://)(?:/[\w.~%+=:@/-]*)?", re.ASCII)


@dataclass(frozen=True)
class Mirrors:
    debian: Mapping[str, str] = field(default_factory=dict)
    """Suite to URL."""
    sources: str | None = None

    def of_suite(self, suite: str) -> str | None:
        return self.debian.get(suite) or self.debian.get(_EVERY_SUITE)

    def apt_sources(self, bootstrap: Bootstrap) -> list[str]:
        """The lines of a sources.list; none when the suite has no mirror."""
        if not (url := self.of_suite(bootstrap.suite)):
            return []
        urls = {bootstrap.suite: url}
        # Security updates are an archive of their own, so the general mirror cannot stand in.
        security = f"{bootstrap.suite}-security"
        if bootstrap.security_updates and security in self.debian:
            urls[security] = self.debian[security]
        # Frozen mirrors and Debian's archive are past their date. Signatures are still checked.
        return [
            f"deb [check-valid-until=no] {url} {suite} {' '.join(bootstrap.components)}"
            for suite, url in urls.items()
        ]

    @property
    def sources_shown(self) -> str:
        """Nothing needs a source mirror's path later, so none of it is shown."""
        return re.sub(r"^(https?://[^/]+)/.+", rf"\1/{MASK}", self.sources or "")

    @property
    def credentials(self) -> list[str]:
        urls = [*self.debian.values(), self.sources or ""]
        return [value for url in urls for value in credentials_in(url)]

    def is_private(self, bootstrap: Bootstrap) -> bool:
        """Whether its apt sources hold a credential, which an image would keep."""
        return any(mask_credentials(line) != line for line in self.apt_sources(bootstrap))

    def without_credentials(self) -> "Mirrors":
        """Without those whose URL may hold a token."""
        debian = {suite: url for suite, url in self.debian.items() if not credentials_in(url)}
        return Mirrors(debian, self.sources if self.sources == self.sources_shown else None)

    def as_environment(self) -> dict[str, str]:
        debian = (f"{suite}={url}" if suite else url for suite, url in self.debian.items())
        return {_DEBIAN_VARIABLE: " ".join(debian), _SOURCE_VARIABLE: self.sources or ""}


def mirrors_in_environment() -> Mirrors | None:
    if _DEBIAN_VARIABLE not in os.environ:
        return None
    return read_mirrors(os.environ[_DEBIAN_VARIABLE].split(), os.environ.get(_SOURCE_VARIABLE))


def source_paths(file_name: str, sha256: str) -> list[str]:
    """In a mirror laid out as a plain directory, as Spack's mirrors are, or as our own cache is."""
    suffix = "".join(re.findall(r"\.tar\.\w+$|\.t\wz$", file_name))
    by_spack = f"_source-cache/archive/{sha256[:2]}/{sha256}{suffix}"
    return [file_name, by_spack, f"{sha256}/archive"]


def read_mirrors(debian: Iterable[str], sources: str | None) -> Mirrors:
    """`debian` holds `URL` and `SUITE=URL`. A directory may take the place of any URL."""
    urls = {}
    for text in debian:
        suite, place = _SUITE_AND_URL.findall(text.strip())[0]
        urls[suite] = _url(place, "the Debian mirror")
    mirrors = Mirrors(urls, _url(sources.strip(), "the source mirror") if sources else None)
    for suite in urls:
        if (main := suite.removesuffix("-security")) != suite and not mirrors.of_suite(main):
            raise UsageError(f"a mirror for {suite} needs one for {main} too")
    return mirrors


def _url(place: str, role: str) -> str:
    if "://" not in place:
        if not place or not (directory := Path(os.path.expanduser(place))).is_dir():
            # It may be a URL that lacks its scheme.
            shown = mask_credentials(f"http://{place}").removeprefix("http://")
            raise UsageError(f"{role} {shown!r} is neither a URL nor a directory")
        return directory.resolve().as_uri()
    if "@" in urlsplit(place.replace("[", "").replace("]", "")).netloc:
        raise UsageError(f"{role} has a login in its URL, which logs and images would give away")
    if not _URL.fullmatch(place):
        raise UsageError(f"{role} is not an http, https or file URL with a plain path and no query")
    return place.rstrip("/")


NO_MIRRORS = Mirrors()
