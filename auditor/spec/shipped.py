"""Find a variant or toolchain by shipped name or by path, and follow its `extends` chain."""

import os
import re
from pathlib import Path

from auditor.core import resources
from auditor.core.errors import UsageError
from auditor.spec.layers import Layer, read_file
from auditor.spec.problems import did_you_mean


class NotFoundError(UsageError):
    def __init__(self, reference: str, suggestion: str) -> None:
        super().__init__(f"{reference!r} is neither a shipped name nor a file")
        self.suggestion = suggestion


def names(shipped: Path) -> list[str]:
    excluded = (resources.NIGHTLY, resources.RELEASE)
    return sorted(path.stem for path in shipped.glob("*.yaml") if path not in excluded)


def name_of(path: Path) -> str:
    """Derive a name from the file name, for a file that has no `name` key."""
    return re.sub(r"[^\w.+-]+", "-", path.stem, flags=re.ASCII).lstrip(".+-") or "unnamed"


def locate(reference: str, shipped: Path, directory: Path) -> Path:
    """Find the file for a shipped name, or for a path relative to `directory`."""
    if reference in names(shipped):
        return shipped / f"{reference}.yaml"
    path = directory / os.path.expanduser(reference)
    if not os.path.exists(path) or path.is_dir():  # noqa: PTH110 - Path raises for a long name.
        raise NotFoundError(reference, did_you_mean(Path(reference).name, names(shipped)))
    return path


def read_with_ancestors(path: Path, shipped: Path, children: tuple[Path, ...] = ()) -> list[Layer]:
    """Read `path` and the files that it extends, and return their layers with the base first."""
    layer = read_file(path)
    reference = layer.data.pop("extends", None)
    if not reference:
        return [layer]
    children = (*children, path.resolve())
    try:
        parent = locate(str(reference), shipped, path.parent)
    except NotFoundError as error:
        layer.add_problem(("extends",), str(error), error.suggestion)
        return [layer]
    if parent.resolve() in children:
        cycle = " -> ".join(file.name for file in (*children, parent))
        layer.add_problem(("extends",), f"forms a cycle: {cycle}", "Remove one `extends`.")
        return [layer]
    return [*read_with_ancestors(parent, shipped, children), layer]
