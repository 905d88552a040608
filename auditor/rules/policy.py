"""Rules that run only when a site's policy forbids or requires flags or libraries."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
from auditor.rules.build_log import log_violation
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    linked_files,
    policy_key,
    rule,
)
from auditor.rules.wrappers import wrapper_violation

# Compilers record these flags in binaries, but not warnings, macros or linker flags.
_RECORDED_PREFIXES = ("-O", "-f", "-m", "-g", "-std")
_LINKER_PREFIXES = ("-Wl,", "-l", "-L", "--")
_ANY_LANGUAGE_FLAG = re.compile(r"-(D|O|m(?!axrreg)|g(?!encode)|f(stack-|cf-|PIC|pic|lto))")


def _policy_values(context: RuleContext, key: str) -> list[str]:
    if not (values := getattr(context.policy, key)):
        raise NotApplicableError(f"policy.{key} is not set")
    return list(values)


def _flag_patterns(context: RuleContext, key: str) -> list[str]:
    return canonical_flags(" ".join(_policy_values(context, key)).split())


def _matching_flags(patterns: Sequence[str], flags: Iterable[str]) -> list[str]:
    # A policy may write a linker's long option without -Wl.
    patterns = [*patterns, *(f"-Wl,{option}" for option in patterns if option.startswith("--"))]
    return [flag for flag in flags if any(fnmatchcase(flag, pattern) for pattern in patterns)]


def _find_flag(pattern: str, compilation: Compilation) -> str | None:
    flags = [*native_flags(compilation.flags), *effective_flags(compilation.flags)]
    return next(iter(_matching_flags([pattern], flags)), None)


def _missing_flag(pattern: str, compilation: Compilation) -> str | None:
    return None if _find_flag(pattern, compilation) else f"no {pattern}"


def _describe_gap_in_logs(context: RuleContext, pattern: str) -> str | None:
    """Describe the logged commands that should have the flag but do not."""
    logs = context.install.logs
    builds = [log for log in logs if not log.is_config_log and not log.is_cut_short]
    is_for_linker = pattern.startswith(_LINKER_PREFIXES)
    if not any(log.links if is_for_linker else log.compiles for log in builds):
        return None
    if not any(_matching_flags([pattern], log.flags) for log in logs):
        return "in no command"
    if _ANY_LANGUAGE_FLAG.match(pattern):
        common = max(builds, key=lambda log: log.compiles).common_flags
        return None if _matching_flags([pattern], common) else "in too few compile commands"
    links = [log.libmpi_flags for log in builds if log.libmpi_flags is not None]
    if pattern.startswith(("-Wl,", "--")) and links and not _matching_flags([pattern], links[-1]):
        return "not in the command that links libmpi"
    return None


def _raise_if_unverifiable(context: RuleContext, patterns: Sequence[str]) -> None:
    """End the rule if neither the logs nor the binaries can show whether a flag was used."""
    reasons = {
        pattern: why_logs_are_incomplete(context, for_linker=pattern.startswith(_LINKER_PREFIXES))
        for pattern in patterns
    }
    unlogged = [pattern for pattern in patterns if reasons[pattern]]
    if unrecorded := [flag for flag in unlogged if not flag.startswith(_RECORDED_PREFIXES)]:
        detail = f", and {reasons[unrecorded[0]]}" if context.install.logs else ""
        raise UnknownError(f"only a build log shows {', '.join(unrecorded)}{detail}")
    if unlogged:
        raise_if_flags_unknown(context, is_required=True)


@rule(
    "forbidden-flag",
    "error",
    remedy="Build without the flag, or remove it from policy.forbid_flags.",
    asked_by=policy_key("forbid_flags"),
)
def forbidden_flag(context: RuleContext) -> Iterator[Violation]:
    """The build used a flag that the policy forbids.

    `policy.forbid_flags` is checked against the effective flags of the code, the wrappers and the
    build log. Compilers do not record macros, warnings or linker flags, so those need the log.
    """
    patterns = _flag_patterns(context, "forbid_flags")
    for file in context.install.files:
        for pattern in patterns:
            for part in flag_shares(context, file, partial(_find_flag, pattern)):
                message = f"Compiled with {part.flag}, which the policy forbids."
                yield Violation(file.path, part.flag, message, evidence=part.evidence)
        for flag in file.wrapper_flags:
            if _matching_flags(patterns, [flag.text]):
                message = f"Passes on {flag.text}, which the policy forbids."
                yield wrapper_violation(file, flag, flag.text, message)
    for log in context.install.logs:
        for text in _matching_flags(patterns, log.flags):
            message = f"Builds with {text}, which the policy forbids."
            yield log_violation(log, log.flags[text], text, message)
    _raise_if_unverifiable(context, patterns)


@rule(
    "required-flag-missing",
    "error",
    remedy="Add the flag to the build, or remove it from policy.require_flags.",
    asked_by=policy_key("require_flags"),
)
def required_flag_missing(context: RuleContext) -> Iterator[Violation]:
    """The build lacks a flag that the policy requires.

    Each flag in `policy.require_flags` must be in effect in the build log, and in two thirds of the
    code of each file that records its flags. In the log, a linker option must be on libmpi's link
    command. A flag for any language, such as `-D` or `-fstack-protector`, must be on a third of the
    main language's compile commands. Other flags may be on any command.
    """
    patterns = _flag_patterns(context, "require_flags")
    for pattern in patterns:
        message = f"Built without {pattern}, which the policy requires."
        if pattern.startswith(_RECORDED_PREFIXES):
            for file in context.install.files:
                for part in flag_shares(context, file, partial(_missing_flag, pattern)):
                    if part.share >= SIGNIFICANT_SHARE:
                        yield Violation(file.path, pattern, message, evidence=part.evidence)
        if gap := _describe_gap_in_logs(context, pattern):
            yield Violation(context.install.logs[0].path, pattern, message, evidence=gap)
    _raise_if_unverifiable(context, patterns)


def _matches_library(pattern: str, needed: str) -> bool:
    """`cuda`, `-lcuda`, `libcuda`, `libcuda.so` and `libcuda.so.1` all match libcuda.so.1."""
    name = needed.rpartition("/")[2]
    stem = library_stem(name)
    spellings = (name, stem, f"{stem}.so", stem.removeprefix("lib"))
    return any(fnmatchcase(spelling, pattern.removeprefix("-l")) for spelling in spellings)


@rule(
    "forbidden-library",
    "error",
    remedy="Turn off the feature that links it, or remove it from policy.forbid_libraries.",
    asked_by=policy_key("forbid_libraries"),
)
def forbidden_library(context: RuleContext) -> Iterator[Violation]:
    """A file needs a library that the policy forbids.

    `policy.forbid_libraries` is checked against every NEEDED entry, including those of plugins.
    """
    patterns = _policy_values(context, "forbid_libraries")
    for file in linked_files(context):
        for needed in file.needed:
            if any(_matches_library(pattern, needed) for pattern in patterns):
                yield Violation(file.path, needed, f"Needs {needed}, which the policy forbids.")


@rule(
    "required-library-missing",
    "error",
    remedy="Turn on the feature that links it, or remove it from policy.require_libraries.",
    asked_by=policy_key("require_libraries"),
)
def required_library_missing(context: RuleContext) -> Iterator[Violation]:
    """No file links a library that the policy requires.

    Each library in `policy.require_libraries` must be linked by some file. If one is not, configure
    usually failed to find it and continued without the feature.
    """
    patterns = _policy_values(context, "require_libraries")
    files = linked_files(context)
    path = next((file.path for file in files if file.is_core_library), ".")
    for pattern in patterns:
        if not any(_matches_library(pattern, needed) for file in files for needed in file.needed):
            yield Violation(path, pattern, f"No file links {pattern}, which the policy requires.")
