"""Read which package owns each file of a conda environment, and what each one promises."""

import json
import re

from auditor.core.model.install import Package
from auditor.inventory.packages import MALFORMED, conda_fields
from auditor.inventory.tree import Tree

ENVIRONMENTS = "envs"
NOT_IN_BASE = ("pkgs", ENVIRONMENTS)
"""The package cache and the other environments, which lie inside a base environment."""
_RECORD = re.compile(r"conda-meta/([^/]+)\.json")


def file_owners(tree: Tree) -> dict[str, Package]:
    """A damaged record becomes a failure, since its package's promises cannot be checked."""
    owners: dict[str, Package] = {}
    for match in filter(None, map(_RECORD.fullmatch, sorted(tree.files))):
        try:
            record = json.loads(tree.read_text(match[0]))
            fields = conda_fields(record) | {"label": match[1], "profile": "conda"}
            owners |= dict.fromkeys(record.get("files", ()), Package.model_validate(fields))
        except MALFORMED:
            del tree.files[match[0]]
            tree.failures[match[0]] = ValueError("it is not a valid record of a conda package")
    return owners
