"""Locations of the shipped variants, toolchains and templates, and the default output directory."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has these directories inside the package; a checkout has them beside it.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

VARIANTS = _DATA / "variants"
NIGHTLY = VARIANTS / "nightly.yaml"
RELEASE = VARIANTS / "release.yaml"
CATALOGUE = VARIANTS / "sources" / "catalogue.yaml"
TOOLCHAINS = _DATA / "containers"
TEMPLATES = _DATA / "reports"
DEFAULT_OUT = Path("mpiaudit-out")
