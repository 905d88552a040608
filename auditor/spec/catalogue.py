"""Pinned sources, by project and version."""

from auditor.core import resources
from auditor.spec.fields import Sha256, SpecModel
from auditor.spec.layers import read_file
from auditor.spec.validation import validate


class DebianSource(SpecModel):
    suite: str
    package: str
    file: str = ""
    """The file's name in a source mirror."""


class SourcePin(SpecModel):
    sha256: Sha256
    url: str | None = None
    debian: DebianSource | None = None


class Catalogue(SpecModel):
    mpich: dict[str, SourcePin] = {}
    ucx: dict[str, SourcePin] = {}


def catalogue(project: str) -> dict[str, SourcePin]:
    pins = validate(read_file(resources.CATALOGUE), Catalogue)
    return {"mpich": pins.mpich, "ucx": pins.ucx}[project]
