"""Rules about files that the loader refuses, even though it finds all of their libraries."""

import re
from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.core.names import SEVERITIES, Severity
from auditor.core.units import release_series
from auditor.rules.analysis.loader import Process
from auditor.rules.analysis.paths import NON_CPU_MACHINES, is_not_for_loading
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, Violation, code_files, linked_files, rule
from auditor.rules.system_versions import promised_glibc

_SMALLEST_PAGE, _LARGE_PAGE = 4 << 10, 64 << 10
_HAS_LARGE_PAGES = ("aarch64", "ppc64")
_FIRST_TO_IGNORE_ALIGNMENT = (2, 35)
# What glibc keeps free for libraries that are loaded later, with its default settings.
_STATIC_TLS_SURPLUS, _STATIC_TLS_WITH_PADDING = 1664, 1792
_PATH_WORDS = {
    "x86_64": "x86.64|amd64|x64|intel64",
    "aarch64": "aarch64|arm64|sbsa",
    "ppc64le": "ppc64|powerpc64",
    "i686": "i[3-6]86|x86(?!.64)|32",
}


def _at_most(severity: Severity, limit: Severity) -> Severity:
    return max(severity, limit, key=SEVERITIES.index)


@rule(
    "segment-misaligned",
    "error",
    remedy="Relink the file. If patchelf edited it, start again with a release other than 0.18.0, "
    "and strip before patching, not after.",
    per_target=True,
)
def segment_misaligned(context: RuleContext) -> Iterator[Violation]:
    """A segment's address and file offset disagree with its alignment.

    patchelf can leave a library like this, and so can stripping it afterwards. glibc before 2.35
    refuses it with "ELF load command address/offset not properly aligned". So does every release,
    if they disagree even within a page. It is a warning if the oldest glibc is not known.
    """
    for file in linked_files(context):
        severity = context.loader.severity_of_file(file)
        if file.has_misaligned_segment and (file.max_page_size or 0) < _SMALLEST_PAGE:
            message = "Has a segment that is not aligned to any page, so it cannot be loaded."
            yield Violation(file.path, "PT_LOAD", message, severity=severity)
        elif file.has_misaligned_segment and file.kind == "shared-library":
            on_target = context.nodes.facts.glibc if context.nodes else None
            known = list(filter(None, [promised_glibc(context, file), on_target]))
            oldest = min(known, key=release_series, default=file.glibc or "2")
            if release_series(oldest) < _FIRST_TO_IGNORE_ALIGNMENT:
                message = "Has a misaligned segment, so glibc before 2.35 refuses to load it."
                severity = severity if known else _at_most(severity, "warning")
                yield Violation(file.path, "PT_LOAD", message, severity=severity)


@rule(
    "alignment-too-small",
    "error",
    remedy="Link with -Wl,-z,max-page-size=65536, and give patchelf --page-size 65536.",
    per_target=True,
)
def alignment_too_small(context: RuleContext) -> Iterator[Violation]:
    """A file's segments are aligned to less than the machine's page size.

    Such a file does not load, or crashes. Many Arm and POWER systems, such as Grace, have pages of
    64 KiB. On those machines it is a warning, unless a target shows its page size.
    """
    target_size = context.nodes.facts.page_size if context.nodes else None
    for file in linked_files(context):
        size = target_size or (_LARGE_PAGE if file.machine in _HAS_LARGE_PAGES else _SMALLEST_PAGE)
        largest = file.max_page_size or size
        is_reported = file.has_misaligned_segment and largest < _SMALLEST_PAGE
        if largest < size and not is_reported and context.loader.runs_on_target(file):
            severity = context.loader.severity_of_file(file)
            where = context.nodes.facts.name if context.nodes and target_size else "nodes"
            message = (
                f"Is aligned to {largest:,} bytes, so it fails on {where} with pages of {size:,}."
            )
            is_certain = target_size or size == _SMALLEST_PAGE
            severity = severity if is_certain else _at_most(severity, "warning")
            yield Violation(file.path, "p_align", message, severity=severity)


@rule(
    "static-tls",
    "error",
    remedy="Compile it with -ftls-model=global-dynamic, or keep less data thread-local.",
    per_target=True,
)
def static_tls(context: RuleContext) -> Iterator[Violation]:
    """A library needs more static thread-local storage than `dlopen` can give it.

    It fails with "cannot allocate memory in static TLS block". glibc keeps 1,664 bytes for all the
    libraries that a process loads after its start. That is an error for a Python extension. It is a
    warning for a plugin, a wheel's library, and MPI's own libraries, which Python and
    Julia load in that way. Programs that link the library are not affected.
    """
    linked_files(context)
    for process in context.loader.processes:
        if not (severity := _dlopen_severity(context, process)):
            continue
        files = _with_static_tls(process)
        if (total := sum(file.tls_bytes or 0 for file in files)) > _STATIC_TLS_SURPLUS:
            file = max(files, key=lambda file: file.tls_bytes or 0)
            severity = severity if total > _STATIC_TLS_WITH_PADDING else "warning"
            message = "Needs more static TLS than dlopen has, so it loads only as a program starts."
            evidence = (
                f"{total:,} bytes when {process.first.name} is opened, of {_STATIC_TLS_SURPLUS:,}"
            )
            yield Violation(file.path, "TLS", message, severity=severity, evidence=evidence)


def _with_static_tls(process: Process) -> list[File]:
    """All of a library's thread-local data goes there, if any file needs one variable there."""
    files = [(file, file.dynamic_symbols) for file in process.files if file.dynamic_symbols]
    wanted = {name for _, symbols in files for name in symbols.static_tls}
    return [
        file
        for file, symbols in files
        if file.tls_bytes and (None in symbols.static_tls or not wanted.isdisjoint(symbols.exports))
    ]


def _dlopen_severity(context: RuleContext, process: Process) -> Severity | None:
    is_in_wheel = context.profile.name == "wheel" and process.role == "library"
    if process.role == "extension":
        return "error"
    is_opened = process.role == "plugin" or process.first.is_mpi_library or is_in_wheel
    return "warning" if is_opened else None


@rule(
    "wrong-machine",
    "error",
    remedy="Build it with the compiler for that machine. In a cross build, look for a step that "
    "uses the build host's compiler.",
    per_target=True,
)
def wrong_machine(context: RuleContext) -> Iterator[Violation]:
    """A file is for another machine than its package or its target.

    The package's machine is conda's subdir, a wheel's tag, or Debian's or RPM's architecture. In a
    package that also has files for its own machine, a file whose path names another is taken to be
    for cross-compiling, and so is a sysroot.
    """
    files = [f for f in code_files(context) if f.machine and f.machine not in NON_CPU_MACHINES]
    families, is_checked = {file.cpu_family for file in files}, False
    for file in files:
        package = context.install.package_of(file)
        expected = {"its package": package.machine if package else None}
        if context.target:
            expected[context.target.facts.name] = context.target.facts.machine
        for owner, machine in expected.items():
            is_checked |= bool(machine)
            if machine not in (None, file.cpu_family) and not (
                machine in families and _is_for_cross_use(file, str(machine))
            ):
                message = f"Is built for {file.cpu_family}, but {owner} is for {machine}."
                yield Violation(file.path, str(file.cpu_family), message)
    if not is_checked:
        raise NotApplicableError("no package or target names a machine")


def _is_for_cross_use(file: File, machine: str) -> bool:
    family = str(file.cpu_family)
    is_named = re.search(_PATH_WORDS.get(family, re.escape(family)), file.path)
    return bool(is_named) or is_not_for_loading(file) or (family, machine) == ("i686", "x86_64")
