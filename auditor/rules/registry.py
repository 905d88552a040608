"""One decorator declares a rule; the audit, `mpiaudit rules` and the docs all come from it."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from auditor.inventory.facts import Install
from auditor.rules.limits import policy_of
from auditor.rules.loader import Loader
from auditor.rules.profiles import Profile, choose_profile
from auditor.rules.remedies.records import Remedies
from auditor.spec.policy import Policy, ProfileName, RuleWithLimit
from auditor.spec.rule_ids import RuleId
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant
from auditor.units import count

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Case:
    """Everything that a rule may look at."""

    install: Install
    variant: Variant | None = None
    build_dir: str | None = None
    toolchain: Toolchain | None = None
    remedies: Remedies | None = None
    asked_profile: ProfileName | None = None
    unknown_options: tuple[str, ...] = ()
    """Those that no configure script of the build knew."""
    baseline: Install | None = None
    peers: Mapping[str, Install] = field(default_factory=dict)
    """By label: the installs that are to run in one job with this one."""

    @property
    def policy(self) -> Policy:
        return policy_of(self.variant)

    @cached_property
    def profile(self) -> Profile:
        return choose_profile(self.install, self.policy, self.asked_profile)

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.install, self.policy.library_path or ())

    def limit(self, rule_id: RuleWithLimit, default: int) -> int:
        return (self.policy.limits or {}).get(rule_id, default)


@dataclass(frozen=True)
class Fault:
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


class NoJudgementError(Exception):
    """Raised by a rule, with the reason, in place of passing. The faults that it yielded stand."""

    status: Literal["passed", "not-applicable", "unknown"]


class NotApplicableError(NoJudgementError):
    status = "not-applicable"


class UnknownError(NoJudgementError):
    status = "unknown"


class PassedInPartError(NoJudgementError):
    status = "passed"


def judged_in_part(unjudged: int, files: int, reason: str) -> None:
    """Ends a rule that could not judge every file."""
    if unjudged == files > 0:
        raise UnknownError(reason)
    if unjudged:
        raise PassedInPartError(f"in {count(unjudged, 'file')}, {reason}")


Scope = Literal["install", "waivers", "probes", "evidence"]
"""What a rule is given. For an install that is a Case."""
Check = Callable[[Any], Iterator[Fault]]
_Declared = TypeVar("_Declared", bound=Check)


@dataclass(frozen=True)
class Rule:
    id: RuleId
    severity: Severity
    summary: str
    explanation: str
    remedy: str
    check: Check
    scope: Scope


RULES: dict[str, Rule] = {}


def rules_about(scope: Scope) -> list[str]:
    return [each.id for each in RULES.values() if each.scope == scope]


def rule(
    rule_id: RuleId, severity: Severity, *, remedy: str, scope: Scope = "install"
) -> Callable[[_Declared], _Declared]:
    """The docstring's first line is the summary, and the rest the explanation."""

    def register(check: _Declared) -> _Declared:
        if rule_id in RULES:
            raise ValueError(f"rule {rule_id} is declared twice")
        summary, _, rest = inspect.cleandoc(check.__doc__ or "").partition("\n\n")
        explanation = " ".join(rest.split())
        RULES[rule_id] = Rule(rule_id, severity, summary, explanation, remedy, check, scope)
        return check

    return register
