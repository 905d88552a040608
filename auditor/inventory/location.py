"""An install lies in one folder and believes that it lives in another."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

_CONFIGURED_PREFIX = re.compile(r"""(?:^|[\s'"])--?prefix[= ]['"]?(/[^\s'"]*)""")
_PKG_CONFIG_PREFIX = re.compile(r"^prefix\s*=\s*(/\S*)", re.MULTILINE)
PKG_CONFIG_FILES = ("mpich.pc", "ompi.pc", "ucx.pc")
_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


def configured_prefix(configure: str) -> str | None:
    return next(map(normalised, reversed(_CONFIGURED_PREFIX.findall(configure))), None)


def pkg_config_prefix(path: Path) -> str | None:
    match = _PKG_CONFIG_PREFIX.search(path.read_text(encoding="utf-8", errors="replace"))
    return normalised(match[1]) if match else None


def normalised(path: str) -> str:
    return posixpath.normpath(re.sub("^/+", "/", path))


def starts_at_origin(entry: str) -> bool:
    return bool(_ORIGIN.match(entry))


@dataclass(frozen=True)
class Mapping:
    root_lives_at: PurePosixPath

    @classmethod
    def of(cls, prefix: str, paths: Iterable[str]) -> "Mapping":
        """The root is the prefix itself, or a staging tree that holds the prefix's last folders."""
        home = PurePosixPath(prefix)
        paths = list(paths)
        for ancestor in reversed(home.parents):
            staged = f"{home.relative_to(ancestor)}/"
            if any(path.startswith(staged) for path in paths):
                return cls(ancestor)
        return cls(home)

    def inside(self, entry: str, file: str) -> str | None:
        """The folder, from the root, that a search path of `file` means."""
        if starts_at_origin(entry):
            entry = _ORIGIN.sub(lambda _: str((self.root_lives_at / file).parent), entry, count=1)
        return self._from_root(entry)

    def linked(self, target: str, link: str) -> str | None:
        """What a symbolic link names, from the root."""
        return self._from_root(str((self.root_lives_at / link).parent / target))

    def _from_root(self, path: str) -> str | None:
        folder = PurePosixPath(normalised(path))
        if folder.is_relative_to(self.root_lives_at):
            return str(folder.relative_to(self.root_lives_at))
        return None
