"""A path that was named, as files that can be opened: a directory, a file or a package."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.paths import as_text

_AROUND_A_PREFIX = re.compile(r"(?!(usr|opt|lib(32|64)?)/)[^/]+/(?=(bin|lib(32|64)?|include|usr)/)")


@dataclass
class Tree:
    """Each mapping is by the path from the root."""

    root: Path
    container: str | None = None
    """For a package: `deb`, `rpm`, `zip` or `tar`."""
    files: dict[str, Path] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    directories: list[str] = field(default_factory=list)
    metadata: dict[str, Path] = field(default_factory=dict)
    """Files that describe the package, and are not installed."""
    failures: dict[str, Exception] = field(default_factory=dict)


def mode_of(path: Path) -> str | None:
    with suppress(OSError):
        return f"{stat.S_IMODE(path.lstat().st_mode):04o}"
    return None


def check_exists(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        absence = "is a link that leads nowhere" if path.is_symlink() else "does not exist"
        reason = "is neither a file nor a directory" if path.exists() else absence
        raise UsageError(f"{path} {reason}")


def walk(root: Path) -> Tree:
    """No link is followed."""
    tree = Tree(root)
    if root.is_file():
        tree.files[as_text(root.name)] = root
        return tree
    # A list, since os.walk recurses and a tree can be deeper than Python's stack.
    directories = [(root, "")]
    while directories:
        directory, start = directories.pop()
        try:
            with os.scandir(directory) as listing:
                entries = list(listing)
        except OSError as error:
            tree.failures[start.removesuffix("/") or "."] = error
            continue
        for entry in entries:
            name, path = start + as_text(entry.name), directory / entry.name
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


def without_top(tree: Tree) -> Tree:
    """A tarball's own directory, such as mpich-dev/, would keep it apart from the others."""
    # A conda package may be a tarball too, but its paths start at the prefix.
    is_plain_tarball = tree.container == "tar" and not tree.metadata
    names = [*tree.files, *tree.links] if is_plain_tarball else []
    top = next((match[0] for match in map(_AROUND_A_PREFIX.match, names) if match), None)
    if not top or not all(name.startswith(top) for name in names):
        return tree
    return replace(
        tree,
        files={name.removeprefix(top): path for name, path in tree.files.items()},
        links={name.removeprefix(top): target for name, target in tree.links.items()},
    )
