"""The `@rule` decorator, the registry that it fills, and helpers that rules share.

Audits, `mpiaudit rules` and docs/reference/rules.md all read the registry.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from auditor.core.model.install import File
from auditor.core.model.symbols import DynamicSymbols
from auditor.core.names import Severity
from auditor.core.units import plural
from auditor.rules.context import RuleContext
from auditor.spec.policy import Policy


@dataclass(frozen=True)
class Violation:
    path: str
    subject: str
    message: str
    """Reports print this after the path, so the file is its implied subject."""
    remedy: str | None = None
    """A more specific fix than the rule's default."""
    severity: Severity | None = None
    """A lower severity than the rule's default."""
    see_remedies: bool = False
    """Whether the audit's size-reduction plan fixes this."""
    line: int | None = None
    evidence: str | None = None
    """Details that vary between files. Reports group findings that share a message."""
    bytes: int | None = None
    """The size at fault, which a waiver may cap."""
    value: str | None = None
    """What was found, if the subject does not say. A waiver covers only this value."""


class NotCheckedError(Exception):
    """A rule raises this to explain what it did not check. Earlier violations still count."""

    status: Literal["passed", "not-applicable", "unknown"]


class NotApplicableError(NotCheckedError):
    """There is nothing to check. If the user asked for the check, its status becomes unknown."""

    status = "not-applicable"


class NotNeededError(NotApplicableError):
    """The fault cannot occur here, which satisfies even a check that the user asked for."""


class UnknownError(NotCheckedError):
    status = "unknown"


class PassedInPartError(NotCheckedError):
    status = "passed"


Scope = Literal["install", "waivers", "probes", "evidence"]
"""The kind of argument that a rule takes. An install rule takes a RuleContext."""
AskedBy = Callable[[Any], str | None]
"""Takes the rule's argument, and returns the key or option that asks for the check, if any."""
OptionalInput = Literal["baseline", "peer", "log", "evidence"]
"""A rule that lacks such an input is not applicable, which proves nothing about the install."""
Cause = Literal["subject", "path", "rule"]
"""What a rule's findings must share to count as one fault, which one change would fix."""
CheckFunction = Callable[[Any], Iterator[Violation]]
_Check = TypeVar("_Check", bound=CheckFunction)


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    summary: str
    explanation: str
    check: CheckFunction
    remedy: str
    for_mpich: str
    """Text that is added to the fix for builds of MPICH."""
    scope: Scope
    asked_by: AskedBy
    severity_if_asked: Severity | None
    needs: OptionalInput | None
    limit: int | None
    """The default size threshold, which `policy.limits` can replace."""
    sized: bool
    """Whether findings have a size, which a waiver can cap with `max_size`."""
    waivable: bool
    per_target: bool
    """Whether it is run once for each target, with that target in its context."""
    cause: Cause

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
    per_target: bool = False,
    cause: Cause = "subject",
) -> Callable[[_Check], _Check]:
    """Register a rule. Its docstring's first line is the summary; the rest is the explanation."""

    def register(check: _Check) -> _Check:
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
            per_target=per_target,
            cause=cause,
        )
        return check

    return register


def rules_in_scope(scope: Scope) -> list[str]:
    return sorted(rule.id for rule in RULES.values() if rule.scope == scope)


def rules_needing(needed: OptionalInput) -> list[str]:
    return sorted(rule.id for rule in RULES.values() if rule.needs == needed)


def rules_per_target() -> list[str]:
    return sorted(rule.id for rule in RULES.values() if rule.per_target)


def asked_by_target(context: RuleContext) -> str | None:
    return f"the target {context.nodes.facts.name}" if context.nodes else None


def size_limit(rule_id: str, policy: Policy) -> int:
    limits: dict[Any, int] = policy.limits or {}
    return limits.get(rule_id, RULES[rule_id].limit or 0)


def policy_key(*keys: str) -> AskedBy:
    """Return an `asked_by` for a check that the user asks for by setting one of these keys."""
    return lambda context: next(
        (f"policy.{key}" for key in keys if getattr(context.policy, key)), None
    )


def raise_if_unchecked(unchecked: int, total: int, reason: str) -> None:
    """End a rule as unknown if it checked no file, or as a partial pass if it skipped some."""
    if unchecked == total > 0:
        raise UnknownError(reason)
    if unchecked:
        raise PassedInPartError(f"in {plural(unchecked, 'file')}, {reason}")


def require_files(context: RuleContext, wanted: Callable[[File], object], noun: str) -> list[File]:
    """Return the files that `wanted` selects, or end the rule if there are none."""
    if files := list(filter(wanted, context.install.files)):
        return files
    if any(file.error for file in context.install.files):
        raise UnknownError(f"no {noun} could be read")
    raise NotApplicableError(f"the install has no {noun}")


def linked_files(context: RuleContext) -> list[File]:
    return require_files(context, lambda file: file.is_linked, "linked file")


def code_files(context: RuleContext) -> list[File]:
    return require_files(context, lambda file: file.contains_code, "compiled code")


def dynamic_files(context: RuleContext) -> list[tuple[File, DynamicSymbols]]:
    files = linked_files(context)
    if with_symbols := [(file, file.dynamic_symbols) for file in files if file.dynamic_symbols]:
        return with_symbols
    if any(file.needed or file.kind == "shared-library" for file in files):
        raise UnknownError("no file has section headers, so symbols cannot be read")
    raise NotNeededError("everything is linked statically")
