"""The rule about configure options that did nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from auditor.core.model.install import File, Install, series_of
from auditor.core.names import Severity
from auditor.rules.analysis.profiles import load_data
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule

# Packaging tools give these to every configure.
_BOILERPLATE = re.compile(
    r"--(en|dis)able-(silent-rules|maintainer-mode|dependency-tracking|option-checking"
    r"|fast-install|static|shared)"
)
# Any other name is taken for a package only when it is given a directory.
_PACKAGES = re.compile(
    r"cuda|hip|rocm|[nr]ccl|gdrcopy|ucc|fabric|psm2?|verbs|rdmacm|hcoll|xpmem|knem|pmix?|slurm"
    r"|hwloc|numa|lustre|gpfs|daos|hdf5"
)
_YAKSAS_OPTION = re.compile(r"--(with|enable|disable)-(cuda|hip|ze)-(sm|p2p|native|revision-id)")
_GPU_RUNTIMES = {"hip": ("rocm", "libamdhip64"), "cuda": ("cuda", "libcuda")}


class _Given(NamedTuple):
    option: str
    path: str
    line: int | None
    evidence: str
    may_be_a_modules: bool = False
    """MPICH's own script warns of the options that it hands on to yaksa, Hydra and the rest."""

    @property
    def name(self) -> str:
        return self.option.partition("=")[0]

    @property
    def value(self) -> str:
        return self.option.partition("=")[2]


@rule(
    "configure-option-ignored",
    "error",
    remedy="Look the option up in ./configure --help, and mend its spelling or leave it out.",
)
def configure_option_ignored(context: RuleContext) -> Iterator[Violation]:
    """A configure option did nothing.

    MPICH hands options on to its modules' scripts, so its log does not tell. `build` holds the
    variant's `configure_args` against every configure script that ran. `audit` knows the usual
    traps, such as `--with-rocm`, and reads other projects' "unrecognized options". It is an error
    when what the option asked for is absent from the bytes, and otherwise a note.
    """
    install, reported = context.install, set()
    for given in _mpich_options(install):
        trap = load_data("configure_traps").get(given.name)
        if trap and given.value != "no" and given.name not in reported:
            reported.add(given.name)
            is_absent = _is_absent(install, trap.get("feature", ""), given.value)
            yield _fault(given, trap["why"], trap["remedy"], is_absent=is_absent)
    for given in _unknown_options(context):
        is_absent = given.value != "no" and _lacks_package(install, given)
        is_new = given.name not in reported and not _BOILERPLATE.fullmatch(given.name)
        if is_new and (is_absent or not given.may_be_a_modules):
            reported.add(given.name)
            yield _fault(
                given, "is known to no configure script that ran", None, is_absent=is_absent
            )
    if not install.identity.configure and not any(log.configures for log in install.logs):
        if install.identity.implementation == "mpich" or install.logs:
            raise UnknownError("neither the library nor a log has the configure line")
        raise NotApplicableError("there is no MPICH here, and no build log")


def _fault(given: _Given, why: str, remedy: str | None, *, is_absent: bool) -> Violation:
    outcome = "What it asked for is not in this build." if is_absent else "It had no effect."
    message = f"{given.name} {why}. {outcome}"
    severity: Severity | None = None if is_absent else "note"
    return Violation(
        given.path, given.name, message, remedy, severity, line=given.line, evidence=given.evidence
    )


def _mpich_options(install: Install) -> Iterator[_Given]:
    identity = install.identity
    series = series_of(identity.version)
    is_old = series is not None and series < (4, 0)
    if identity.implementation == "openmpi" or identity.derivative or is_old:
        return
    for word in (identity.configure or "").replace("'", " ").split():
        evidence = f"{word} in its record of its build"
        yield _Given(word, identity.evidence["configure"].path, None, evidence)
    lines = [(log, each) for log in install.logs for each in log.configures]
    is_mpi = any(file.is_core_library for file in install.files)
    unnamed = [pair for pair in lines if is_mpi and not pair[1].project]
    for log, configure in [pair for pair in lines if pair[1].project == "mpich"] or unnamed[-1:]:
        for word in configure.arguments:
            yield _Given(word, log.path, configure.line, f"{word} on the configure line")


def _unknown_options(context: RuleContext) -> Iterator[_Given]:
    install, variant = context.install, context.variant
    own = [*variant.mpich.configure_args, *variant.ucx.configure_args] if variant else []
    for option in filter(own.__contains__, context.unknown_options):
        lines = (
            (log.path, c.line)
            for log in install.logs
            for c in log.configures
            if option in c.arguments
        )
        path, line = next(lines, (".", None))
        yield _Given(option, path, line, f"{option} in configure_args")
    # For our own build, every script that ran has been read.
    for log in install.logs if not context.is_built_here else ():
        projects = {each.project for each in log.configures}
        is_mpich = "mpich" in projects or install.identity.implementation == "mpich"
        written = {
            word.partition("=")[0]: word for each in log.configures for word in each.arguments
        }
        for name, line in log.unrecognized.items():
            if not _YAKSAS_OPTION.fullmatch(name):
                evidence = "configure: unrecognized options"
                yield _Given(written.get(name, name), log.path, line, evidence, is_mpich)


def _mpi_libraries(install: Install) -> list[File]:
    code = [file for file in install.files if file.contains_code]
    return [file for file in code if file.is_mpi_library] or code


def _is_absent(install: Install, feature: str, value: str) -> bool:
    files = _mpi_libraries(install)
    needed = [name for file in files for name in file.needed]
    if feature in _GPU_RUNTIMES:
        backend, runtime = _GPU_RUNTIMES[feature]
        has_code = any(code.backend == backend for file in files for code in file.gpu)
        return bool(files) and not has_code and not any(name.startswith(runtime) for name in needed)
    if feature == "system-hwloc":
        is_shared = any(name.startswith("libhwloc") for name in needed)
        return bool(needed) and value != "embedded" and not is_shared
    if feature == "yaksa-depth":
        return str(install.identity.yaksa_depth or value) != value
    return feature == "heterogeneous"


def _lacks_package(install: Install, given: _Given) -> bool:
    """Only --with-PACKAGE says what to look for: a library, a file or a component of that name."""
    match = re.match(r"--with-(?!sysroot|.*dir$)(?:lib)?([a-z0-9]+)", given.name)
    if not match or not (given.value.startswith("/") or _PACKAGES.fullmatch(match[1])):
        return False
    names = [name for f in install.files for name in (f.name, *f.needed, *f.components)]
    return any(f.contains_code for f in install.files) and not any(
        match[1] in name.lower() for name in names
    )
