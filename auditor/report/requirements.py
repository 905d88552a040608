"""Say what nodes must provide for an install, and which targets it was checked against."""

from collections.abc import Iterator

from auditor.core.model.audit import Audit
from auditor.core.model.target import RequiredLibrary, TargetFacts
from auditor.core.units import abbreviated_list

_MAX_LISTED, _MAX_INSTALLS = 40, 20


def describe_target(target: TargetFacts) -> str:
    facts = [
        target.cpu or target.machine,
        f"glibc {target.glibc}" if target.glibc else "no glibc",
        f"pages of {target.page_size >> 10} KiB" if target.page_size else None,
        *(gpu.name if gpu.name == gpu.arch else f"{gpu.name} ({gpu.arch})" for gpu in target.gpus),
        f"driver {target.nvidia_driver}" if target.nvidia_driver else None,
    ]
    return f"{target.name}: {', '.join(filter(None, facts))}"


def describe_library(library: RequiredLibrary) -> str:
    return f"{library.name} ({', '.join(library.versions)})" if library.versions else library.name


def requirement_lines(audit: Audit, limit: int = _MAX_LISTED) -> Iterator[str]:
    """`limit` is the number of libraries that a line may name."""
    for install in audit.installs[:_MAX_INSTALLS]:
        needs_line = next(requirement_lines(install, limit), "")
        yield f"{install.label or install.location.roots[0]}: {needs_line}"
    if needs := audit.requirements:
        required = [describe_library(lib) for lib in needs.libraries if not lib.is_optional]
        system = [*needs.machines, *([f"glibc {needs.glibc}"] if needs.glibc else [])]
        lists = {
            "Nodes must provide": [*system, *required],
            "For plugins": [library.name for library in needs.libraries if library.is_optional],
            "To compile": needs.compilers,
        }
        for label, items in lists.items():
            yield from [f"{label}: {abbreviated_list(items, limit + len(system))}"] if items else ()
    for target in audit.targets:
        yield f"Checked against {describe_target(target)}"
