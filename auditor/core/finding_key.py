"""Identify a finding across builds, whatever the install's prefix and its files' versions."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from auditor.core.files import value_digest

_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.\d+)+$")
_VERSIONS = re.compile(
    r"(?<=\.so)(\.\d+)+(?=$|\.debug$)"
    r"|-[0-9a-f]{8}(?=[.-])"  # The hash that a wheel adds to its bundled libraries.
    r"|-[a-z2-7]{32}(?=/)"  # Spack's hash.
    r"|[-_]\d+(\.\d+)+((a|b|rc|\.post)\d+)?(?=[/.-]|$)"
)
_VERSION_DIRECTORY = re.compile(r"(?<=/)v?\d+(\.\d+)+((a|b|rc)\d+)?(?=[/-]|$)")
_PATH_IN_A_FLAG = re.compile(r"[^\s=:,]*(/|\.so\b)[^\s=:,]*")


class FindingKey(NamedTuple):
    """The identity of a finding, which fingerprints, waivers and diffs compare."""

    rule: str
    path: str
    subject: str

    @classmethod
    def of(cls, rule: str, path: str, subject: str, prefixes: Iterable[str | None] = ()) -> Self:
        return cls(rule, path.removeprefix("./"), without_prefixes(subject, prefixes))

    def without_versions(self) -> Self:
        """Strip versions from paths only: GLIBC_2.34 and GLIBC_2.28 are different findings."""
        subject = _PATH_IN_A_FLAG.sub(lambda path: _stable_path(path[0]), self.subject)
        return self._replace(path=_stable_path(self.path), subject=subject)

    @property
    def fingerprint(self) -> str:
        """Dashboards store fingerprints, so they must not change between releases."""
        return value_digest([_LIBRARY_VERSION.sub("", part) for part in self])[:16]


def without_prefixes(text: str, prefixes: Iterable[str | None]) -> str:
    """Replace each prefix with $PREFIX, in the order given."""
    for prefix in prefixes:
        if prefix and prefix != "/":
            pattern = rf"(?:^|(?<=[\s=,:'\"])|(?<=-[IL])){re.escape(prefix)}(?![\w.+-])"
            text = re.sub(pattern, "$PREFIX", text)
    return text


def unversioned(path: str) -> str:
    return _VERSIONS.sub("", path)


def _stable_path(path: str) -> str:
    return _VERSION_DIRECTORY.sub("", unversioned(path.removeprefix("./"))) or "."
