"""A toolchain that is ready to run."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from auditor.core.files import value_digest
from auditor.spec.conda import CONDA_PREFIX, parse_lock

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_IMAGE_FILE = "image.json"


@dataclass(frozen=True)
class Image:
    reference: str
    """The engine's name for the image: a directory, an image id or a SIF file."""
    origin: str
    packages: Mapping[str, str]
    """The version of each package of the distribution."""
    machine: str = field(default_factory=platform.machine)
    environment: Mapping[str, str] = field(default_factory=dict)
    """The variables that the image and the toolchain set, which locate vendors' compilers."""
    conda_lock: str = ""
    conda_layout: str = ""
    """Identifies what was added around conda's packages, such as links to the base's CUDA."""
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """The host directory that is read-only at each path."""
    site_digests: Mapping[str, str] = field(default_factory=dict)
    """The sha256 of each of the toolchain's own mounts (by path) and variables (by name)."""

    @property
    def identity(self) -> list[object]:
        """Everything about the toolchain that is part of a build's cache key."""
        parts = (
            self.conda_lock and value_digest([self.conda_lock, self.conda_layout]),
            dict(self.site_digests),
        )
        return [self.origin, dict(self.packages), self.machine, *filter(None, parts)]

    @property
    def conda_packages(self) -> dict[str, str]:
        locked = parse_lock(self.conda_lock) if self.conda_lock else []
        return {package.name: f"{package.version} {package.build}" for package in locked}

    @property
    def all_packages(self) -> dict[str, str]:
        conda = self.conda_packages
        base = {f"{n} (base)" if n in conda else n: v for n, v in self.packages.items()}
        return base | conda

    @property
    def ccache(self) -> str | None:
        if "ccache" in self.conda_packages:
            return f"{CONDA_PREFIX}/bin/ccache"
        return "/usr/bin/ccache" if "ccache" in self.packages else None

    @property
    def path(self) -> str:
        return self.environment.get("PATH", DEFAULT_PATH)

    @staticmethod
    def load(entry: Path) -> "Image":
        return TypeAdapter(Image).validate_json((entry / _IMAGE_FILE).read_bytes())

    def save(self, entry: Path) -> None:
        (entry / _IMAGE_FILE).write_bytes(TypeAdapter(Image).dump_json(self, indent=1))
