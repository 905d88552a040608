"""Lay waivers over findings. The findings stay, and are marked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from auditor.combined import with_installs
from auditor.document import SEVERITIES, Audit, Check, Finding
from auditor.judgement import apply_all, gravest_first, policy_in, revised
from auditor.rules.baseline import BASELINE_RULES
from auditor.rules.waivers import (
    WAIVER_RULES,
    Ledger,
    lasting_path,
    lasting_subject,
    without_prefix,
)
from auditor.spec.waivers import Waiver
from auditor.units import format_size, parse_percent

_Mark = tuple[str, str, str]
"""A rule, a path and a subject."""
# These are not applicable for want of an input, which says nothing of the fault.
_NEED_AN_INPUT = {
    *BASELINE_RULES,
    "benchmark-regression",
    "flag-overridden",
    "heterogeneous",
    "load-imbalance",
    "memory-growth",
    "suspicious-link-flag",
}


def new_ledger() -> Ledger:
    return Ledger(datetime.now(UTC).date())


def name_of(audit: Audit) -> str | None:
    name = (audit.variant or {}).get("name")
    return str(name) if name else None


def waived(audit: Audit, waivers: Sequence[Waiver]) -> Audit:
    """In place of any waivers that it had."""
    ledger = new_ledger()
    parts = [excused_audit(each, waivers, ledger) for each in audit.installs or [audit]]
    whole = with_installs(audit, parts) if audit.installs else parts[0]
    outcome = apply_all(WAIVER_RULES, ledger, policy_in(parts[0]))
    return revised(whole, outcome, waivers=list(ledger.considered))


def excused_audit(audit: Audit, waivers: Sequence[Waiver], ledger: Ledger) -> Audit:
    ours = for_variant(waivers, name_of(audit))
    findings = excused(audit.checks, audit.findings, ours, ledger, audit.location.prefix)
    return revised(audit, (audit.checks, findings))


def for_variant(waivers: Iterable[Waiver], name: str | None) -> list[Waiver]:
    def is_for(waiver: Waiver) -> bool:
        return bool(name) and any(fnmatchcase(str(name), each) for each in waiver.variants)

    return [waiver for waiver in waivers if not waiver.variants or is_for(waiver)]


def excused(
    checks: Sequence[Check],
    findings: Sequence[Finding],
    waivers: Sequence[Waiver],
    ledger: Ledger,
    prefix: str | None = None,
) -> list[Finding]:
    def mark(each: Finding | Waiver) -> _Mark:
        return each.rule, each.path.removeprefix("./"), without_prefix(each.subject, prefix)

    judged = {check.rule for check in checks if _had_its_chance(check)}
    ledger.considered |= dict.fromkeys(waivers)
    ledger.judged |= {waiver for waiver in waivers if waiver.rule in judged}
    by_mark: dict[_Mark | None, list[Waiver]] = defaultdict(list)
    for waiver in waivers:
        by_mark[mark(waiver)].append(waiver)
    pairs = _paired(set(map(mark, findings)), set(map(mark, waivers)))
    return gravest_first(_marked(f, by_mark[pairs.get(mark(f))], ledger) for f in findings)


def _paired(found: set[_Mark], waived: set[_Mark]) -> dict[_Mark, _Mark]:
    """One waiver follows one finding to its new version, and never takes in a second beside it."""

    def lasting(mark: _Mark) -> _Mark:
        return mark[0], lasting_path(mark[1]), lasting_subject(mark[2])

    pairs, spare = {mark: mark for mark in found & waived}, defaultdict(list)
    for mark in sorted(waived - found):
        spare[lasting(mark)].append(mark)
    for mark in sorted(found - waived):
        if candidates := spare[lasting(mark)]:
            pairs[mark] = candidates.pop(0)
    return pairs


def _had_its_chance(check: Check) -> bool:
    if check.status == "not-applicable":
        return check.rule not in _NEED_AN_INPUT
    return check.status != "unknown"


def _marked(finding: Finding, matching: list[Waiver], ledger: Ledger) -> Finding:
    if not (matching or finding.waived or finding.not_waived):
        return finding
    ledger.matched.update(matching)
    refusals = {waiver: _refusal(waiver, finding, ledger) for waiver in matching}
    valid = next((waiver for waiver, refusal in refusals.items() if not refusal), None)
    refusal = None if valid else next(iter(refusals.values()), None)
    marks = {"waived": valid is not None, "waiver": valid, "not_waived": refusal}
    return finding.model_copy(update=marks)


def _covers(waiver: Waiver, finding: Finding) -> bool:
    if finding.rule != "benchmark-regression":
        return waiver.value == finding.value
    # No two runs are alike, so its value is a limit, as `max_size` is.
    if waiver.value is None:
        return True
    with suppress(ValueError):
        return parse_percent(finding.value or "") <= parse_percent(waiver.value)
    return False


def _refusal(waiver: Waiver, finding: Finding, ledger: Ledger) -> str | None:
    if ledger.has_expired(waiver):
        return f"Its waiver expired on {waiver.expires}."
    if not _covers(waiver, finding):
        written = f"is for the value {waiver.value}" if waiver.value else "names no value"
        return f"Its waiver {written}; this finding's value is {finding.value or 'none'}."
    if waiver.max_size and (finding.bytes is None or finding.bytes > waiver.max_size):
        return f"Its waiver excuses no more than {format_size(waiver.max_size)}."
    if SEVERITIES.index(finding.severity) < SEVERITIES.index(waiver.severity):
        return f"Its waiver excuses no more than a {waiver.severity}."
    return None
