"""Conversions for the paths that users and scripts pass in."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from auditor.core.errors import UsageError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


def as_paths(paths: Paths) -> list[Path]:
    texts = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not all(texts):
        raise UsageError("a path is empty; check for an unset variable")
    return list(map(Path, texts))


def as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def engine_image(path: StrPath) -> tuple[str, str] | None:
    """Split a name such as docker-daemon:mpich:4.2 into the engine and the image."""
    match = re.fullmatch(r"(docker|podman)-daemon:(.+)", os.fspath(path))
    return (match[1], match[2]) if match else None


def path_from(base: Path, text: str) -> Path:
    """Resolve a path that a file in the directory `base` gives."""
    return Path(text) if engine_image(text) else base / os.path.expanduser(text)


def real_path(path: Path) -> Path:
    """Resolve a path. Unlike `Path.resolve`, this does not raise on a symbolic link loop."""
    return Path(os.path.realpath(path))


def is_inaccessible(directory: Path) -> bool:
    return not os.access(directory, os.R_OK | os.X_OK)
