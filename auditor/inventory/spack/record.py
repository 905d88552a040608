"""The spec that Spack leaves in each prefix."""

import os
from collections.abc import Sequence
from pathlib import Path

from auditor.inventory.facts import File, SpackSpec
from auditor.inventory.inputs import Tree
from auditor.inventory.scan import unreadable
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.node import Node, SpackError

_IN_A_VIEW = ".spack/mpich/spec.json"


def record_in(folder: Path) -> Path | None:
    """None unless the folder is a prefix."""
    return next((folder / name for name in concrete.RECORDS if os.path.isfile(folder / name)), None)


def record_name(tree: Tree) -> str | None:
    """None unless the tree holds one prefix, as a build cache's tarball does too."""
    names = sorted(name for name in tree.files if name.endswith(concrete.RECORDS))
    return names[0] if len({name.rpartition("/")[0] for name in names}) == 1 else None


def asked_spec(trees: Sequence[Tree]) -> tuple[SpackSpec | None, list[File]]:
    """MPICH's, if that is among them, and the records that could not be read."""
    specs, unread = [], []
    for tree in trees:
        if name := record_name(tree) or (_IN_A_VIEW if _IN_A_VIEW in tree.files else None):
            try:
                specs.append(SpackSpec(path=name, node=read_record(tree.files[name], name)))
            except SpackError as error:
                unread.append(unreadable(name, error))
    for spec in specs:
        if spec.path == _IN_A_VIEW and not spec.node.options.get("cuda"):
            # The view's other packages may well use a GPU.
            spec.node.options.pop("cuda", None)
    return min(specs, key=lambda spec: spec.node.name != "mpich", default=None), unread


def read_record(path: Path, name: str | None = None) -> Node:
    """`name` is for a file that was unpacked under another."""
    try:
        return concrete.nodes_of(concrete.load(path, name))[0]
    except SpecError as error:
        raise SpackError(error.problems[0].message) from None
    except OSError as error:
        raise SpackError(f"cannot be read: {error.strerror}") from None
