"""Paths as users and scripts give them."""

import os
from collections.abc import Iterable
from pathlib import Path

from auditor.core.errors import UsageError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


def as_paths(given: Paths) -> list[Path]:
    texts = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not all(texts):
        raise UsageError("a path is empty, as from a variable that is not set")
    return list(map(Path, texts))


def as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def real_path(path: Path) -> Path:
    """`Path.resolve` raises RuntimeError for links that go in a circle."""
    return Path(os.path.realpath(path))
