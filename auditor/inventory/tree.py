"""List the files and links of an audited path: a directory, a single file or a package."""

import os
import re
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from auditor.core.errors import UsageError
from auditor.core.paths import as_text

_TOP_DIRECTORY = re.compile(r"(?!(usr|opt|lib(32|64)?)/)[^/]+/(?=(bin|lib(32|64)?|include|usr)/)")
_MAX_TEXT_LENGTH = 64 << 20
_Value = TypeVar("_Value")


@dataclass
class Tree:
    """The contents of one audited path. All keys are paths relative to the root."""

    root: Path
    container: str | None = None
    """The package format, if any: `deb`, `rpm`, `zip`, `tar` or `image`."""
    files: dict[str, Path] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    directories: list[str] = field(default_factory=list)
    metadata: dict[str, Path] = field(default_factory=dict)
    """Files that describe the package, and are not installed."""
    failures: dict[str, Exception] = field(default_factory=dict)

    def read_text(self, name: str) -> str:
        """Return a file's text, or an empty string if it is missing or unreadable."""
        if path := self.metadata.get(name) or self.files.get(name):
            with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as stream:
                return stream.read(_MAX_TEXT_LENGTH)
        return ""


def mode_of(path: Path) -> str | None:
    with suppress(OSError):
        return f"{stat.S_IMODE(path.lstat().st_mode):04o}"
    return None


def check_exists(path: Path) -> None:
    if not path.exists():
        raise UsageError(f"{path} {'is a broken link' if path.is_symlink() else 'does not exist'}")
    if not (path.is_dir() or path.is_file()):
        raise UsageError(f"{path} is neither a file nor a directory")


def walk(root: Path, skip: Collection[str] = ()) -> Tree:
    """List everything under `root` except the names in `skip`, without following links."""
    tree = Tree(root)
    if root.is_file():
        tree.files[as_text(root.name)] = root
        return tree
    # os.walk is not used because it recurses, and a tree can be deeper than Python's stack.
    directories = [(root, "")]
    while directories:
        directory, prefix = directories.pop()
        try:
            with os.scandir(directory) as listing:
                entries = list(listing)
        except OSError as error:
            tree.failures[prefix.removesuffix("/") or "."] = error
            continue
        for entry in entries:
            name, path = prefix + as_text(entry.name), directory / entry.name
            if name in skip:
                continue
            try:
                if entry.is_symlink():
                    tree.links[name] = as_text(path.readlink())
                elif entry.is_dir():
                    directories.append((path, f"{name}/"))
                    tree.directories.append(name)
                elif entry.is_file():
                    tree.files[name] = path
            except OSError as error:
                tree.failures[name] = error
    return tree


def without_top_directory(tree: Tree) -> Tree:
    """Strip a tarball's top directory, such as mpich-dev/, so that it merges with other trees."""
    # A conda package may be a tarball too, but its paths start at the prefix.
    is_plain_tarball = tree.container == "tar" and not tree.metadata
    names = [*tree.files, *tree.links] if is_plain_tarball else []
    top = next((match[0] for match in map(_TOP_DIRECTORY.match, names) if match), None)
    if not top or not all(name.startswith(top) for name in names):
        return tree
    return subtree(tree, top)


def subtree(tree: Tree, top: str) -> Tree:
    """Keep what is under `top`, which ends with a slash, and name it relative to that."""

    def under(entries: dict[str, _Value]) -> dict[str, _Value]:
        return {name[len(top) :]: entries[name] for name in entries if name.startswith(top)}

    directories = list(under(dict.fromkeys(tree.directories)))
    files, links, failures = under(tree.files), under(tree.links), dict(tree.failures)
    return replace(tree, files=files, links=links, directories=directories, failures=failures)
