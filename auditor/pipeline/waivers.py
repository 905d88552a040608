"""Apply waivers to findings, and write waivers for new ones."""

import math
import re
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from auditor.core.errors import UsageError
from auditor.core.files import write_text
from auditor.core.finding_key import FindingKey, without_prefixes
from auditor.core.locks import writer_lock
from auditor.core.model.audit import Audit
from auditor.core.model.findings import Check, Finding, Waiver, failing_findings, sort_by_severity
from auditor.core.names import SEVERITIES, Severity
from auditor.core.rule_ids import NEVER_WAIVED, WAIVER_RULES
from auditor.core.units import format_size, parse_percent
from auditor.pipeline.checker import run_scoped_rules, saved_policy, with_results
from auditor.pipeline.store import with_installs
from auditor.rules.registry import RULES
from auditor.rules.waivers import WaiverUsage
from auditor.spec.layers import TooLargeError
from auditor.spec.problems import SpecError
from auditor.spec.waivers import MAX_PAIRS, load_waivers

_ROOM_TO_GROW = 1.1


def new_waiver_usage() -> WaiverUsage:
    return WaiverUsage(datetime.now(UTC).date())


def variant_name(audit: Audit) -> str | None:
    name = (audit.variant or {}).get("name")
    return str(name) if name else None


def with_waivers(audit: Audit, waivers: Sequence[Waiver]) -> Audit:
    """In place of any waivers that it had."""
    usage = new_waiver_usage()
    parts = [waive_audit(each, waivers, usage) for each in audit.installs or [audit]]
    whole = with_installs(audit, parts) if audit.installs else parts[0]
    outcome = run_scoped_rules(WAIVER_RULES, usage, saved_policy(parts[0]))
    return with_results(whole, outcome, waivers=list(usage.considered))


def waive_audit(audit: Audit, waivers: Sequence[Waiver], usage: WaiverUsage) -> Audit:
    ours = waivers_for_variant(waivers, variant_name(audit))
    findings = apply_waivers(audit.checks, audit.findings, ours, usage, audit.location.prefix)
    return with_results(audit, (audit.checks, findings))


def waivers_for_variant(waivers: Iterable[Waiver], name: str | None) -> list[Waiver]:
    def is_for(waiver: Waiver) -> bool:
        return bool(name) and any(fnmatchcase(str(name), each) for each in waiver.variants)

    return [waiver for waiver in waivers if not waiver.variants or is_for(waiver)]


def apply_waivers(
    checks: Sequence[Check],
    findings: Sequence[Finding],
    waivers: Sequence[Waiver],
    usage: WaiverUsage,
    prefix: str | None = None,
) -> list[Finding]:
    def mark(each: Finding | Waiver) -> FindingKey:
        return FindingKey.of(each.rule, each.path, each.subject, [prefix])

    judged = {check.rule for check in checks if _had_its_chance(check)}
    usage.considered |= dict.fromkeys(waivers)
    usage.judged |= {waiver for waiver in waivers if waiver.rule in judged}
    by_mark: dict[FindingKey | None, list[Waiver]] = defaultdict(list)
    for waiver in waivers:
        by_mark[mark(waiver)].append(waiver)
    pairs = _paired(set(map(mark, findings)), set(map(mark, waivers)))
    return sort_by_severity(_marked(f, by_mark[pairs.get(mark(f))], usage) for f in findings)


def _paired(found: set[FindingKey], waived: set[FindingKey]) -> dict[FindingKey, FindingKey]:
    """One waiver follows one finding to its new version, and never takes in a second beside it."""

    pairs, spare = {mark: mark for mark in found & waived}, defaultdict(list)
    for mark in sorted(waived - found):
        spare[mark.without_versions()].append(mark)
    for mark in sorted(found - waived):
        if candidates := spare[mark.without_versions()]:
            pairs[mark] = candidates.pop(0)
    return pairs


def _had_its_chance(check: Check) -> bool:
    if check.status == "not-applicable":
        return RULES[check.rule].needs is None
    return check.status != "unknown"


def _marked(finding: Finding, matching: list[Waiver], usage: WaiverUsage) -> Finding:
    if not (matching or finding.waived or finding.not_waived):
        return finding
    usage.matched.update(matching)
    refusals = {waiver: _refusal(waiver, finding, usage) for waiver in matching}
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


def _refusal(waiver: Waiver, finding: Finding, usage: WaiverUsage) -> str | None:
    if usage.has_expired(waiver):
        return f"Its waiver expired on {waiver.expires}."
    if not _covers(waiver, finding):
        written = f"is for the value {waiver.value}" if waiver.value else "names no value"
        return f"Its waiver {written}; this finding's value is {finding.value or 'none'}."
    if waiver.max_size and (finding.bytes is None or finding.bytes > waiver.max_size):
        return f"Its waiver excuses no more than {format_size(waiver.max_size)}."
    if SEVERITIES.index(finding.severity) < SEVERITIES.index(waiver.severity):
        return f"Its waiver excuses no more than a {waiver.severity}."
    return None


def write_waivers(
    audit: Audit, file: Path, least: Severity, *, owner: str, reason: str, expires: date
) -> tuple[int, list[Finding]]:
    """Add to the file. Return how many findings are newly waived, and those that cannot be."""
    with writer_lock(file):
        return _adopt(audit, file, least, {"reason": reason, "owner": owner, "expires": expires})


def _adopt(
    audit: Audit, file: Path, least: Severity, common: dict[str, Any]
) -> tuple[int, list[Finding]]:
    before = load_waivers(file) if file.exists() else []
    audit = with_waivers(audit, before)
    left = [each for each in failing_findings(audit.findings, least) if each.rule in NEVER_WAIVED]
    entries, taken, written = [], 0, {(each.rule, each.value) for each in before}
    for install in audit.installs or [audit]:
        findings = [
            f for f in failing_findings(install.findings, least) if f.rule not in NEVER_WAIVED
        ]
        # A waiver that has lapsed or been outgrown is its owner's to renew.
        refused = [
            each for each in findings if each.not_waived and (each.rule, each.value) in written
        ]
        left += refused
        findings = [f for f in findings if not (f.not_waived and (f.rule, f.value) in written)]
        taken += len(findings)
        entries += [e | common for e in _entries(install, findings) if e | common not in entries]
    if entries:
        _append(file, entries, len(before))
    return taken, left


def _entries(audit: Audit, findings: Sequence[Finding]) -> list[dict[str, Any]]:
    subjects: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for each in findings:
        key = each.rule, each.severity, _cap(each.bytes), each.value or "", each.path
        subjects[key][without_prefixes(each.subject, [audit.location.prefix])] = None
    paths = defaultdict(list)
    for (*kind, path), found in subjects.items():
        paths[(*kind,), (*found,)].append(path)
    name = variant_name(audit) if audit.provenance else None
    return [
        {"rule": rule, "path": _one_or_all(where), "subject": _one_or_all(what)}
        | ({"severity": severity} if severity != "error" else {})
        | ({"max_size": cap} if cap else {})
        | ({"value": value} if value else {})
        | ({"variants": [name]} if name else {})
        for ((rule, severity, cap, value), subjects), all_paths in paths.items()
        for what in _batches(subjects, MAX_PAIRS)
        for where in _batches(all_paths, MAX_PAIRS // len(what))
    ]


def _batches(texts: Sequence[str], size: int) -> list[Sequence[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def _one_or_all(texts: Sequence[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else list(texts)


def _cap(size: int | None) -> str:
    if not size:
        return ""
    unit, scale = ("MB", 10**6) if size >= 10**7 else ("kB", 10**3)
    return f"{math.ceil(size * _ROOM_TO_GROW / scale)} {unit}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _append(file: Path, entries: list[dict[str, Any]], had: int) -> None:
    """As text, so that the file keeps its comments."""
    try:
        old = file.read_text(encoding="utf-8-sig") if file.exists() else "waivers:"
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8, so nothing can be added to it") from None
    old = re.sub(r"(?m)^waivers:\s*\[\s*\]", "waivers:", old)
    indent = found[1] if (found := re.search(r"(?m)^( *)-\s", old)) else "  "
    new = yaml.dump(entries, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=90)
    text = f"{old.rstrip()}\n{textwrap.indent(new, indent)}"
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml") as trial:
        trial.write(text)
        trial.flush()
        try:
            is_added = len(load_waivers(Path(trial.name))) > had
        except TooLargeError as error:
            reason = error.problems[0].message
            raise UsageError(
                f"cannot add to {file}: it then {reason}; fix some findings first"
            ) from None
        except SpecError:
            is_added = False
    if not is_added:
        raise UsageError(f"cannot add to {file}: its last key must be `waivers`, with `- ` items")
    write_text(file, text)
