"""Rules about the symbols that a file takes and offers."""

import re
from collections import defaultdict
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

_MAX_NAMED = 20
# Python, a sanitizer's runtime or a debugger defines these in the program.
_FROM_THE_PROGRAM = re.compile(rb"_?Py|__(a|t|m|l|ub|hwa)san_|__sanitizer_|ps_p")
_FROM_THE_LINKER = {
    b"_init",
    b"_fini",
    b"_end",
    b"_edata",
    b"__bss_start",
    b"__end__",
    b"_bss_end__",
}
_EMBEDDED = {
    "hwloc_*": (rb"hwloc_", r"hwloc|netloc"),
    "json_*": (rb"json_", r"json|jansson"),
    "event_*": (rb"event_base_(new|loop)$", r"event"),
    "fi_*": (rb"fi_(getinfo|fabric)$", r"fabric"),
    "ucp_*": (rb"ucp_(init_version|worker_create)$", r"uc[px]"),
    "yaksa_*": (rb"yaksa_", r"yaksa"),
    "inflate*": (rb"inflate(Init_)?$", r"^libz"),
}


def _shown(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


@rule(
    "symbol-undefined",
    "warning",
    remedy="Link the library that defines it, and have the linker check: -Wl,--no-undefined.",
)
def symbol_undefined(context: RuleContext) -> Iterator[Violation]:
    """A file uses a symbol that none of its libraries defines.

    Users must then guess what else to link, or the program stops at the first call. Versions count:
    `f@V2` is not met by `f@V1`. Plugins and PMPI tools take symbols from their host, and are not
    reported. Where a file needs a library that is neither here nor glibc's or gcc's, only its
    versioned symbols can be judged. The first 20 in each file are listed.
    """
    files = [pair for pair in dynamic_files(context) if not _has_a_host(context, *pair)]
    if not files:
        raise NotApplicableError("the install has only plugins")
    in_part, is_supplied = 0, _supplied_by_users(context)
    for file, symbols in files:
        held, outside = context.loader.closure(file)
        is_whole = all(map(is_runtime, outside)) and all(f.dynamic_symbols for f in held)
        in_part += not is_whole
        missing = sorted(
            _undefined(context, symbols, held, outside if is_whole else None, is_supplied)
        )
        for name in missing[:_MAX_NAMED]:
            message = (
                "Uses symbols that none of its libraries defines, so it fails to link or to run."
            )
            evidence = name if len(missing) == 1 else f"{name}, one of {len(missing):,}"
            yield Violation(file.path, name, message, evidence=evidence)
    raise_if_unchecked(
        in_part, len(files), "libraries that are needed are not among the audited files"
    )


def _undefined(
    context: RuleContext,
    symbols: DynamicSymbols,
    held: list[File],
    runtimes: set[str] | None,
    is_supplied: Callable[[File, bytes], bool],
) -> Iterator[str]:
    """`runtimes` is None if some other library is not here, since that may define anything."""
    file, offers = held[0], [each.dynamic_symbols for each in held if each.dynamic_symbols]
    for name, version in symbols.imports.items():
        if version:
            library = context.loader.library(file, version.library)
            offer = library and library.dynamic_symbols
            if offer and not _has_version(name, version, offer, offers):
                yield f"{_shown(name)}@{version.name}"
        elif runtimes is not None and not (
            any(name in offer.exports for offer in offers)
            or any(runtime_defines(each, name) for each in runtimes)
            or _FROM_THE_PROGRAM.match(name)
            or is_supplied(file, name)
        ):
            yield _shown(name)


def _has_version(
    name: bytes, version: SymbolVersion, named: DynamicSymbols, offers: Sequence[DynamicSymbols]
) -> bool:
    """The library that it names must know the version, but any may hold the symbol."""
    if named.defined_versions and version.name not in named.defined_versions:
        return False
    # glibc only warns of a library that defines no versions, but aborts if it has none at all.
    if not named.defined_versions and not named.needed_versions:
        return False
    return any(
        (name, version.name) in offer.versioned_exports
        or (
            name in offer.exports
            and all((name, v) not in offer.versioned_exports for v in offer.defined_versions)
        )
        for offer in offers
    )


def _supplied_by_users(context: RuleContext) -> Callable[[File, bytes], bool]:
    """A private library may call back into those that load it. Users link MPI's by themselves."""
    loader, answers = context.loader, dict[tuple[str, bytes], bool]()

    def is_loaded_with(user: File, name: bytes) -> bool:
        offers = (each.dynamic_symbols for each in loader.closure(user)[0])
        return any(offer and name in offer.exports for offer in offers)

    def is_supplied(file: File, name: bytes) -> bool:
        if (key := (file.soname or file.name, name)) not in answers:
            askers = [] if file.is_mpi_library else loader.askers(file)
            users = [user for user in askers if not loader.is_plugin(user)]
            answers[key] = bool(users) and all(is_loaded_with(user, name) for user in users)
        return answers[key]

    return is_supplied


def _has_a_host(context: RuleContext, file: File, symbols: DynamicSymbols) -> bool:
    """A profiler is put in front of whichever MPI the program has."""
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
        for subject, (pattern, owner) in _EMBEDDED.items():
            if re.search(owner, file.name, re.IGNORECASE):
                continue
            if names := sorted(filter(re.compile(pattern).match, symbols.exports)):
                message = f"Exports {subject}, which clash with a user's own copy of that library."
                evidence = f"{plural(len(names), 'symbol')}, such as {_shown(names[0])}"
                yield Violation(file.path, subject, message, evidence=evidence)


@rule(
    "empty-library",
    "warning",
    remedy="Look for a link line that lost its objects, an archive linked without "
    "-Wl,--whole-archive, or a version script that hides everything.",
)
def empty_library(context: RuleContext) -> Iterator[Violation]:
    """A shared library exports nothing.

    Whatever links it fails with undefined references. Plugins, and libraries that only run a
    constructor, are not reported.
    """
    for file, symbols in dynamic_files(context):
        is_library = file.kind == "shared-library" and not context.loader.is_plugin(file)
        if is_library and symbols.exports <= _FROM_THE_LINKER and not file.has_constructors:
            message = "Exports nothing, so whatever links it gets undefined references."
            yield Violation(file.path, "exports", message, evidence="no definition in .dynsym")


@rule(
    "glibc-too-new",
    "error",
    remedy="Build in a container or with a sysroot as old as the oldest target, or raise the "
    "baseline (policy.glibc, the wheel's tag, or the package's dependency).",
    asked_by=policy_key("glibc"),
)
def glibc_too_new(context: RuleContext) -> Iterator[Violation]:
    """A file needs a newer glibc than it is meant to run on.

    There it stops with "version GLIBC_x.y not found". The baseline is `policy.glibc`, or else what
    the file's package promises: its oldest manylinux tag, conda's `__glibc`, or Debian's `libc6`.
    """
    promised = {package.label: package.glibc for package in context.install.packages}
    baselines = {
        f.path: context.policy.glibc or promised.get(f.package or "") for f in linked_files(context)
    }
    if not any(baselines.values()):
        raise NotApplicableError("neither a policy nor a package says how old a glibc may be")
    for file in linked_files(context):
        baseline = baselines[file.path]
        if baseline and file.glibc and release_series(file.glibc) > release_series(baseline):
            source = "the policy asks for" if context.policy.glibc else "its package promises"
            message = f"Needs glibc {file.glibc}, but {source} {baseline}, where it does not load."
            yield Violation(
                file.path, f"GLIBC_{file.glibc}", message, evidence=_newest_symbols(file)
            )
    for file in (file for file in linked_files(context) if baselines[file.path]):
        if unknown := file.unknown_glibc_versions:
            raise UnknownError(f"{file.path} needs {unknown[0]}, whose glibc release is not known")
        if file.needed and not file.dynamic_symbols:
            raise UnknownError(f"{file.path} has no section headers, which lead to its versions")


def _newest_symbols(file: File) -> str | None:
    by_release = defaultdict(list)
    for name, version in file.dynamic_symbols.imports.items() if file.dynamic_symbols else ():
        if version:
            by_release[glibc_release(version.name)].append(f"{_shown(name)}@{version.name}")
    versions = file.dynamic_symbols.needed_versions if file.dynamic_symbols else ()
    # Some versions mark a feature of the loader, and no symbol has them.
    markers = [each.name for each in versions if glibc_release(each.name) == file.glibc]
    return ", ".join(sorted(by_release[file.glibc] or markers)[:3]) or None
