"""Where a closed site keeps its copies of Debian and of the sources."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from auditor.errors import UsageError
from auditor.spec.toolchain import Bootstrap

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

    def of_source(self, file_name: str, sha256: str) -> list[str]:
        """Laid out as a plain folder, as Spack's mirrors are, or as our own cache is."""
        if not self.sources:
            return []
        suffix = "".join(re.findall(r"\.tar\.\w+$|\.t\wz$", file_name))
        by_spack = f"_source-cache/archive/{sha256[:2]}/{sha256}{suffix}"
        return [f"{self.sources}/{path}" for path in (file_name, by_spack, f"{sha256}/archive")]


def read_mirrors(debian: Iterable[str], sources: str | None) -> Mirrors:
    """`debian` holds `URL` and `SUITE=URL`. A folder may take the place of any URL."""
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
        if not place or not (folder := Path(os.path.expanduser(place))).is_dir():
            raise UsageError(f"{role} {place!r} is neither a URL nor a folder")
        return folder.resolve().as_uri()
    if "@" in urlsplit(place.replace("[", "").replace("]", "")).netloc:
        raise UsageError(f"{role} has a login in its URL, which logs and images would give away")
    if not _URL.fullmatch(place):
        raise UsageError(f"{role} {place!r} is not an http, https or file URL")
    return place.rstrip("/")


NO_MIRRORS = Mirrors()
