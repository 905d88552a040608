"""A site's requirements for an install. The docstrings become JSON Schema descriptions."""

from typing import Annotated, Literal, cast

from pydantic import AfterValidator

from auditor.core.names import ProfileName, SeveritySetting
from auditor.core.rule_ids import RuleId, RuleWithLimit
from auditor.spec.cpus import validate_cpu
from auditor.spec.fields import Directories, Flags, Names, Percent, Size, SpecModel, Version

Component = Literal[
    "yaksa", "fortran", "romio", "hwloc", "json-c", "libfabric", "ucx", "openmpi", "mpich"
]


_Severities = dict[RuleId, SeveritySetting]


def _check_severities(levels: _Severities) -> _Severities:
    if levels.get("unreadable-file") == "off":
        raise ValueError("unreadable-file cannot be off, or an audit that read nothing would pass")
    return levels


class Budgets(SpecModel):
    max_file_size: Size | None = None
    """Size limit for every file. By default only MPI libraries and libyaksa have one: 200 MB."""
    max_size_of: dict[str, Size] | None = None
    """Size limits for particular files, by name, path or glob: {libmpi.so: 40 MB}."""
    max_component_size: dict[Component, Size] | None = None
    """Size limit for each component within any one file: {yaksa: 30 MB}."""
    max_install_size: Size | None = None
    """Size limit for all files together."""


class Policy(Budgets):
    max_growth: Percent | None = None
    """How much a file or the install may grow since the baseline. Defaults to 10%."""
    glibc: Version | None = None
    """The oldest glibc that the install must run on. Defaults to what the package declares."""
    gcc_runtime: Version | None = None
    """The oldest gcc whose libstdc++ and libgfortran the install must run with."""
    cpu: Annotated[str, AfterValidator(validate_cpu)] | None = None
    """The oldest processor that the install must run on, by Spack or gcc name: x86_64_v3, zen2."""
    profile: ProfileName | None = None
    """Packaging conventions to check against. By default they are detected from the input."""
    severity: Annotated[_Severities, AfterValidator(_check_severities)] | None = None
    """Severity overrides by rule: {hardening-missing: error, debug-info: off}."""
    limits: dict[RuleWithLimit, Size] | None = None
    """Size threshold at which each rule reports: {gpu-code-uncompressed: 20 MB}."""
    rpath_style: Literal["RPATH", "RUNPATH", "any"] | None = None
    """The tag that run paths must use. Defaults to the profile's choice."""
    library_path: Directories | None = None
    """Directories that site modules add to LD_LIBRARY_PATH. Relative ones start at the prefix."""
    forbid_flags: Flags | None = None
    """Compile and link flags that must not be used, or globs for them: -Ofast, -march=*."""
    require_flags: Flags | None = None
    """Compile and link flags that must be used, or globs for them."""
    forbid_libraries: Names | None = None
    """Libraries that no file may link, by name or glob: libXNVCtrl, libcuda*."""
    require_libraries: Names | None = None
    """Libraries that some file of the install must link, by name or glob."""

    def severity_of(self, rule_id: str) -> SeveritySetting | None:
        return (self.severity or {}).get(cast(RuleId, rule_id))
