"""The spec that Spack leaves in each prefix."""

import os
import re
from pathlib import Path

from auditor.inventory.inputs import Tree
from auditor.spec.problems import SpecError
from auditor.spec.spack import concrete
from auditor.spec.spack.node import Node, SpackError

_RECORDS = (".spack/spec.json", ".spack/spec.yaml")
_RECORD = re.compile(r"(.+/)?\.spack/spec\.(json|yaml)")


def record_in(folder: Path) -> Path | None:
    """None unless the folder is a prefix."""
    return next((folder / name for name in _RECORDS if os.path.isfile(folder / name)), None)


def record_name(tree: Tree) -> str | None:
    """None unless the tree holds one prefix, as a build cache's tarball does too."""
    names = sorted(filter(_RECORD.fullmatch, tree.files))
    return names[0] if len({name.rpartition("/")[0] for name in names}) == 1 else None


def read_record(path: Path, name: str | None = None) -> Node:
    """`name` is for a file that was unpacked under another."""
    try:
        return concrete.nodes_of(concrete.load(path, name))[0]
    except SpecError as error:
        raise SpackError(error.problems[0].message) from None
    except OSError as error:
        raise SpackError(f"cannot be read: {error.strerror}") from None
