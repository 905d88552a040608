"""Rules about the commands in a build log."""

import re
from collections.abc import Iterator

from auditor.core.model.flags import FlagOccurrence, FlagOverride, LogFacts
from auditor.core.names import Severity
from auditor.core.units import plural
from auditor.formats.flags import canonical_flags, effective_flags, run_paths
from auditor.rules.analysis.flags import SIGNIFICANT_SHARE, configured_flags
from auditor.rules.analysis.paths import is_stubs_directory
from auditor.rules.context import RuleContext
from auditor.rules.registry import UnknownError, Violation, build_logs, rule

_SUSPICIOUS = {
    r"--allow-multiple-definition|-z,muldefs": (
        "keeps the first of two definitions, and silently drops the other",
        "Take the flag out, and remove the second definition that the linker then names.",
    ),
    r"--unresolved-symbols=ignore-(all|in-obj.*)|--warn-unresolved-symbols|--noinhibit-exec": (
        "turns link errors into crashes on users' machines",
        "Take the flag out, and link what the linker then says is missing.",
    ),
    r"-z,execstack": (
        "makes the stack executable, which glibc 2.41 refuses in dlopen",
        "Link with -Wl,-z,noexecstack.",
    ),
    r"-z,(notext|textoff)": (
        "lets code through that must be patched at load, which SELinux refuses",
        "Take the flag out, and compile the object that the linker then names with -fPIC.",
    ),
}
_STRENGTH = {"-O0": 0, "-Og": 1, "-O": 1, "-O1": 1, "-Os": 2, "-Oz": 2, "-O2": 3}


def seen_at(
    log: LogFacts,
    sighting: FlagOccurrence,
    subject: str,
    message: str,
    remedy: str | None = None,
    severity: Severity | None = None,
) -> Violation:
    evidence = f"in {plural(sighting.commands, 'command')}"
    return Violation(
        log.path, subject, message, remedy, severity, line=sighting.line, evidence=evidence
    )


def _silent_log(context: RuleContext) -> str | None:
    """A log that was named and shows no command at all has had nothing checked."""
    logs = context.install.logs
    is_named = logs and not context.is_built_here and not context.install.spack_spec
    is_silent = not any(log.compiles or log.links or log.configures for log in logs)
    return "--build-log" if is_named and is_silent else None


@rule(
    "suspicious-link-flag",
    "warning",
    remedy="Take the flag out, and mend what it was hiding.",
    asked_by=_silent_log,
    needs="log",
)
def suspicious_link_flag(context: RuleContext) -> Iterator[Violation]:
    """A link command has a flag that hides a fault or makes one.

    These are `--allow-multiple-definition`, `--unresolved-symbols=ignore-all` and their synonyms,
    `-z execstack`, `-z notext`, and a run path that is empty or leads to stubs. What configure only
    tries does not count.
    """
    logs = build_logs(context)
    for log in logs:
        for flag, sighting in log.flags.items():
            if told := _suspicion(flag):
                yield seen_at(log, sighting, flag, f"Links with {flag}, which {told[0]}.", told[1])
    if not any(log.links for log in logs):
        raise UnknownError("the log shows no link command; build with V=1")


def _suspicion(flag: str) -> tuple[str, str] | None:
    if any(map(is_stubs_directory, run_paths(flag))):
        return "can load a stub in place of the driver", "Give it as -L or -Wl,-rpath-link."
    if "" in run_paths(flag):
        remedy = "Look for a variable that is not set, or a list with empty items."
        return (
            "has an empty item: libraries load from the current directory, or the path is lost",
            remedy,
        )
    return next((v for k, v in _SUSPICIOUS.items() if re.fullmatch(f"-Wl,({k})", flag)), None)


@rule(
    "flag-overridden",
    "warning",
    remedy="Patch the makefile to put its flag before yours, or use its own setting for it.",
    for_mpich="MPICH takes its -O as --enable-fast=O3.",
    needs="log",
)
def flag_overridden(context: RuleContext) -> Iterator[Violation]:
    """The build put a flag after yours that undoes it.

    Your flags are those of the variant, and those that the log shows exported or given to
    configure, cmake or make. A last `-O0` after another level is reported unless it is yours alone.
    It is a note when the later level is higher, or under a third of the commands are affected.
    """
    logs = build_logs(context)
    given = _given_flags(context, logs)
    for log in logs:
        for each in log.overrides:
            signs = (each.earlier in given, each.later not in given)
            if any(signs) if each.later == "-O0" else all(signs):
                message = f"{each.later} comes after {each.earlier}, which so has no effect."
                severity: Severity | None = None if _matters(log, each) else "note"
                yield seen_at(log, each, f"{each.earlier} {each.later}", message, severity=severity)
    if not any(log.compiles or log.overrides for log in logs):
        raise UnknownError("the log shows no compile command; build with V=1")


def _given_flags(context: RuleContext, logs: list[LogFacts]) -> set[str]:
    given = {flag for log in logs for flag in log.given_flags}
    for variable in ("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS", "CPPFLAGS"):
        given.update(effective_flags(configured_flags(context.install.identity, variable)))
    if mpich := context.variant and context.variant.mpich:
        for flags in (mpich.cflags, mpich.cxxflags, mpich.fflags, mpich.cppflags):
            given.update(effective_flags(canonical_flags(flags)))
    return given


def _matters(log: LogFacts, override: FlagOverride) -> bool:
    kept = log.flags[override.earlier].commands if override.earlier in log.flags else 0
    earlier, later = (_STRENGTH.get(flag, 4) for flag in (override.earlier, override.later))
    is_higher = override.later.startswith("-O") and later >= earlier
    return override.commands >= SIGNIFICANT_SHARE * (override.commands + kept) and not is_higher
