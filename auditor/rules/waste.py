"""Rules about bytes that nothing needs at run time."""

from collections.abc import Iterator

from auditor.rules import surplus
from auditor.rules.registry import Case, Fault, rule
from auditor.units import format_size

# Below this, a copy is a manual page or a header that two packages share.
_LEAST_COPY = 100_000


@rule(
    "static-archive",
    "note",
    remedy="Build no static libraries, or ship the archives in a package of their own.",
    for_mpich="MPICH's option is --disable-static (mpich.static: false).",
)
def static_archive(case: Case) -> Iterator[Fault]:
    """A static archive repeats a shared library.

    It is larger than its shared twin, holds every GPU kernel again, and doubles the build's time.
    Only those who link statically use it.
    """
    for file in surplus.static_twins(case.install):
        if file.bytes > case.limit("static-archive", 0):
            message = f"Takes {format_size(file.bytes)} beside the shared library of the same name."
            yield Fault(file.path, "archive", message, bytes=file.bytes)


@rule(
    "debug-info",
    "note",
    remedy="Compile without -g, or move it to a debug package (objcopy --only-keep-debug).",
)
def debug_info(case: Case) -> Iterator[Fault]:
    """A file carries debug information.

    It is never loaded, but is stored and shipped with every copy. A detached debug file, a
    duplicate and a static twin are not reported again.
    """
    for file in sorted(surplus.with_debug_info(case.install), key=lambda file: -file.debug_bytes):
        if file.kind != "debug" and file.debug_bytes > case.limit("debug-info", 0):
            message = f"Has {format_size(file.debug_bytes)} of debug information."
            yield Fault(file.path, "debug information", message, bytes=file.debug_bytes)


@rule("duplicate-file", "note", remedy="Keep one, and make the others links to it.")
def duplicate_file(case: Case) -> Iterator[Fault]:
    """A file is a copy of another.

    Wheels and `cp -L` turn a library's links into copies. Hard links are not copies. Files that
    hold no code are reported from 100 kB.
    """
    for file, original in surplus.copies(case.install):
        if file.bytes >= case.limit("duplicate-file", 0 if file.holds_code else _LEAST_COPY):
            message = f"Is a copy of {original.path}, and takes {format_size(file.bytes)}."
            yield Fault(file.path, original.path, message, bytes=file.bytes)
