"""What a site demands of an install. The docstrings become the JSON Schema's descriptions."""

from typing import Annotated, Literal, cast

from pydantic import AfterValidator

from auditor.core.names import ProfileName, SeveritySetting
from auditor.core.rule_ids import RuleId, RuleWithLimit
from auditor.spec.cpus import known_cpu
from auditor.spec.fields import Directories, Flags, Names, Percent, Size, SpecModel, Version

Component = Literal[
    "yaksa", "fortran", "romio", "hwloc", "json-c", "libfabric", "ucx", "openmpi", "mpich"
]


def _leaves_unread_files_seen(
    levels: dict[RuleId, SeveritySetting],
) -> dict[RuleId, SeveritySetting]:
    if levels.get("unreadable-file") == "off":
        raise ValueError("unreadable-file cannot be off, or an audit that read nothing would pass")
    return levels


class Budgets(SpecModel):
    max_file_size: Size | None = None
    """For every file. By default only MPI libraries and libyaksa are limited, to 200 MB."""
    max_size_of: dict[str, Size] | None = None
    """A limit of their own for files, by name, path or glob: {libmpi.so: 40 MB}."""
    max_component_size: dict[Component, Size] | None = None
    """What a component may take of any one file: {yaksa: 30 MB}."""
    max_install_size: Size | None = None
    """For all files together."""


class Policy(Budgets):
    max_growth: Percent | None = None
    """Of a file or the install since the baseline. By default 10%."""
    glibc: Version | None = None
    """The oldest glibc that the install must run on. By default, what a package promises."""
    cpu: Annotated[str, AfterValidator(known_cpu)] | None = None
    """The oldest processor that it must run on, as Spack or gcc names it: x86_64_v3, zen2."""
    profile: ProfileName | None = None
    """What is normal. By default it is chosen from the input."""
    severity: (
        Annotated[dict[RuleId, SeveritySetting], AfterValidator(_leaves_unread_files_seen)] | None
    ) = None
    """In place of a rule's own: {hardening-missing: error, debug-info: off}."""
    limits: dict[RuleWithLimit, Size] | None = None
    """The size from which a rule speaks: {gpu-code-uncompressed: 20 MB}."""
    rpath_style: Literal["RPATH", "RUNPATH", "any"] | None = None
    """In place of the profile's."""
    library_path: Directories | None = None
    """Directories that the site's modules put on LD_LIBRARY_PATH; a relative one is in the prefix."""
    forbid_flags: Flags | None = None
    """Compile and link flags, or globs: -Ofast, -march=*."""
    require_flags: Flags | None = None
    forbid_libraries: Names | None = None
    """Names or globs: libXNVCtrl, libcuda*."""
    require_libraries: Names | None = None

    def severity_of(self, rule_id: str) -> SeveritySetting | None:
        return (self.severity or {}).get(cast(RuleId, rule_id))
