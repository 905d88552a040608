"""Rules that hold an install against an earlier one."""

import re
from collections.abc import Iterator

from auditor.core.model.install import File, Install, install_bytes
from auditor.core.names import Severity
from auditor.core.units import count, format_size, parse_percent, some_of
from auditor.rules.analysis.compare import Pair, causes, paired
from auditor.rules.context import Case
from auditor.rules.registry import (
    Fault,
    NotApplicableError,
    NotNeededError,
    UnknownError,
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


def _baseline(case: Case) -> Install:
    if case.baseline is None:
        raise NotApplicableError("there is no baseline")
    return case.baseline


def _asked_by(case: Case) -> str | None:
    return "the baseline" if case.baseline else None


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
def size_regression(case: Case) -> Iterator[Fault]:
    """A file, or the install, has grown since the baseline.

    It speaks when the growth is over 10% (`policy.max_growth`) and over 1 MB (`policy.limits`).
    The install is named only when the files that are named do not account for its growth. A
    matrix, and a baseline that is renewed in place, also measure from an older reference, so that
    small steps cannot add up.
    """
    old = _baseline(case)
    pairs = paired(old.files, case.install.files)
    yield from _growth_since(case, old, pairs, "")
    if reference := case.reference:
        files = [File(path=path, bytes=size) for path, size in reference.sizes.items()]
        first = old.model_copy(update={"files": files})
        since = f" since {reference.label}"
        yield from _growth_since(case, first, paired(files, case.install.files), since)
    _check_was_read(old)
    if not any(before and after and before.kind != "other" for before, after in pairs):
        raise UnknownError("none of the baseline's binaries is among these files")
    has_libmpi = [any(file.is_core_library for file in each.files) for each in (old, case.install)]
    if has_libmpi == [False, True]:
        raise UnknownError("the baseline has no libmpi")


def _growth_since(case: Case, old: Install, pairs: list[Pair], since: str) -> Iterator[Fault]:
    new = case.install
    percent = parse_percent(case.policy.max_growth or MAX_GROWTH)
    least = size_limit("size-regression", case.policy)

    def is_too_much(before: int, growth: int) -> bool:
        return growth > max(least, before * percent / 100)

    named = 0
    for before, after in pairs:
        if before and after and is_too_much(before.bytes, after.bytes - before.bytes):
            named += 0 if after.hard_link_to else after.bytes - before.bytes
            why = causes(before, after, old.identity, new.identity) if before.sections else []
            told = [f"Grew {_growth(before.bytes, after.bytes)}{since}.", *map(str, why)]
            yield Fault(after.path, "size", " ".join(told), bytes=after.bytes)
    was, now = install_bytes(old.files), install_bytes(new.files)
    # A lone library says nothing of the install that it came from.
    if len(old.files) > 1 and is_too_much(was, now - was - named):
        message = f"The install grew {_growth(was, now)}{since}."
        if added := [after for before, after in pairs if after and not before]:
            added.sort(key=lambda file: -file.bytes)
            message += f" New: {some_of([f'{f.path} ({format_size(f.bytes)})' for f in added])}."
        yield Fault(".", "size", message, bytes=now)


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
def abi_break(case: Case) -> Iterator[Fault]:
    """MPI exports are gone under the same SONAME.

    The loader gives the new library to programs that were linked against the old one. An MPI
    library that is gone counts too, unless libmpi has a new SONAME. MPIX extensions, and Fortran
    spellings whose usual form is still there, are warnings; MPICH's internal names are ignored.
    """
    old, new = _by_soname(_baseline(case)), _by_soname(case.install)
    kept = sorted(old.keys() & new.keys())
    libmpi = {name for name, file in new.items() if file.is_core_library and "_abi" not in name}
    is_comparable = len(case.install.files) > 1 and old and libmpi <= old.keys()
    if not kept and not is_comparable:
        _check_was_read(_baseline(case))
        raise NotNeededError("no MPI library has a SONAME that the baseline's had")
    if is_comparable:
        present = {file.name for file in case.install.files} | {
            link.path.rpartition("/")[2] for link in case.install.links
        }
        for soname in sorted(old.keys() - new.keys() - present):
            if any(map(_MPI_SYMBOL.match, old[soname].exports or ())):
                yield Fault(old[soname].path, soname, f"{soname} is gone, and programs need it.")
    unknown = [name for name in kept if None in (old[name].exports, new[name].exports)]
    for soname in (name for name in kept if name not in unknown):
        reached = [new[soname], *(new[name] for name in new[soname].needed if name in new)]
        offered = {name for file in reached for name in file.exports or ()}
        gone = [n for n in old[soname].exports or () if _MPI_SYMBOL.match(n) and n not in offered]
        for kind, (severity, effect) in _LOSSES.items():
            names = [name for name in gone if _kind_of_loss(name, offered) == kind]
            message = f"{soname} lost {count(len(names), 'export')}: {some_of(names)}. {effect}"
            for name in names:
                yield Fault(new[soname].path, name, message, severity=severity)
    if unknown:
        raise UnknownError(f"the exports of {unknown[0]} are not on record")
    _check_was_read(_baseline(case))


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
