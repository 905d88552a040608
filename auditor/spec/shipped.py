"""Find a spec by shipped name or by path, and follow its `extends`."""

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
    others = (resources.NIGHTLY, resources.RELEASE)
    return sorted(path.stem for path in shipped.glob("*.yaml") if path not in others)


def name_of(path: Path) -> str:
    """The name of a spec that gives itself none."""
    return re.sub(r"[^\w.+-]+", "-", path.stem, flags=re.ASCII).lstrip(".+-") or "unnamed"


def locate(reference: str, shipped: Path, directory: Path) -> Path:
    """The file for a shipped name, or for a path that starts from `directory`."""
    if reference in names(shipped):
        return shipped / f"{reference}.yaml"
    path = directory / os.path.expanduser(reference)
    if not os.path.exists(path) or path.is_dir():  # noqa: PTH110 - Path raises for a long name.
        raise NotFoundError(reference, did_you_mean(Path(reference).name, names(shipped)))
    return path


def read_with_ancestors(path: Path, shipped: Path, children: tuple[Path, ...] = ()) -> list[Layer]:
    """The files that `path` extends, oldest first, and then its own layer."""
    layer = read_file(path)
    reference = layer.data.pop("extends", None)
    if not reference:
        return [layer]
    children = (*children, path.resolve())
    try:
        parent = locate(str(reference), shipped, path.parent)
    except NotFoundError as error:
        layer.complain(("extends",), str(error), error.suggestion)
        return [layer]
    if parent.resolve() in children:
        circle = " -> ".join(each.name for each in (*children, parent))
        layer.complain(("extends",), f"goes in a circle: {circle}", "Remove one `extends`.")
        return [layer]
    return [*read_with_ancestors(parent, shipped, children), layer]
