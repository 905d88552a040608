"""Rules about the symbols that a file imports and exports."""

import re
from collections import defaultdict
from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.core.names import Severity
from auditor.core.units import plural
from auditor.rules.analysis.binding import Undefined, is_in_interpreter
from auditor.rules.analysis.loader import USED_DIRECTLY, Process
from auditor.rules.analysis.paths import GPU_DRIVER, is_known_plugin
from auditor.rules.context import RuleContext
from auditor.rules.needed import unresolved_violation
from auditor.rules.registry import (
    NotApplicableError,
    NotNeededError,
    UnknownError,
    Violation,
    asked_by_target,
    dynamic_files,
    raise_if_unchecked,
    rule,
)
from auditor.spec.gpus import backend_of

_MAX_REPORTED = 20
_MPI_SYMBOL = re.compile(r"(?i)p?mpi|ompi_")
_GPU_LIBRARIES = {
    "cuda": re.compile(r"lib(cuda|cudart|nvidia-ml)\b"),
    "rocm": re.compile(r"lib(amdhip64|hsa-runtime64)\b"),
}
_LINKER_SYMBOLS = set(b"_init _fini _end _edata __bss_start __end__ _bss_end__".split())
# Maps a finding's subject to patterns for a project's symbols and for its own libraries' names.
_EMBEDDED_PROJECTS = {
    "hwloc_*": (rb"hwloc_(topology|bitmap|get|set|obj|alloc|_)", r"hwloc|netloc"),
    "json_*": (rb"json_(object|array|tokener|c_|load|dump)", r"json|jansson"),
    "event_*": (rb"event_base_(new|loop)$", r"event"),
    "fi_*": (rb"fi_(getinfo|fabric)$", r"fabric"),
    "ucp_*": (rb"ucp_(init_version|worker_create)$", r"uc[px]"),
    "yaksa_*": (rb"yaksa_", r"yaksa"),
    "ADIO*": (rb"ADIOI?_", r"romio"),
    # MPL renames what it embeds. Its few CUDA helpers are exported by every CUDA build of MPICH.
    "MPL_*": (rb"MPL_(?!json_|hwloc_|gpu_)", r"^libmpl\b"),
    "inflate*": (rb"inflate(Init_)?$", r"^libz"),
}


def _decode(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


@rule(
    "symbol-undefined",
    "error",
    remedy="Link the library that defines it. -Wl,--no-undefined makes the linker check this.",
    asked_by=asked_by_target,
    per_target=True,
    cause="path",
)
def symbol_undefined(context: RuleContext) -> Iterator[Violation]:
    """A file uses a symbol that no library in its process defines.

    Users' programs then fail to link, or abort at the start or at the first call. Versions must
    match: `f@V1` does not satisfy `f@V2`. A library that users link must be complete by itself,
    except that one other than MPI's may call back into a file that needs it, or rely on what its
    .pc file also links. A PMPI tool gets MPI's symbols, and an extension Python's. With no target,
    a symbol is not checked if a library outside the audit, other than glibc's or gcc's, could
    define it. The first 20 symbols in each file are listed. A file that nothing loads gets one
    note.
    """
    dynamic_files(context)
    loader, checked, unchecked = context.loader, set[str](), set[str]()
    processes = [process for process in loader.processes if process.role != "plugin"]
    for process in (*processes, *loader.as_linked_by_users):
        binding = context.binder.bind(process)
        undefined = list(_not_supplied(context, process, binding.undefined))
        for file, missing in _reportable(process, undefined).items():
            yield from _undefined_violations(context, process, file, missing)
        if process.role != "module":
            checked.update(file.path for file in process.files if not file.is_on_target)
        if process.role in USED_DIRECTLY:
            unchecked.update(file.path for file in binding.unchecked)
    if not checked:
        raise NotNeededError("the install has only plugins")
    reason = "some needed libraries are not among the audited files; name a --target"
    if context.target:
        reason = next(
            iter(loader.doubts), "some needed libraries are missing or have no symbol table"
        )
    if context.nodes and unchecked:
        raise UnknownError(reason)
    raise_if_unchecked(len(unchecked), len(checked), reason)


def _not_supplied(
    context: RuleContext, process: Process, undefined: list[Undefined]
) -> Iterator[Undefined]:
    """Drop the symbols that come from outside the process, by design."""
    first = process.first
    is_profiler, companions = bool(undefined) and _is_profiler(first), []
    if undefined and process.role == "library" and not first.is_mpi_library:
        companions = [*context.loader.dependents(first), *_linked_with(context, first)]
    for symbol in undefined:
        name = symbol.symbol or ""
        is_supplied = (
            process.role == "module"
            or (process.role == "extension" and is_in_interpreter(name.encode()))
            or (is_profiler and _MPI_SYMBOL.match(name))
            or symbol.is_in(companions)
        )
        if symbol.version or not is_supplied:
            yield symbol


def _reportable(process: Process, undefined: list[Undefined]) -> dict[str, list[Undefined]]:
    """Group by the path to report, without what `glibc-too-new` and `runtime-too-new` report."""
    by_path = defaultdict(list)
    for symbol in sorted(undefined, key=lambda symbol: symbol.name):
        if not symbol.is_for_newer_runtime:
            by_path[process.blamed(symbol.file).path].append(symbol)
    return by_path


def _undefined_violations(
    context: RuleContext, process: Process, path: str, missing: list[Undefined]
) -> Iterator[Violation]:
    severity = context.loader.severity(process, process.blamed(missing[0].file))
    missing = sorted(missing, key=lambda symbol: not symbol.is_certain)
    for symbol in missing[: 1 if severity == "note" else _MAX_REPORTED]:
        evidence = symbol.name if len(missing) == 1 else f"{symbol.name}, one of {len(missing):,}"
        message, remedy = (
            "Uses symbols that none of its libraries defines, so it fails to link or to run.",
            None,
        )
        if severity == "note":
            message = "Uses symbols that none of its libraries defines, but nothing here loads it."
        elif library := symbol.lacks_version:
            where = (
                f" on {context.target.facts.name}"
                if context.target and library.is_on_target
                else ""
            )
            message = (
                f"Needs symbol versions that {library.path}{where} lacks, so it does not load."
            )
            remedy = "Build against the library that will be loaded, or provide the newer one."
            evidence += f", for {symbol.file.path}" if symbol.file.is_on_target else ""
        elif not symbol.is_certain:
            message = (
                "Uses symbols that are in libc only from glibc 2.34, and links no other source."
            )
        # Python code may first load the missing library by hand, with RTLD_GLOBAL.
        may_be_preloaded = process.role == "extension" and not (
            symbol.version or _MPI_SYMBOL.match(symbol.name)
        )
        is_doubtful = may_be_preloaded or not symbol.is_certain
        level = "warning" if severity == "error" and is_doubtful else severity
        yield Violation(path, symbol.name, message, remedy, level, evidence=evidence)


def _linked_with(context: RuleContext, library: File) -> list[File]:
    """Return the libraries that a .pc file makes users link together with this one."""
    by_name = {
        f.name.removesuffix(".pc"): f for f in context.install.files if f.wrapper == "pkg-config"
    }

    def libraries(package: File) -> list[File]:
        names = (f"lib{f.text[2:]}.so" for f in package.wrapper_flags if f.text.startswith("-l"))
        return list(filter(None, map(context.loader.index.named, names)))

    packages = [pc for pc in by_name.values() if any(f is library for f in libraries(pc))]
    for package in packages:
        required = " ".join(f.text for f in package.wrapper_flags if f.variable == "Requires")
        packages += (by_name.pop(name) for name in re.split(r"[\s,]+", required) if name in by_name)
    return context.loader.closure(*(file for pc in packages for file in libraries(pc)))[0]


def _is_profiler(file: File) -> bool:
    """A profiler wraps PMPI calls, which it gets from whichever MPI the program links."""
    symbols = file.dynamic_symbols
    if not symbols or file.kind == "program" or file.is_core_library:
        return False
    wraps = (name[1:] in symbols.exports for name in symbols.imports if name.startswith(b"PMPI_"))
    return any(wraps)


@rule(
    "plugin-unloadable",
    "error",
    remedy="Link the plugin with the library that it lacks, give it a run path, or leave it out.",
    per_target=True,
)
def plugin_unloadable(context: RuleContext) -> Iterator[Violation]:
    """A plugin of MPI or of one of its dependencies cannot be loaded.

    It lacks a library or a symbol, counting those of the library that loads it. It is skipped at
    start-up, often silently, so jobs lose a transport or run slowly. That is a warning. A plugin
    that needs a GPU's libraries is an error on a target with that GPU, and a note on one without.
    """
    plugins = [process for process in context.loader.processes if process.role == "plugin"]
    if not plugins:
        raise NotApplicableError("the install has no plugin")
    unchecked = 0
    for process in plugins:
        path, severity = process.first.path, _plugin_severity(context, process)
        for miss in process.unresolved:
            cause = unresolved_violation(context, process, miss)
            message = f"Is skipped, because it cannot load {miss.needed}."
            remedy = cause.remedy
            yield Violation(path, miss.needed, message, remedy, severity, evidence=cause.evidence)
        binding = context.binder.bind(process)
        undefined = [u for u in binding.undefined if u.is_certain and (u.version or process.hosts)]
        if undefined and process.first.name.startswith("mca_"):
            undefined = [u for u in undefined if not u.is_in(_other_components(plugins, process))]
        unchecked += not process.unresolved and bool(binding.unchecked or not process.hosts)
        if missing := [u for found in _reportable(process, undefined).values() for u in found]:
            message = "Uses a symbol that is not in its process, so it is skipped or aborts."
            evidence = missing[0].name + (f", one of {len(missing):,}" if missing[1:] else "")
            yield Violation(path, missing[0].name, message, severity=severity, evidence=evidence)
    reason = "its host or some of its libraries are not among the audited files"
    raise_if_unchecked(unchecked, len(plugins), reason)


def _other_components(plugins: list[Process], process: Process) -> list[File]:
    """Open MPI opens all components with RTLD_GLOBAL, so each sees what the others link."""
    others = (p for p in plugins if p is not process and p.first.name.startswith("mca_"))
    return [file for other in others for file in other.files]


def _plugin_severity(context: RuleContext, process: Process) -> Severity:
    backends = {b for b, name in _GPU_LIBRARIES.items() if any(map(name.match, process.bound))}
    if not backends or not context.nodes:
        return "warning"
    facts = context.nodes.facts
    if not backends.isdisjoint(backend_of(gpu.arch) for gpu in facts.gpus):
        return "error"
    # Only a target that was described on a node shows its GPUs.
    return (
        "note"
        if facts.cpu or any(GPU_DRIVER.match(m.needed) for m in process.unresolved)
        else "warning"
    )


@rule(
    "leaked-symbols",
    "warning",
    remedy="Link the system's copy, or hide the embedded one with -fvisibility=hidden, "
    "-Wl,--exclude-libs,ALL or a version script.",
    for_mpich="For hwloc, set mpich.hwloc: true.",
)
def leaked_symbols(context: RuleContext) -> Iterator[Violation]:
    """A library exports the symbols of another project that it embeds.

    A program that also links the real hwloc, json-c or jansson, libevent, libfabric, UCX, yaksa,
    ROMIO, MPL or zlib gets a mixture of the two, and crashes. Renamed copies are not reported, nor
    are the plugins of MPI and its dependencies.
    """
    for file, symbols in dynamic_files(context):
        if file.kind != "shared-library" or is_known_plugin(file):
            continue
        for subject, (symbol_pattern, library_pattern) in _EMBEDDED_PROJECTS.items():
            if re.search(library_pattern, file.name, re.IGNORECASE):
                continue
            if names := sorted(filter(re.compile(symbol_pattern).match, symbols.exports)):
                message = f"Exports {subject}, which clash with a user's own copy of that library."
                evidence = f"{plural(len(names), 'symbol')}, such as {_decode(names[0])}"
                yield Violation(file.path, subject, message, evidence=evidence)


@rule(
    "empty-library",
    "warning",
    remedy="Look for a link command that lost its objects, an archive linked without "
    "-Wl,--whole-archive, or a version script that hides everything.",
)
def empty_library(context: RuleContext) -> Iterator[Violation]:
    """A shared library exports nothing.

    Linking against it fails with undefined references. Plugins, and libraries that only run a
    constructor, are not reported.
    """
    for file, symbols in dynamic_files(context):
        is_library = file.kind == "shared-library" and not context.loader.is_plugin(file)
        if is_library and symbols.exports <= _LINKER_SYMBOLS and not file.has_constructors:
            message = "Exports nothing, so linking against it gives undefined references."
            yield Violation(file.path, "exports", message, evidence="no definition in .dynsym")
