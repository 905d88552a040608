"""The rule about configure options that had no effect."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from auditor.core.model.install import Install, series_of
from auditor.core.names import Severity
from auditor.rules.analysis.profiles import load_data
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule

# Packaging tools pass these options to every configure script.
_BOILERPLATE = re.compile(
    r"--(en|dis)able-(silent-rules|maintainer-mode|dependency-tracking|option-checking"
    r"|fast-install|static|shared)"
)
# Any other --with-NAME counts as a package only if its value is a directory.
_KNOWN_PACKAGES = re.compile(
    r"cuda|hip|rocm|[nr]ccl|gdrcopy|ucc|fabric|psm2?|verbs|rdmacm|hcoll|xpmem|knem|pmix?|slurm"
    r"|hwloc|numa|lustre|gpfs|daos|hdf5"
)
_YAKSA_OPTION = re.compile(r"--(with|enable|disable)-(cuda|hip|ze)-(sm|p2p|native|revision-id)")
_GPU_RUNTIMES = {"hip": ("rocm", "libamdhip64"), "cuda": ("cuda", "libcuda")}


class _Option(NamedTuple):
    text: str
    path: str
    line: int | None
    evidence: str
    may_be_forwarded: bool = False
    """MPICH's configure warns even about options that it forwards to yaksa, Hydra and others."""

    @property
    def name(self) -> str:
        return self.text.partition("=")[0]

    @property
    def value(self) -> str:
        return self.text.partition("=")[2]

    def violation(self, problem: str, remedy: str | None, *, is_missing: bool) -> Violation:
        outcome = "The requested feature is missing." if is_missing else "It had no effect."
        message = f"{self.name} {problem}. {outcome}"
        severity: Severity | None = None if is_missing else "note"
        return Violation(
            self.path, self.name, message, remedy, severity, line=self.line, evidence=self.evidence
        )


@rule(
    "configure-option-ignored",
    "error",
    remedy="Look up the option in ./configure --help, and correct its spelling or remove it.",
)
def configure_option_ignored(context: RuleContext) -> Iterator[Violation]:
    """A configure option had no effect.

    MPICH forwards options to its modules, so its log does not show which were ignored. `build`
    checks the variant's `configure_args` against every configure script that ran. `audit` knows
    common mistakes, such as `--with-rocm`, and reads other projects' "unrecognized options". The
    finding is an error if the binaries lack the requested feature, and otherwise a note.
    """
    install, reported = context.install, set()
    for option in _mpich_options(install):
        trap = load_data("configure_traps").get(option.name)
        if trap and option.value != "no" and option.name not in reported:
            reported.add(option.name)
            is_missing = _lacks_feature(install, trap.get("feature", ""), option.value)
            yield option.violation(trap["why"], trap["remedy"], is_missing=is_missing)
    for option in _unrecognised_options(context):
        is_missing = option.value != "no" and _lacks_package(install, option)
        is_new = option.name not in reported and not _BOILERPLATE.fullmatch(option.name)
        if is_new and (is_missing or not option.may_be_forwarded):
            reported.add(option.name)
            problem = "was not recognised by any configure script"
            yield option.violation(problem, None, is_missing=is_missing)
    if not install.identity.configure and not any(log.configures for log in install.logs):
        if install.identity.implementation == "mpich" or install.logs:
            raise UnknownError("neither the library nor a log records the configure line")
        raise NotApplicableError("there is no MPICH and no build log")


def _mpich_options(install: Install) -> Iterator[_Option]:
    identity = install.identity
    series = series_of(identity.version)
    if identity.implementation == "openmpi" or identity.derivative or (series and series < (4, 0)):
        return
    for word in (identity.configure or "").replace("'", " ").split():
        evidence = f"{word} in the library's build record"
        yield _Option(word, identity.evidence["configure"].path, None, evidence)
    runs = [(log, run) for log in install.logs for run in log.configures]
    mpich_runs = [(log, run) for log, run in runs if run.project == "mpich"]
    if not mpich_runs and any(file.is_core_library for file in install.files):
        mpich_runs = [(log, run) for log, run in runs if not run.project][-1:]
    for log, run in mpich_runs:
        for word in run.arguments:
            yield _Option(word, log.path, run.line, f"{word} on the configure line")


def _unrecognised_options(context: RuleContext) -> Iterator[_Option]:
    install, variant = context.install, context.variant
    user_args = [*variant.mpich.configure_args, *variant.ucx.configure_args] if variant else []
    runs = [(log, run) for log in install.logs for run in log.configures]
    for option in (option for option in context.unknown_options if option in user_args):
        places = ((log.path, run.line) for log, run in runs if option in run.arguments)
        path, line = next(places, (".", None))
        yield _Option(option, path, line, f"{option} in configure_args")
    if context.is_built_here:
        return  # The build has already checked the options against every script that ran.
    for log in install.logs:
        projects = {run.project for run in log.configures}
        is_mpich = "mpich" in projects or install.identity.implementation == "mpich"
        by_name = {arg.partition("=")[0]: arg for run in log.configures for arg in run.arguments}
        for name, line in log.unrecognized.items():
            if not _YAKSA_OPTION.fullmatch(name):
                evidence = "configure: unrecognized options"
                yield _Option(by_name.get(name, name), log.path, line, evidence, is_mpich)


def _lacks_feature(install: Install, feature: str, value: str) -> bool:
    compiled = [file for file in install.files if file.contains_code]
    files = [file for file in compiled if file.is_mpi_library] or compiled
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


def _lacks_package(install: Install, option: _Option) -> bool:
    """Whether the option is --with-PACKAGE, and no library, file or component has that name."""
    match = re.match(r"--with-(?!sysroot|.*dir$)(?:lib)?([a-z0-9]+)", option.name)
    if not match or not (option.value.startswith("/") or _KNOWN_PACKAGES.fullmatch(match[1])):
        return False
    names = [name for f in install.files for name in (f.name, *f.needed, *f.components)]
    has_package = any(match[1] in name.lower() for name in names)
    return not has_package and any(file.contains_code for file in install.files)
