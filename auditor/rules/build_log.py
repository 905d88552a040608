"""Rules about the commands in a build log."""

import re
from collections.abc import Iterator
from dataclasses import replace

from auditor.core.model.flags import FlagOccurrence, FlagOverride, LogFacts
from auditor.core.units import plural
from auditor.formats.flags import canonical_flags, effective_flags, run_paths
from auditor.rules.analysis.flags import SIGNIFICANT_SHARE, configured_flags
from auditor.rules.analysis.paths import is_stubs_directory
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule

# Maps a pattern of linker options to their effect and the fix.
_SUSPICIOUS_OPTIONS = {
    r"--allow-multiple-definition|-z,muldefs": (
        "keeps the first of two definitions and silently drops the other",
        "Remove the flag, then remove the duplicate definition that the linker reports.",
    ),
    r"--unresolved-symbols=ignore-(all|in-obj.*)|--warn-unresolved-symbols|--noinhibit-exec": (
        "turns link errors into crashes on users' machines",
        "Remove the flag, then link whatever the linker reports as missing.",
    ),
    r"-z,execstack": (
        "makes the stack executable, so dlopen fails from glibc 2.41 on",
        "Link with -Wl,-z,noexecstack.",
    ),
    r"-z,(notext|textoff)": (
        "allows text relocations that SELinux refuses to load",
        "Remove the flag, then use -fPIC for the object that the linker reports.",
    ),
}
_OPTIMISATION_RANK = {"-O0": 0, "-Og": 1, "-O": 1, "-O1": 1, "-Os": 2, "-Oz": 2, "-O2": 3}


def log_violation(
    log: LogFacts, use: FlagOccurrence, subject: str, message: str, remedy: str | None = None
) -> Violation:
    evidence = f"in {plural(use.commands, 'command')}"
    return Violation(log.path, subject, message, remedy, line=use.line, evidence=evidence)


def _require_logs(context: RuleContext) -> list[LogFacts]:
    if not context.install.logs:
        raise NotApplicableError("there is no build log")
    return context.install.logs


def _asked_by_empty_log(context: RuleContext) -> str | None:
    """Make the check required if the user's log shows no commands, since nothing was checked."""
    logs = context.install.logs
    is_from_user = logs and not context.is_built_here and not context.install.spack_spec
    has_commands = any(log.compiles or log.links or log.configures for log in logs)
    return "--build-log" if is_from_user and not has_commands else None


@rule(
    "suspicious-link-flag",
    "warning",
    remedy="Remove the flag, and fix the problem that it was hiding.",
    asked_by=_asked_by_empty_log,
    needs="log",
)
def suspicious_link_flag(context: RuleContext) -> Iterator[Violation]:
    """A link command has a flag that hides or causes a fault.

    The flags are `--allow-multiple-definition`, `--unresolved-symbols=ignore-all` and their
    synonyms, `-z execstack`, `-z notext`, and a run path that is empty or points to stub libraries.
    Configure's test programs are ignored.
    """
    logs = _require_logs(context)
    for log in logs:
        for flag, use in log.flags.items():
            if explanation := _explain_link_flag(flag):
                effect, remedy = explanation
                yield log_violation(log, use, flag, f"Links with {flag}, which {effect}.", remedy)
    if not any(log.links for log in logs):
        raise UnknownError("the log shows no link command; build with V=1")


def _explain_link_flag(flag: str) -> tuple[str, str] | None:
    """Return the effect of a suspicious flag and its fix, or None for any other flag."""
    if any(map(is_stubs_directory, run_paths(flag))):
        return "can load a stub instead of the driver", "Use -L or -Wl,-rpath-link for stubs."
    if "" in run_paths(flag):
        effect = "has an empty item: libraries load from the current directory, or the path is lost"
        return effect, "Look for an unset variable, or a list with empty items."
    for pattern, explanation in _SUSPICIOUS_OPTIONS.items():
        if re.fullmatch(f"-Wl,({pattern})", flag):
            return explanation
    return None


@rule(
    "flag-overridden",
    "warning",
    remedy="Patch the makefile to put its flag before yours, or use the project's option for it.",
    for_mpich="Set MPICH's -O level with --enable-fast=O3.",
    needs="log",
)
def flag_overridden(context: RuleContext) -> Iterator[Violation]:
    """The build overrides one of your flags with a later flag.

    Your flags are the variant's, and any that the log shows being exported or passed to configure,
    cmake or make. A final `-O0` after another level is reported unless only the `-O0` is yours.
    The finding is a note if the later level is higher, or under a third of commands are affected.
    """
    logs = _require_logs(context)
    user_flags = _user_flags(context, logs)
    for log in logs:
        for override in log.overrides:
            earlier, later = override.earlier, override.later
            conditions = (earlier in user_flags, later not in user_flags)
            if all(conditions) or (later == "-O0" and any(conditions)):
                message = f"{earlier} is overridden by a later {later}."
                violation = log_violation(log, override, f"{earlier} {later}", message)
                yield violation if _matters(log, override) else replace(violation, severity="note")
    if not any(log.compiles or log.overrides for log in logs):
        raise UnknownError("the log shows no compile command; build with V=1")


def _user_flags(context: RuleContext, logs: list[LogFacts]) -> set[str]:
    user_flags = {flag for log in logs for flag in log.given_flags}
    for variable in ("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS", "CPPFLAGS"):
        user_flags.update(effective_flags(configured_flags(context.install.identity, variable)))
    if mpich := context.variant and context.variant.mpich:
        for flags in (mpich.cflags, mpich.cxxflags, mpich.fflags, mpich.cppflags):
            user_flags.update(effective_flags(canonical_flags(flags)))
    return user_flags


def _matters(log: LogFacts, override: FlagOverride) -> bool:
    unaffected = log.flags[override.earlier].commands if override.earlier in log.flags else 0
    is_widespread = override.commands >= SIGNIFICANT_SHARE * (override.commands + unaffected)
    earlier, later = (_OPTIMISATION_RANK.get(f, 4) for f in (override.earlier, override.later))
    return is_widespread and not (override.later.startswith("-O") and later >= earlier)
