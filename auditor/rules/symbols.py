"""Rules about the symbols that a file imports and exports."""

import re
from collections.abc import Callable, Iterator, Sequence

from auditor.core.model.install import File
from auditor.core.model.symbols import DynamicSymbols, SymbolVersion, glibc_release
from auditor.core.units import plural, release_series
from auditor.rules.analysis.paths import is_known_plugin, is_runtime, runtime_defines
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    dynamic_files,
    linked_files,
    policy_key,
    raise_if_unchecked,
    rule,
)

_MAX_REPORTED = 20
# Python, a sanitizer's runtime or a debugger defines these in the program.
_PROGRAM_SYMBOL = re.compile(rb"_?Py|__(a|t|m|l|ub|hwa)san_|__sanitizer_|ps_p")
_LINKER_SYMBOLS = set(b"_init _fini _end _edata __bss_start __end__ _bss_end__".split())
# Maps a finding's subject to patterns for a project's symbols and for its own libraries' names.
_EMBEDDED_PROJECTS = {
    "hwloc_*": (rb"hwloc_", r"hwloc|netloc"),
    "json_*": (rb"json_", r"json|jansson"),
    "event_*": (rb"event_base_(new|loop)$", r"event"),
    "fi_*": (rb"fi_(getinfo|fabric)$", r"fabric"),
    "ucp_*": (rb"ucp_(init_version|worker_create)$", r"uc[px]"),
    "yaksa_*": (rb"yaksa_", r"yaksa"),
    "inflate*": (rb"inflate(Init_)?$", r"^libz"),
}


def _decode(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


@rule(
    "symbol-undefined",
    "warning",
    remedy="Link the library that defines it. -Wl,--no-undefined makes the linker check this.",
)
def symbol_undefined(context: RuleContext) -> Iterator[Violation]:
    """A file uses a symbol that none of its libraries defines.

    Users must then guess what else to link, or the program aborts at the first call. Versions must
    match: `f@V1` does not satisfy `f@V2`. Plugins and PMPI tools get symbols from their host, and
    are not reported. If a file needs a library outside the audit, other than glibc's or gcc's, only
    its versioned symbols are checked. The first 20 symbols in each file are listed.
    """
    files = [pair for pair in dynamic_files(context) if not _is_plugin_or_profiler(context, *pair)]
    if not files:
        raise NotApplicableError("the install has only plugins")
    partly_checked, is_callback = 0, _make_callback_test(context)
    for file, symbols in files:
        loaded, external = context.loader.closure(file)
        all_known = all(map(is_runtime, external)) and all(f.dynamic_symbols for f in loaded)
        partly_checked += not all_known
        runtimes = external if all_known else None
        missing = sorted(_undefined_symbols(context, symbols, loaded, runtimes, is_callback))
        message = "Uses symbols that none of its libraries defines, so it fails to link or to run."
        for name in missing[:_MAX_REPORTED]:
            evidence = name if len(missing) == 1 else f"{name}, one of {len(missing):,}"
            yield Violation(file.path, name, message, evidence=evidence)
    reason = "some needed libraries are not among the audited files"
    raise_if_unchecked(partly_checked, len(files), reason)


def _undefined_symbols(
    context: RuleContext,
    symbols: DynamicSymbols,
    loaded: list[File],
    runtimes: set[str] | None,
    is_callback: Callable[[File, bytes], bool],
) -> Iterator[str]:
    """`runtimes` is None if an unknown library is loaded, because that could define anything."""
    file, providers = loaded[0], [f.dynamic_symbols for f in loaded if f.dynamic_symbols]
    for name, version in symbols.imports.items():
        if version:
            library = context.loader.library(file, version.library)
            expected = library and library.dynamic_symbols
            if expected and not _has_version(name, version, expected, providers):
                yield f"{_decode(name)}@{version.name}"
        elif runtimes is not None and not (
            any(name in provider.exports for provider in providers)
            or any(runtime_defines(runtime, name) for runtime in runtimes)
            or _PROGRAM_SYMBOL.match(name)
            or is_callback(file, name)
        ):
            yield _decode(name)


def _has_version(
    name: bytes, version: SymbolVersion, expected: DynamicSymbols, loaded: Sequence[DynamicSymbols]
) -> bool:
    """The expected library must define the version, but any loaded one may define the symbol."""
    if expected.defined_versions and version.name not in expected.defined_versions:
        return False
    # glibc only warns if the library defines no versions, but aborts if it has no version data.
    if not expected.defined_versions and not expected.needed_versions:
        return False
    return any(
        (name, version.name) in library.versioned_exports or _exports_unversioned(library, name)
        for library in loaded
    )


def _exports_unversioned(library: DynamicSymbols, name: bytes) -> bool:
    versioned = ((name, v) in library.versioned_exports for v in library.defined_versions)
    return name in library.exports and not any(versioned)


def _make_callback_test(context: RuleContext) -> Callable[[File, bytes], bool]:
    """Return a cached test of whether all the files that load a private library supply a symbol."""
    loader, cache = context.loader, dict[tuple[str, bytes], bool]()

    def supplies(user: File, name: bytes) -> bool:
        providers = (file.dynamic_symbols for file in loader.closure(user)[0])
        return any(provider and name in provider.exports for provider in providers)

    def is_callback(file: File, name: bytes) -> bool:
        if (key := (file.soname or file.name, name)) not in cache:
            # MPI libraries are not private: applications link them directly.
            dependents = [] if file.is_mpi_library else loader.dependents(file)
            users = [user for user in dependents if not loader.is_plugin(user)]
            cache[key] = bool(users) and all(supplies(user, name) for user in users)
        return cache[key]

    return is_callback


def _is_plugin_or_profiler(context: RuleContext, file: File, symbols: DynamicSymbols) -> bool:
    """A profiler wraps PMPI calls, which it gets from whichever MPI the program links."""
    wraps = (name[1:] in symbols.exports for name in symbols.imports if name.startswith(b"PMPI_"))
    return context.loader.is_plugin(file) or (not file.is_mpi_library and any(wraps))


@rule(
    "leaked-symbols",
    "warning",
    remedy="Link the system's copy, or hide the embedded one with -fvisibility=hidden, "
    "-Wl,--exclude-libs,ALL or a version script.",
    for_mpich="For hwloc, set mpich.hwloc: true.",
)
def leaked_symbols(context: RuleContext) -> Iterator[Violation]:
    """A library exports the symbols of another project that it embeds.

    A program that also links the real hwloc, json-c or jansson, libevent, libfabric, UCX, yaksa or
    zlib gets a mixture of the two, and crashes. Renamed copies are not reported, nor are the
    plugins of MPI and its dependencies.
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


@rule(
    "glibc-too-new",
    "error",
    remedy="Build in a container or with a sysroot as old as the oldest target, or raise the "
    "minimum glibc (policy.glibc, the wheel's tag, or the package's dependency).",
    asked_by=policy_key("glibc"),
)
def glibc_too_new(context: RuleContext) -> Iterator[Violation]:
    """A file needs a newer glibc than it is meant to run on.

    On the older glibc it fails with "version GLIBC_x.y not found". The minimum is `policy.glibc`,
    or else what the package declares: its oldest manylinux tag, conda's `__glibc`, or Debian's
    `libc6`.
    """
    declared = {package.label: package.glibc for package in context.install.packages}
    minimums = [
        (file, minimum)
        for file in linked_files(context)
        if (minimum := context.policy.glibc or declared.get(file.package or ""))
    ]
    if not minimums:
        raise NotApplicableError("neither a policy nor a package sets a minimum glibc")
    source = "the policy requires" if context.policy.glibc else "its package declares"
    for file, minimum in minimums:
        if file.glibc and release_series(file.glibc) > release_series(minimum):
            message = f"Needs glibc {file.glibc}, but {source} support for {minimum}."
            evidence = _list_newest_glibc_symbols(file)
            yield Violation(file.path, f"GLIBC_{file.glibc}", message, evidence=evidence)
    for file, _ in minimums:
        if unknown := file.unknown_glibc_versions:
            raise UnknownError(f"{file.path} needs {unknown[0]}, whose glibc release is not known")
        if file.needed and not file.dynamic_symbols:
            raise UnknownError(f"{file.path} has no section headers, so its versions are unknown")


def _list_newest_glibc_symbols(file: File) -> str | None:
    if not (symbols := file.dynamic_symbols):
        return None
    names = [
        f"{_decode(name)}@{version.name}"
        for name, version in symbols.imports.items()
        if version and glibc_release(version.name) == file.glibc
    ]
    # Some versions mark a feature of the loader, and have no symbols.
    markers = [v.name for v in symbols.needed_versions if glibc_release(v.name) == file.glibc]
    return ", ".join(sorted(names or markers)[:3]) or None
