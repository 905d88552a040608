"""Pinned sources, by project and version."""

from auditor.core import resources
from auditor.spec.fields import Section, Sha256
from auditor.spec.layers import read_file
from auditor.spec.validation import validate


class DebianSource(Section):
    suite: str
    package: str
    file: str = ""
    """Its name in a mirror of sources."""


class Entry(Section):
    sha256: Sha256
    url: str | None = None
    debian: DebianSource | None = None


class Catalogue(Section):
    mpich: dict[str, Entry] = {}
    ucx: dict[str, Entry] = {}


def catalogue(project: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = getattr(
        validate(read_file(resources.CATALOGUE), Catalogue), project
    )
    return entries
