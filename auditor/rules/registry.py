"""One decorator declares a rule; the audit, `mpiaudit rules` and the docs all come from it."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from auditor.inventory.facts import Install, SizeReference
from auditor.rules.libraries import GLIBC
from auditor.rules.limits import policy_of
from auditor.rules.loader import Loader, search_entries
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
    reference: SizeReference | None = None
    is_built_here: bool = False
    """mpiaudit built it, so its commands are on record."""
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

    @cached_property
    def wanted_from(self) -> dict[str, set[str]]:
        """By run path: what its files need and the install lacks. LDFLAGS gives it to them all."""
        wanted = defaultdict[str, set[str]](set)
        for file in (file for file in self.install.files if file.search_paths):
            lacking = {name for name in self.loader.closure(file)[1] if not GLIBC.fullmatch(name)}
            for entry in search_entries(file):
                wanted[entry] |= lacking
        return wanted

    @cached_property
    def prefix_in_root(self) -> str:
        """What the paths of the prefix's files start with, as in a tarball or a DESTDIR tree."""
        inside = self.install.mapping.inside(self.install.location.prefix, "")
        start = f"{inside}/" if inside not in (None, ".") else self.install.mapping.top
        return start if any(f.path.startswith(start) for f in self.install.files) else ""

    def is_mpich(self, path: str) -> bool:
        """Whether MPICH's configure options, and so a variant's keys, shape this file."""
        implementation = self.install.identity.implementation
        is_named_so = path.rpartition("/")[2].startswith(("libmpi", "mpi", "libyaksa"))
        return implementation == "mpich" or (implementation is None and is_named_so)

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
    value: str | None = None
    """What was found, where the subject does not say. A waiver excuses only that value."""


class NoJudgementError(Exception):
    """Raised by a rule, with the reason, in place of passing. The faults that it yielded stand."""

    status: Literal["passed", "not-applicable", "unknown"]


class NotApplicableError(NoJudgementError):
    """There is nothing to check. If the user asked for the check, it is unknown."""

    status = "not-applicable"


class NotNeededError(NotApplicableError):
    """The fault cannot occur here, which also settles a check that the user asked for."""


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
AskedBy = Callable[[Any], str | None]
"""Given what the rule is given: the key or option with which the user asked for the check."""
_Declared = TypeVar("_Declared", bound=Check)


@dataclass(frozen=True)
class Rule:
    id: RuleId
    severity: Severity
    summary: str
    explanation: str
    remedy: str
    for_mpich: str
    """More of the remedy, which only a build of MPICH can follow."""
    check: Check
    scope: Scope
    asked_by: AskedBy
    severity_if_asked: Severity | None

    @property
    def full_remedy(self) -> str:
        return f"{self.remedy} {self.for_mpich}".rstrip()


RULES: dict[str, Rule] = {}


def rules_about(scope: Scope) -> list[str]:
    return [each.id for each in RULES.values() if each.scope == scope]


def policy_key(*keys: str) -> AskedBy:
    """For a rule that these keys of the policy ask for."""
    return lambda case: next((f"policy.{key}" for key in keys if getattr(case.policy, key)), None)


def rule(
    rule_id: RuleId,
    severity: Severity,
    *,
    remedy: str,
    for_mpich: str = "",
    scope: Scope = "install",
    asked_by: AskedBy = lambda _: None,
    severity_if_asked: Severity | None = None,
) -> Callable[[_Declared], _Declared]:
    """The docstring's first line is the summary, and the rest the explanation.

    A check that was asked for and cannot be made keeps the verdict from being a pass.
    """

    def register(check: _Declared) -> _Declared:
        if rule_id in RULES:
            raise ValueError(f"rule {rule_id} is declared twice")
        summary, _, rest = inspect.cleandoc(check.__doc__ or "").partition("\n\n")
        explanation = " ".join(rest.split())
        RULES[rule_id] = Rule(
            rule_id,
            severity,
            summary,
            explanation,
            remedy,
            for_mpich,
            check,
            scope,
            asked_by,
            severity_if_asked,
        )
        return check

    return register
