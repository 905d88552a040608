"""Map paths between the audited directory and the prefix that the install was built for."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

_CONFIGURED_PREFIX = re.compile(r"""(?:^|[\s'"])--?prefix[= ]['"]?(/[^\s'"]*)""")
_PKG_CONFIG_PREFIX = re.compile(r"^prefix\s*=\s*(/\S*)", re.MULTILINE)
_PKG_CONFIG_MAX_CHARS = 1 << 16
PKG_CONFIG_FILES = ("mpich.pc", "ompi.pc", "ucx.pc")
_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")
ENVIRONMENT = "/[environment]"
"""A placeholder for the prefix that conda or pip will install a package into."""
SITE_PACKAGES = "lib/python3/site-packages"
_WHEEL_DIRECTORY = re.compile(r"[^/]+\.data/(data|scripts|purelib|platlib)(?:/|$)")
_WHEEL_SCHEME = {"data": ".", "scripts": "bin"}
_PREFIX_SUBDIRECTORY = re.compile(r"(.*?)(?<![^/])(s?bin|lib(32|64|exec)?|include|share|etc)/")


def configured_prefix(configure: str) -> str | None:
    return next(map(normalize_path, reversed(_CONFIGURED_PREFIX.findall(configure))), None)


def pkg_config_prefix(path: Path) -> str | None:
    with path.open(encoding="utf-8", errors="replace") as stream:
        match = _PKG_CONFIG_PREFIX.search(stream.read(_PKG_CONFIG_MAX_CHARS))
    return normalize_path(match[1]) if match else None


def normalize_path(path: str) -> str:
    return posixpath.normpath(re.sub("^/+", "/", path))


def starts_at_origin(entry: str) -> bool:
    return bool(_ORIGIN.match(entry))


def expand_origin(entry: str, directory: str) -> str:
    return _ORIGIN.sub(lambda _: directory, entry)


@dataclass(frozen=True)
class PrefixMap:
    root_destination: PurePosixPath
    top: str = ""
    """A directory that wraps the install without being part of it, as in a tarball."""
    is_wheel: bool = False
    placeholders: dict[str, str] = field(default_factory=dict)
    """For each file, the text that conda replaces with the prefix."""
    wheel_parts: tuple[str, ...] = ()
    """The directories under a wheel's `.data`, each of which pip puts somewhere else."""
    neighbours: tuple[str, ...] = ()
    """Directories next to the root that are audited with it."""

    @classmethod
    def of(cls, prefix: str, paths: Iterable[str]) -> "PrefixMap":
        """Map a root that is the prefix itself, or a staging tree with the end of its path."""
        prefix_path = PurePosixPath(prefix)
        paths = list(paths)
        for ancestor in reversed(prefix_path.parents):
            staged = f"{prefix_path.relative_to(ancestor)}/"
            if any(path.startswith(staged) for path in paths):
                return cls(ancestor)
        tops = [match[1] for match in map(_PREFIX_SUBDIRECTORY.match, paths) if match]
        top = min(tops, key=len, default="")
        return cls(prefix_path, top if all(path.startswith(top) for path in paths) else "")

    @classmethod
    def of_wheel(cls, prefix: str, paths: Iterable[str]) -> "PrefixMap":
        parts = {match[0] for match in map(_WHEEL_DIRECTORY.match, paths) if match}
        return cls(PurePosixPath(prefix), is_wheel=True, wheel_parts=tuple(sorted(parts)))

    def home(self, path: str) -> str:
        """Return the installed location of a path that is relative to the root."""
        if self.is_wheel:
            match = _WHEEL_DIRECTORY.match(path)
            directory = _WHEEL_SCHEME.get(match[1] if match else "", SITE_PACKAGES)
            path = f"{directory}/{path[match.end() if match else 0 :]}"
        return normalize_path(f"{self.root_destination}/{f'{path}/'.removeprefix(self.top)}")

    def installed(self, text: str, file: str) -> str:
        """Return `text` from `file` as it will read after installation."""
        placeholder = self.placeholders.get(file)
        return text.replace(placeholder, str(self.root_destination)) if placeholder else text

    def expanded(self, entry: str, file: str, origin: str | None = None) -> str:
        """Expand $ORIGIN in a search path of `file`, which is loaded from directory `origin`."""
        directory = origin or posixpath.dirname(self.home(file))
        return expand_origin(self.installed(entry, file), directory)

    def inside(self, entry: str, file: str) -> str | None:
        """Resolve a search path of `file` relative to the root, or return None if it is outside."""
        return self._relative_to_root(self.expanded(entry, file))

    def linked(self, target: str, link: str) -> str | None:
        """Resolve a link's target relative to the root, or return None if it is outside."""
        return self._relative_to_root(posixpath.join(posixpath.dirname(self.home(link)), target))

    def _relative_to_root(self, path: str) -> str | None:
        directory = PurePosixPath(normalize_path(path))
        parts = {self.top: self.root_destination}
        parts |= {name: PurePosixPath(self.home(name)) for name in self.neighbours}
        if self.is_wheel:
            parts = {part: PurePosixPath(self.home(part)) for part in ("", *self.wheel_parts)}
            parts["../../.."] = self.root_destination
        for start, destination in sorted(parts.items(), key=lambda part: -len(part[1].parts)):
            if directory.is_relative_to(destination):
                return str(start / directory.relative_to(destination))
        return None
