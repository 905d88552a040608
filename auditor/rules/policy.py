"""Rules that only a site's policy turns on."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from auditor.core.model.flags import Compilation
from auditor.formats.flags import canonical_flags, effective_flags, native_flags
from auditor.rules.analysis.flags import (
    SIGNIFICANT_SHARE,
    flag_shares,
    raise_if_flags_unknown,
    why_logs_are_incomplete,
)
from auditor.rules.analysis.paths import library_stem
from auditor.rules.build_log import seen_at
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    linked_files,
    policy_key,
    rule,
)
from auditor.rules.wrappers import fault_at

# Compilers leave warnings, macros and linker flags out of what they record.
_RECORDED = ("-O", "-f", "-m", "-g", "-std")
_FOR_EVERY_LANGUAGE = re.compile(r"-(D|O|m(?!axrreg)|g(?!encode)|f(stack-|cf-|PIC|pic|lto))")
_FOR_THE_LINKER = ("-Wl,", "-l", "-L", "--")


def _stated(values: Sequence[str] | None, key: str) -> Sequence[str]:
    if not values:
        raise NotApplicableError(f"no policy has {key}")
    return values


def _flag_patterns(values: Sequence[str] | None, key: str) -> list[str]:
    return canonical_flags(word for value in _stated(values, key) for word in value.split())


def _matching(patterns: Sequence[str], flags: Sequence[str]) -> list[str]:
    """A linker's long option may be written without its -Wl."""
    patterns = [*patterns, *(f"-Wl,{each}" for each in patterns if each.startswith("--"))]
    return [flag for flag in flags if any(fnmatchcase(flag, pattern) for pattern in patterns)]


def _used(pattern: str, compilation: Compilation) -> str | None:
    flags = [*native_flags(compilation.flags), *effective_flags(compilation.flags)]
    return next(iter(_matching([pattern], flags)), None)


def _lacking(pattern: str, compilation: Compilation) -> str | None:
    return None if _used(pattern, compilation) else f"no {pattern}"


def _why_logs_miss(context: RuleContext, pattern: str) -> str | None:
    return why_logs_are_incomplete(context, for_linker=pattern.startswith(_FOR_THE_LINKER))


def _absence_from_logs(context: RuleContext, pattern: str) -> str | None:
    """The commands that should have the flag and lack it."""
    logs = context.install.logs
    builds = [log for log in logs if not log.is_config_log and not log.is_cut_short]
    is_for_linker = pattern.startswith(_FOR_THE_LINKER)
    if not any(log.links if is_for_linker else log.compiles for log in builds):
        return None
    if not any(_matching([pattern], list(log.flags)) for log in logs):
        return "in no command"
    if _FOR_EVERY_LANGUAGE.match(pattern):
        common = max(builds, key=lambda log: log.compiles).common_flags
        return None if _matching([pattern], list(common)) else "in few of the compile commands"
    links = [list(log.libmpi_flags) for log in builds if log.libmpi_flags is not None]
    if pattern.startswith(("-Wl,", "--")) and links and not _matching([pattern], links[-1]):
        return "not in the command that links libmpi"
    return None


@rule(
    "forbidden-flag",
    "error",
    remedy="Build without it, or take it out of policy.forbid_flags.",
    asked_by=policy_key("forbid_flags"),
)
def forbidden_flag(context: RuleContext) -> Iterator[Violation]:
    """The build used a flag that the policy forbids.

    `policy.forbid_flags` is held against the flags in effect in the code, the wrappers and the
    build log. Compilers do not record macros, warnings or linker flags, so those need the log.
    """
    patterns = _flag_patterns(context.policy.forbid_flags, "forbid_flags")
    for file in context.install.files:
        for pattern in patterns:
            for found in flag_shares(context, file, partial(_used, pattern)):
                message = f"Is compiled with {found.flag}, which the policy forbids."
                yield Violation(file.path, found.flag, message, evidence=found.evidence)
        for flag in file.wrapper_flags:
            if _matching(patterns, [flag.text]):
                yield fault_at(
                    file, flag, flag.text, f"Passes on {flag.text}, which the policy forbids."
                )
    for log in context.install.logs:
        for text in _matching(patterns, list(log.flags)):
            yield seen_at(
                log, log.flags[text], text, f"Builds with {text}, which the policy forbids."
            )
    _say_what_is_unseen(context, patterns)


@rule(
    "required-flag-missing",
    "error",
    remedy="Add it to the build, or take it out of policy.require_flags.",
    asked_by=policy_key("require_flags"),
)
def required_flag_missing(context: RuleContext) -> Iterator[Violation]:
    """The build lacks a flag that the policy requires.

    Each of `policy.require_flags` must be in effect in the build log, and in two thirds of the
    code of each file that records its flags. In the log, a linker option must be on libmpi's link
    command, and a flag that suits every language, such as `-D` or `-fstack-protector`, on a third
    of the main language's compile commands. Any other may be on any command.
    """
    patterns = _flag_patterns(context.policy.require_flags, "require_flags")
    logs = context.install.logs
    for pattern in patterns:
        message = f"Is built without {pattern}, which the policy requires."
        for file in context.install.files if pattern.startswith(_RECORDED) else ():
            for found in flag_shares(context, file, partial(_lacking, pattern)):
                if found.share >= SIGNIFICANT_SHARE:
                    yield Violation(file.path, pattern, message, evidence=found.evidence)
        if absence := _absence_from_logs(context, pattern):
            yield Violation(logs[0].path, pattern, message, evidence=absence)
    _say_what_is_unseen(context, patterns)


def _say_what_is_unseen(context: RuleContext, patterns: Sequence[str]) -> None:
    unseen = [pattern for pattern in patterns if _why_logs_miss(context, pattern)]
    if unrecorded := [pattern for pattern in unseen if not pattern.startswith(_RECORDED)]:
        why = f", and {_why_logs_miss(context, unrecorded[0])}" if context.install.logs else ""
        raise UnknownError(f"only a build log shows {', '.join(unrecorded)}{why}")
    if unseen:
        raise_if_flags_unknown(context, is_asked=True)


def _is_named(pattern: str, needed: str) -> bool:
    """`cuda`, `-lcuda`, `libcuda`, `libcuda.so` and `libcuda.so.1` all name libcuda.so.1."""
    name = needed.rpartition("/")[2]
    base, pattern = library_stem(name), pattern.removeprefix("-l")
    return any(
        fnmatchcase(each, pattern) for each in (name, base, f"{base}.so", base.removeprefix("lib"))
    )


@rule(
    "forbidden-library",
    "error",
    remedy="Turn off the feature that brings it in, or take it out of policy.forbid_libraries.",
    asked_by=policy_key("forbid_libraries"),
)
def forbidden_library(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library that the policy forbids.

    `policy.forbid_libraries` is held against every NEEDED entry, those of plugins too.
    """
    patterns = _stated(context.policy.forbid_libraries, "forbid_libraries")
    for file in linked_files(context):
        for needed in file.needed:
            if any(_is_named(pattern, needed) for pattern in patterns):
                yield Violation(file.path, needed, f"Needs {needed}, which the policy forbids.")


@rule(
    "required-library-missing",
    "error",
    remedy="Turn on the feature that links it, or take it out of policy.require_libraries.",
    asked_by=policy_key("require_libraries"),
)
def required_library_missing(context: RuleContext) -> Iterator[Violation]:
    """Nothing needs a library that the policy requires.

    Some file of the install must link each of `policy.require_libraries`. When none does, configure
    usually did not find it, and went on without the feature.
    """
    patterns = _stated(context.policy.require_libraries, "require_libraries")
    files = linked_files(context)
    main = next((file.path for file in files if file.is_core_library), ".")
    for pattern in patterns:
        if not any(_is_named(pattern, needed) for file in files for needed in file.needed):
            yield Violation(
                main, pattern, f"Nothing here links {pattern}, which the policy requires."
            )
