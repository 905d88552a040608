"""Rules about files that need a newer glibc, gcc run-time library or GPU driver than nodes have."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from auditor.core.model.install import File
from auditor.core.model.symbols import SymbolVersion, glibc_release
from auditor.core.names import Severity
from auditor.core.units import release_series, version_numbers
from auditor.rules.analysis.paths import GLIBC
from auditor.rules.analysis.profiles import load_data
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    linked_files,
    policy_key,
    rule,
)

_GCC_LIBRARY = re.compile(r"lib(stdc\+\+|gfortran)\.so\.\d+")
_CUDA_RUNTIME = re.compile(r"libcudart(?:-[0-9a-f]{8})*\.so\.(\d+)")
# From CUDA 11, any runtime works with the first driver of its major release.
_FIRST_DRIVER = {10: 410, 11: 450, 12: 525, 13: 580}


def promised_glibc(context: RuleContext, file: File) -> str | None:
    package = context.install.package_of(file)
    return context.policy.glibc or (package.glibc if package else None)


def _missing_on_target(
    context: RuleContext, *, of_glibc: bool
) -> Iterator[tuple[File, list[SymbolVersion]]]:
    files, versions = {}, defaultdict[str, set[SymbolVersion]](set)
    for process in context.loader.processes if context.target else ():
        for symbol in context.binder.bind(process).undefined:
            version = symbol.version if symbol.is_for_newer_runtime else None
            if version and bool(GLIBC.fullmatch(version.library)) == of_glibc:
                files[symbol.file.path] = symbol.file
                versions[symbol.file.path].add(version)
    yield from ((file, sorted(versions[path], key=_age)) for path, file in files.items())


def _age(version: SymbolVersion) -> list[int]:
    return version_numbers(glibc_release(version.name) or version.name)


def _list_symbols(file: File, versions: list[str]) -> str:
    imports = file.dynamic_symbols.imports.items() if file.dynamic_symbols else ()
    names = [
        f"{name.decode(errors='backslashreplace')}@{version.name}"
        for name, version in imports
        if version and version.name in versions
    ]
    # Some versions mark a feature of the loader, and have no symbols.
    return ", ".join(sorted(names or versions)[:3])


@rule(
    "glibc-too-new",
    "error",
    remedy="Build in a container or with a sysroot as old as the oldest target, or raise the "
    "minimum glibc (policy.glibc, the wheel's tag, or the package's dependency).",
    asked_by=policy_key("glibc"),
    per_target=True,
    cause="rule",
)
def glibc_too_new(context: RuleContext) -> Iterator[Violation]:
    """A file needs a newer glibc than it is meant to run on.

    On the older glibc it fails with "version GLIBC_x.y not found". The minimum is `policy.glibc`,
    or else what the package declares: its oldest manylinux tag, conda's `__glibc`, or Debian's
    `libc6`. A target must have every version too.
    """
    minimums = [
        (f, minimum) for f in linked_files(context) if (minimum := promised_glibc(context, f))
    ]
    if not minimums and not context.target:
        raise NotApplicableError("no policy, package or target sets a minimum glibc")
    source = "the policy requires" if context.policy.glibc else "its package declares"
    for file, minimum in minimums:
        if file.glibc and release_series(file.glibc) > release_series(minimum):
            message = f"Needs glibc {file.glibc}, but {source} support for {minimum}."
            needed = file.dynamic_symbols.needed_versions if file.dynamic_symbols else ()
            newest = [
                version.name for version in needed if glibc_release(version.name) == file.glibc
            ]
            yield Violation(
                file.path, f"GLIBC_{file.glibc}", message, evidence=_list_symbols(file, newest)
            )
    for file, versions in _missing_on_target(context, of_glibc=True):
        assert context.target
        facts, name = context.target.facts, versions[-1].name
        release = glibc_release(name)
        message = f"Needs glibc {release or name}, but {facts.name} has {facts.glibc}."
        severity, evidence = context.loader.severity_of_file(file), _list_symbols(file, [name])
        subject = f"GLIBC_{release}" if release else name
        yield Violation(file.path, subject, message, severity=severity, evidence=evidence)
    for file, _ in minimums:
        if unknown := file.unknown_glibc_versions:
            raise UnknownError(f"{file.path} needs {unknown[0]}, whose glibc release is not known")
        if file.needed and not file.dynamic_symbols:
            raise UnknownError(f"{file.path} has no section headers, so its versions are unknown")


class _Promise(NamedTuple):
    gcc: str
    source: str
    severity: Severity = "error"


@rule(
    "runtime-too-new",
    "error",
    remedy="Build with an older gcc, link with -static-libstdc++ or -static-libgfortran, or ship "
    "the library. If nodes have a newer one, raise policy.gcc_runtime or the package's dependency.",
    asked_by=policy_key("gcc_runtime"),
    per_target=True,
    cause="rule",
)
def runtime_too_new(context: RuleContext) -> Iterator[Violation]:
    """A file needs a newer libstdc++ or libgfortran than it is meant to run with.

    It fails with "version GLIBCXX_3.4.x not found". The oldest release is `policy.gcc_runtime`, or
    else what the package declares: its dependency, or the libstdc++ of its manylinux tag. With only
    `policy.glibc`, a libstdc++ newer than such systems have is a warning. A target must have every
    version that is needed from gcc's libraries. A copy that the install ships is not compared.
    """
    has_promise, unknown = False, None
    for file in linked_files(context):
        for library in filter(_GCC_LIBRARY.fullmatch, file.needed):
            loaded = context.loader.library(file, library)
            promise = _promise(context, file, library)
            if not promise or (loaded and not loaded.is_on_target):
                continue
            has_promise, releases = True, _releases(file, library)
            unknown = unknown or next((name for name, gcc in releases.items() if not gcc), None)
            name, gcc = max(releases.items(), key=lambda item: _series(item[1]), default=("", None))
            if _series(gcc) > _series(promise.gcc):
                message = (
                    f"Needs the {library} of gcc {gcc}, but {promise.source} gcc {promise.gcc}'s."
                )
                evidence = _list_symbols(file, [name])
                yield Violation(
                    file.path, name, message, severity=promise.severity, evidence=evidence
                )
    for file, versions in _missing_on_target(context, of_glibc=False):
        assert context.target
        for library, name in dict(versions).items():
            message = f"Needs {name}, which the {library} of {context.target.facts.name} lacks."
            severity, evidence = context.loader.severity_of_file(file), _list_symbols(file, [name])
            yield Violation(file.path, name, message, severity=severity, evidence=evidence)
    if unknown:
        raise UnknownError(f"the gcc release of {unknown} is not known")
    if not (has_promise or context.target or context.policy.gcc_runtime):
        raise NotApplicableError(
            "no file needs a libstdc++ or libgfortran whose release is promised"
        )


def _series(gcc: str | None) -> tuple[int, int]:
    """From gcc 5, the first number alone names a release."""
    major, minor = release_series(gcc or "0")
    return major, minor if major < 5 else 0


def _releases(file: File, library: str) -> dict[str, str | None]:
    """Map the versions that the file needs from the library to the first gcc that has each."""
    table = {n: gcc for gcc, names in load_data("gcc_runtime")["first_gcc"].items() for n in names}
    needed = file.dynamic_symbols.needed_versions if file.dynamic_symbols else []
    releases: dict[str, str | None] = {}
    for version in sorted((v for v in needed if v.library == library), key=_age, reverse=True):
        numbers = _age(version)
        if version.name.startswith("GFORTRAN_"):
            releases[version.name] = (
                str(numbers[-1]) if numbers and "." not in version.name else "4"
            )
        else:
            is_old = numbers < ([3, 4, 9] if version.name.startswith("GLIBCXX") else [1, 3, 2])
            is_numbered = re.fullmatch(r"[A-Z]+_[\d.]+", version.name)
            releases[version.name] = table.get(
                version.name, "4" if is_old or not is_numbered else None
            )
    return releases


def _promise(context: RuleContext, file: File, library: str) -> _Promise | None:
    if gcc := context.policy.gcc_runtime:
        return _Promise(gcc, "the policy requires support for")
    package, is_cxx = context.install.package_of(file), "stdc" in library
    if package and (gcc := package.libstdcxx if is_cxx else package.libgfortran):
        return _Promise(gcc, "its package declares support for")
    is_wheel = bool(package and package.profile == "wheel" and package.glibc)
    glibc = package.glibc if package and is_wheel else context.policy.glibc
    # A target shows which libstdc++ the nodes really have.
    if not (is_cxx and glibc) or (context.nodes and not is_wheel):
        return None
    levels = load_data("gcc_runtime")["system_gcc"].items()
    gcc = next(
        (g for level, g in reversed(levels) if release_series(level) <= release_series(glibc)), "4"
    )
    if is_wheel:
        return _Promise(gcc, "its manylinux tag promises support for")
    return _Promise(gcc, f"systems with glibc {glibc} come with", "warning")


@rule(
    "gpu-driver-too-old",
    "error",
    remedy="Update the nodes' driver, or build with an older CUDA.",
    per_target=True,
)
def gpu_driver_too_old(context: RuleContext) -> Iterator[Violation]:
    """A file needs a CUDA runtime that the target's driver is too old for.

    The file loads, but every CUDA call fails. CUDA 11 needs driver 450, CUDA 12 needs 525, and
    CUDA 13 needs 580. A runtime that is linked statically is not detected.
    """
    if not (context.nodes and (driver := context.nodes.facts.nvidia_driver)):
        raise NotApplicableError("no target has NVIDIA's driver")
    for file in linked_files(context):
        for match in filter(None, map(_CUDA_RUNTIME.match, file.needed)):
            if not (first := _FIRST_DRIVER.get(max(int(match[1]), min(_FIRST_DRIVER)))):
                raise UnknownError(f"the first driver for CUDA {match[1]} is not known")
            if release_series(driver)[0] < first:
                name = context.nodes.facts.name
                message = f"Needs driver {first} for CUDA {match[1]}, but {name} has {driver}."
                yield Violation(file.path, match.string, message)
