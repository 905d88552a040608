"""One decorator declares a rule; the audit, `mpiaudit rules` and the docs all come from it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from auditor.core.model.flags import LogFacts
from auditor.core.model.install import File
from auditor.core.model.remedies import Remedies
from auditor.core.model.symbols import DynamicSymbols
from auditor.core.names import Severity
from auditor.core.units import plural
from auditor.rules.context import RuleContext
from auditor.spec.policy import Policy

Scope = Literal["install", "waivers", "probes", "evidence"]
"""What a rule is given. For an install that is a Case."""
AskedBy = Callable[[Any], str | None]
"""Given what the rule is given: the key or option with which the user asked for the check."""


@dataclass(frozen=True)
class Violation:
    path: str
    subject: str
    message: str
    remedy: str | None = None
    """When it can be more exact than the rule's own."""
    severity: Severity | None = None
    """A note, where nothing can be done about it."""
    see_remedies: bool = False
    """The case's plan mends it."""
    line: int | None = None
    evidence: str | None = None
    """What differs from place to place, so that the message can be the same in all."""
    bytes: int | None = None
    """The size at fault, which a waiver may cap."""
    value: str | None = None
    """What was found, where the subject does not say. A waiver excuses only that value."""


class NotCheckedError(Exception):
    """Raised by a rule, with the reason, in place of passing. The faults that it yielded stand."""

    status: Literal["passed", "not-applicable", "unknown"]


class NotApplicableError(NotCheckedError):
    """There is nothing to check. If the user asked for the check, it is unknown."""

    status = "not-applicable"


class NotNeededError(NotApplicableError):
    """The fault cannot occur here, which also settles a check that the user asked for."""


class UnknownError(NotCheckedError):
    status = "unknown"


class PassedInPartError(NotCheckedError):
    status = "passed"


def raise_if_unchecked(unjudged: int, files: int, reason: str) -> None:
    """Ends a rule that could not judge every file."""
    if unjudged == files > 0:
        raise UnknownError(reason)
    if unjudged:
        raise PassedInPartError(f"in {plural(unjudged, 'file')}, {reason}")


OptionalInput = Literal["baseline", "peer", "log", "evidence"]
"""An optional input. A rule that lacks it is not applicable, which says nothing of the install."""
CheckFunction = Callable[[Any], Iterator[Violation]]
_Declared = TypeVar("_Declared", bound=CheckFunction)


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    summary: str
    explanation: str
    check: CheckFunction
    remedy: str
    for_mpich: str
    """More of the fix, which applies only to builds of MPICH."""
    scope: Scope
    asked_by: AskedBy
    severity_if_asked: Severity | None
    needs: OptionalInput | None
    limit: int | None
    """The default size threshold, which `policy.limits` can replace."""
    sized: bool
    """Its findings have a size, which a waiver can cap with `max_size`."""
    waivable: bool

    @property
    def full_remedy(self) -> str:
        return f"{self.remedy} {self.for_mpich}".rstrip()


RULES: dict[str, Rule] = {}


def rule(
    rule_id: str,
    severity: Severity,
    *,
    remedy: str,
    for_mpich: str = "",
    scope: Scope = "install",
    asked_by: AskedBy = lambda _: None,
    severity_if_asked: Severity | None = None,
    needs: OptionalInput | None = None,
    limit: int | None = None,
    sized: bool = False,
    waivable: bool = True,
) -> Callable[[_Declared], _Declared]:
    """Register a rule. Its docstring's first line is the summary, and the rest the explanation."""

    def register(check: _Declared) -> _Declared:
        if rule_id in RULES:
            raise ValueError(f"rule {rule_id} is declared twice")
        summary, _, explanation = inspect.cleandoc(check.__doc__ or "").partition("\n\n")
        RULES[rule_id] = Rule(
            id=rule_id,
            severity=severity,
            summary=summary,
            explanation=" ".join(explanation.split()),
            check=check,
            remedy=remedy,
            for_mpich=for_mpich,
            scope=scope,
            asked_by=asked_by,
            severity_if_asked=severity_if_asked,
            needs=needs,
            limit=limit,
            sized=sized or limit is not None,
            waivable=waivable,
        )
        return check

    return register


def rules_in_scope(scope: Scope) -> list[str]:
    return sorted(rule.id for rule in RULES.values() if rule.scope == scope)


def rules_needing(needed: OptionalInput) -> list[str]:
    return sorted(rule.id for rule in RULES.values() if rule.needs == needed)


def size_limit(rule_id: str, policy: Policy) -> int:
    limits: dict[Any, int] = policy.limits or {}
    return limits.get(rule_id, RULES[rule_id].limit or 0)


def policy_key(*keys: str) -> AskedBy:
    """For `asked_by`: the user asks for the check by setting one of these policy keys."""
    return lambda context: next(
        (f"policy.{key}" for key in keys if getattr(context.policy, key)), None
    )


def linked_files(context: RuleContext) -> list[File]:
    return require_files(
        context, [file for file in context.install.files if file.is_linked], "linked file"
    )


def code_files(context: RuleContext) -> list[File]:
    return require_files(
        context, [file for file in context.install.files if file.contains_code], "compiled code"
    )


def dynamic_files(context: RuleContext) -> list[tuple[File, DynamicSymbols]]:
    files = linked_files(context)
    if found := [(file, file.dynamic_symbols) for file in files if file.dynamic_symbols]:
        return found
    if any(file.needed or file.kind == "shared-library" for file in files):
        raise UnknownError("no file has section headers, which lead to its symbols")
    raise NotApplicableError("everything is linked statically")


def wrapper_files(context: RuleContext) -> list[File]:
    files = require_files(
        context, [f for f in context.install.files if f.wrapper], "wrapper, .pc or .la file"
    )
    if not any(file.wrapper_flags or file.wrapper != "wrapper" for file in files):
        raise UnknownError(f"the command that {files[0].name} runs could not be told")
    return files


def build_logs(context: RuleContext) -> list[LogFacts]:
    if not context.install.logs:
        raise NotApplicableError("there is no build log")
    return context.install.logs


def plan_for(context: RuleContext, file: File) -> Remedies | None:
    """The plan, if it shrinks this file too: a twin or a second build of the library's code."""
    plan = context.remedies
    if not plan or not (plan.library_steps or plan.further):
        return None
    is_alike = file.is_core_library and bool(file.yaksa_levels or file.gpu)
    return plan if file.path == plan.path or is_alike else None


def require_files(context: RuleContext, files: list[File], what: str) -> list[File]:
    if files:
        return files
    if any(file.error for file in context.install.files):
        raise UnknownError(f"no {what} could be read")
    raise NotApplicableError(f"the install has no {what}")
