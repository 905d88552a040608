"""Pinned sources, by project and version."""

from auditor.core import resources
from auditor.spec.fields import Sha256, SpecModel
from auditor.spec.layers import read_file
from auditor.spec.validation import validate


class DebianSource(SpecModel):
    suite: str
    package: str
    file: str

    @property
    def pool_path(self) -> str:
        return f"pool/main/{self.package[0]}/{self.package}/{self.file}"


class SourcePin(SpecModel):
    """One place to get a release from. Debian repacks tarballs, so each has its own checksum."""

    sha256: Sha256
    url: str | None = None
    debian: DebianSource | None = None

    @property
    def origin(self) -> str:
        if self.debian:
            return f"Debian {self.debian.suite}, source package {self.debian.package}"
        return str(self.url)


class Catalogue(SpecModel):
    mpich: dict[str, list[SourcePin]] = {}
    ucx: dict[str, list[SourcePin]] = {}


def catalogue(project: str) -> dict[str, list[SourcePin]]:
    pins = validate(read_file(resources.CATALOGUE), Catalogue)
    return {"mpich": pins.mpich, "ucx": pins.ucx}[project]
