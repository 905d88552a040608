"""Conversions for the paths that users and scripts pass in."""

import os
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


def real_path(path: Path) -> Path:
    """Resolve a path. Unlike `Path.resolve`, this does not raise on a symbolic link loop."""
    return Path(os.path.realpath(path))
