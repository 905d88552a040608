"""Rules that compare an install with an earlier one."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.model.install import File, Install, install_bytes
from auditor.core.names import Severity
from auditor.core.units import abbreviated_list, format_size, parse_percent, plural
from auditor.rules.analysis.compare import FilePair, pair_files, size_causes
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    NotNeededError,
    UnknownError,
    Violation,
    rule,
    size_limit,
)

MAX_GROWTH = "10%"
# Matches C and Fortran names, the C++ namespace, Fortran modules, and what mpi.h's macros use.
_MPI_SYMBOL = re.compile(
    r"p?mpix?_|_Z[A-Z]*N?K?[34]P?MPI|__p?mpi_\w+_MOD_(?!_)|ompi_mpi_|MPIR_(Dup_fn|F08_MPI_)",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"p?mpix_", re.IGNORECASE)
_LOST_EXPORT_KINDS: dict[str, tuple[Severity, str]] = {
    "standard": ("error", "A program that uses one will not run."),
    "extension": ("warning", "These are extensions, which MPI's ABI does not guarantee."),
    "spelling": ("warning", "These are Fortran spellings that gfortran and ifx do not call."),
}


def _require_baseline(context: RuleContext) -> Install:
    if context.baseline is None:
        raise NotApplicableError("there is no baseline")
    return context.baseline


def _asked_by_baseline(context: RuleContext) -> str | None:
    return "the baseline" if context.baseline else None


def _raise_if_unreadable(baseline: Install) -> None:
    if damaged := next((file for file in baseline.files if file.error), None):
        raise UnknownError(f"the baseline's {damaged.path} could not be read")


@rule(
    "size-regression",
    "error",
    remedy="`mpiaudit diff` shows what changed. If the growth is intended, make this install the "
    "baseline (`mpiaudit history accept` in a matrix), or raise policy.max_growth.",
    asked_by=_asked_by_baseline,
    needs="baseline",
    limit=1_000_000,
)
def size_regression(context: RuleContext) -> Iterator[Violation]:
    """A file, or the install, has grown since the baseline.

    Growth is reported when it is over both 10% (`policy.max_growth`) and 1 MB (`policy.limits`).
    The install as a whole is reported only if the reported files do not explain its growth. A
    matrix, or a baseline that is updated in place, is also compared with an older reference, so
    that small steps cannot add up unnoticed.
    """
    old, new_files = _require_baseline(context), context.install.files
    pairs = pair_files(old.files, new_files)
    yield from _check_growth(context, old, pairs, "")
    if reference := context.reference:
        files = [File(path=path, bytes=size) for path, size in reference.sizes.items()]
        oldest, since = old.model_copy(update={"files": files}), f" since {reference.label}"
        yield from _check_growth(context, oldest, pair_files(files, new_files), since)
    _raise_if_unreadable(old)
    if not any(before and after and before.kind != "other" for before, after in pairs):
        raise UnknownError("none of the baseline's binaries is among these files")
    if any(f.is_core_library for f in new_files) and not any(f.is_core_library for f in old.files):
        raise UnknownError("the baseline has no libmpi")


def _check_growth(
    context: RuleContext, old: Install, pairs: list[FilePair], since: str
) -> Iterator[Violation]:
    new = context.install
    max_percent = parse_percent(context.policy.max_growth or MAX_GROWTH)
    min_growth = size_limit("size-regression", context.policy)

    def is_too_much(size: int, growth: int) -> bool:
        return growth > max(min_growth, size * max_percent / 100)

    reported_growth = 0
    for before, after in pairs:
        if before and after and is_too_much(before.bytes, after.bytes - before.bytes):
            reported_growth += 0 if after.hard_link_to else after.bytes - before.bytes
            why = size_causes(before, after, old.identity, new.identity) if before.sections else []
            sentences = [f"Grew {_format_growth(before.bytes, after.bytes)}{since}.", *why]
            yield Violation(after.path, "size", " ".join(map(str, sentences)), bytes=after.bytes)
    old_size, new_size = install_bytes(old.files), install_bytes(new.files)
    # A baseline of one library does not show how large its install was.
    if len(old.files) > 1 and is_too_much(old_size, new_size - old_size - reported_growth):
        message = f"The install grew {_format_growth(old_size, new_size)}{since}."
        if added := [after for before, after in pairs if after and not before]:
            added.sort(key=lambda file: -file.bytes)
            labels = [f"{file.path} ({format_size(file.bytes)})" for file in added]
            message += f" New: {abbreviated_list(labels)}."
        yield Violation(".", "size", message, bytes=new_size)


def _format_growth(before: int, after: int) -> str:
    percent = f" (+{after / before - 1:,.0%})" if before else ""
    return f"from {format_size(before)} to {format_size(after)}{percent}"


@rule(
    "abi-break",
    "error",
    remedy="Build the missing part, or release this as a new ABI and have users relink.",
    for_mpich="Check mpich.fortran and mpich.romio.",
    asked_by=_asked_by_baseline,
    needs="baseline",
)
def abi_break(context: RuleContext) -> Iterator[Violation]:
    """A library has lost MPI exports but kept its SONAME.

    Programs that were linked against the old library will load the new one. A removed MPI library
    is also reported, unless libmpi has a new SONAME. Losing an MPIX extension is a warning, and so
    is losing a Fortran spelling whose common form remains. MPICH's internal names are ignored.
    """
    baseline = _require_baseline(context)
    old, new = _libraries_by_soname(baseline), _libraries_by_soname(context.install)
    common = sorted(old.keys() & new.keys())
    libmpi = {name for name, file in new.items() if file.is_core_library and "_abi" not in name}
    if len(context.install.files) > 1 and old and libmpi <= old.keys():
        for soname in sorted(old.keys() - new.keys() - context.basenames):
            if any(map(_MPI_SYMBOL.match, old[soname].exports or ())):
                message = f"{soname} was removed, but existing programs need it."
                yield Violation(old[soname].path, soname, message)
    elif not common:
        _raise_if_unreadable(baseline)
        raise NotNeededError("no MPI library shares a SONAME with the baseline")
    unrecorded = [name for name in common if None in (old[name].exports, new[name].exports)]
    for soname in (name for name in common if name not in unrecorded):
        loaded = [new[soname], *(new[name] for name in new[soname].needed if name in new)]
        exports = {name for file in loaded for name in file.exports or ()}
        lost = [n for n in old[soname].exports or () if _MPI_SYMBOL.match(n) and n not in exports]
        for kind, (severity, effect) in _LOST_EXPORT_KINDS.items():
            names = [name for name in lost if _classify_lost_export(name, exports) == kind]
            message = f"{soname} lost {plural(len(names), 'export')}: {abbreviated_list(names)}."
            for name in names:
                yield Violation(new[soname].path, name, f"{message} {effect}", severity=severity)
    if unrecorded:
        raise UnknownError(f"the exports of {unrecorded[0]} were not recorded")
    _raise_if_unreadable(baseline)


def _libraries_by_soname(install: Install) -> dict[str, File]:
    shared = {file.path: file for file in install.files if file.kind == "shared-library"}
    by_soname = {file.soname or file.name: file for file in shared.values() if file.is_mpi_library}
    # The loader follows the link that has the SONAME, whichever library it points to.
    for path, target in install.link_targets().items():
        if (name := posixpath.basename(path)) in by_soname and target in shared:
            by_soname[name] = shared[target]
    return by_soname


def _classify_lost_export(name: str, exports: set[str]) -> str:
    is_fortran = name.islower() or name.isupper()
    if is_fortran and f"{name.lower().rstrip('_')}_" in exports:
        return "spelling"
    return "extension" if _EXTENSION.match(name) else "standard"
