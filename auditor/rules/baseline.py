"""Rules that hold an install against an earlier one."""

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
# C and Fortran, the C++ namespace, Fortran modules, and what mpi.h's macros expand to.
_MPI_SYMBOL = re.compile(
    r"p?mpix?_|_Z[A-Z]*N?K?[34]P?MPI|__p?mpi_\w+_MOD_(?!_)|ompi_mpi_|MPIR_(Dup_fn|F08_MPI_)",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"p?mpix_", re.IGNORECASE)
_LOSSES: dict[str, tuple[Severity, str]] = {
    "standard": ("error", "A program that uses one will not run."),
    "extension": ("warning", "These are extensions, which MPI's ABI does not promise."),
    "spelling": ("warning", "These are Fortran spellings that gfortran and ifx do not call."),
}


def _baseline(context: RuleContext) -> Install:
    if context.baseline is None:
        raise NotApplicableError("there is no baseline")
    return context.baseline


def _asked_by(context: RuleContext) -> str | None:
    return "the baseline" if context.baseline else None


def _check_was_read(baseline: Install) -> None:
    if damaged := next((file for file in baseline.files if file.error), None):
        raise UnknownError(f"the baseline's {damaged.path} could not be read")


@rule(
    "size-regression",
    "error",
    remedy="`mpiaudit diff` shows what changed. If the growth is intended, take this install as "
    "the baseline (`mpiaudit history accept` in a matrix), or raise policy.max_growth.",
    asked_by=_asked_by,
    needs="baseline",
    limit=1_000_000,
)
def size_regression(context: RuleContext) -> Iterator[Violation]:
    """A file, or the install, has grown since the baseline.

    It speaks when the growth is over 10% (`policy.max_growth`) and over 1 MB (`policy.limits`).
    The install is named only when the files that are named do not account for its growth. A
    matrix, and a baseline that is renewed in place, also measure from an older reference, so that
    small steps cannot add up.
    """
    old = _baseline(context)
    pairs = pair_files(old.files, context.install.files)
    yield from _growth_since(context, old, pairs, "")
    if reference := context.reference:
        files = [File(path=path, bytes=size) for path, size in reference.sizes.items()]
        first = old.model_copy(update={"files": files})
        since = f" since {reference.label}"
        yield from _growth_since(context, first, pair_files(files, context.install.files), since)
    _check_was_read(old)
    if not any(before and after and before.kind != "other" for before, after in pairs):
        raise UnknownError("none of the baseline's binaries is among these files")
    has_libmpi = [
        any(file.is_core_library for file in each.files) for each in (old, context.install)
    ]
    if has_libmpi == [False, True]:
        raise UnknownError("the baseline has no libmpi")


def _growth_since(
    context: RuleContext, old: Install, pairs: list[FilePair], since: str
) -> Iterator[Violation]:
    new = context.install
    percent = parse_percent(context.policy.max_growth or MAX_GROWTH)
    least = size_limit("size-regression", context.policy)

    def is_too_much(before: int, growth: int) -> bool:
        return growth > max(least, before * percent / 100)

    named = 0
    for before, after in pairs:
        if before and after and is_too_much(before.bytes, after.bytes - before.bytes):
            named += 0 if after.hard_link_to else after.bytes - before.bytes
            why = size_causes(before, after, old.identity, new.identity) if before.sections else []
            told = [f"Grew {_growth(before.bytes, after.bytes)}{since}.", *map(str, why)]
            yield Violation(after.path, "size", " ".join(told), bytes=after.bytes)
    was, now = install_bytes(old.files), install_bytes(new.files)
    # A lone library says nothing of the install that it came from.
    if len(old.files) > 1 and is_too_much(was, now - was - named):
        message = f"The install grew {_growth(was, now)}{since}."
        if added := [after for before, after in pairs if after and not before]:
            added.sort(key=lambda file: -file.bytes)
            message += (
                f" New: {abbreviated_list([f'{f.path} ({format_size(f.bytes)})' for f in added])}."
            )
        yield Violation(".", "size", message, bytes=now)


def _growth(before: int, after: int) -> str:
    share = f" (+{after / before - 1:,.0%})" if before else ""
    return f"from {format_size(before)} to {format_size(after)}{share}"


@rule(
    "abi-break",
    "error",
    remedy="Build what was left out, or ship this as a new ABI and have its users relink.",
    for_mpich="Look at mpich.fortran and mpich.romio.",
    asked_by=_asked_by,
    needs="baseline",
)
def abi_break(context: RuleContext) -> Iterator[Violation]:
    """MPI exports are gone under the same SONAME.

    The loader gives the new library to programs that were linked against the old one. An MPI
    library that is gone counts too, unless libmpi has a new SONAME. MPIX extensions, and Fortran
    spellings whose usual form is still there, are warnings; MPICH's internal names are ignored.
    """
    old, new = _by_soname(_baseline(context)), _by_soname(context.install)
    kept = sorted(old.keys() & new.keys())
    libmpi = {name for name, file in new.items() if file.is_core_library and "_abi" not in name}
    is_comparable = len(context.install.files) > 1 and old and libmpi <= old.keys()
    if not kept and not is_comparable:
        _check_was_read(_baseline(context))
        raise NotNeededError("no MPI library has a SONAME that the baseline's had")
    if is_comparable:
        present = {file.name for file in context.install.files} | {
            link.path.rpartition("/")[2] for link in context.install.links
        }
        for soname in sorted(old.keys() - new.keys() - present):
            if any(map(_MPI_SYMBOL.match, old[soname].exports or ())):
                yield Violation(
                    old[soname].path, soname, f"{soname} is gone, and programs need it."
                )
    unknown = [name for name in kept if None in (old[name].exports, new[name].exports)]
    for soname in (name for name in kept if name not in unknown):
        reached = [new[soname], *(new[name] for name in new[soname].needed if name in new)]
        offered = {name for file in reached for name in file.exports or ()}
        gone = [n for n in old[soname].exports or () if _MPI_SYMBOL.match(n) and n not in offered]
        for kind, (severity, effect) in _LOSSES.items():
            names = [name for name in gone if _kind_of_loss(name, offered) == kind]
            message = (
                f"{soname} lost {plural(len(names), 'export')}: {abbreviated_list(names)}. {effect}"
            )
            for name in names:
                yield Violation(new[soname].path, name, message, severity=severity)
    if unknown:
        raise UnknownError(f"the exports of {unknown[0]} are not on record")
    _check_was_read(_baseline(context))


def _by_soname(install: Install) -> dict[str, File]:
    """The loader opens the link of that name, whichever library it leads to."""
    shared = {file.path: file for file in install.files if file.kind == "shared-library"}
    found = {file.soname or file.name: file for file in shared.values() if file.is_mpi_library}
    for path, target in install.link_targets().items():
        if (name := path.rpartition("/")[2]) in found and target in shared:
            found[name] = shared[target]
    return found


def _kind_of_loss(name: str, offered: set[str]) -> str:
    is_fortran = name.islower() or name.isupper()
    if is_fortran and f"{name.lower().rstrip('_')}_" in offered:
        return "spelling"
    return "extension" if _EXTENSION.match(name) else "standard"
