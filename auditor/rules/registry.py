"""One decorator declares a rule; the audit, `mpiaudit rules` and the docs all come from it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from auditor.inventory.facts import Install
from auditor.rules.remedies.records import Remedies
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Case:
    """Everything that a rule may look at."""

    install: Install
    variant: Variant | None = None
    build_dir: str | None = None
    toolchain: Toolchain | None = None
    remedies: Remedies | None = None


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


class NoJudgementError(Exception):
    """Raised by a rule, with the reason, in place of passing."""

    status: Literal["not-applicable", "unknown"]


class NotApplicableError(NoJudgementError):
    status = "not-applicable"


class UnknownError(NoJudgementError):
    status = "unknown"


Check = Callable[[Case], Iterator[Fault]]


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    summary: str
    explanation: str
    remedy: str
    check: Check


RULES: dict[str, Rule] = {}


def rule(rule_id: str, severity: Severity, *, remedy: str) -> Callable[[Check], Check]:
    """The docstring's first line is the summary, and the rest the explanation."""

    def register(check: Check) -> Check:
        if rule_id in RULES:
            raise ValueError(f"rule {rule_id} is declared twice")
        summary, _, rest = inspect.cleandoc(check.__doc__ or "").partition("\n\n")
        RULES[rule_id] = Rule(rule_id, severity, summary, " ".join(rest.split()), remedy, check)
        return check

    return register
