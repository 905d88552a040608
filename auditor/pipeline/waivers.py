"""Apply waivers to findings, and write waivers for new ones."""

import glob
import math
import re
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from auditor.core.errors import UsageError
from auditor.core.files import write_text
from auditor.core.finding_key import FindingKey, unversioned, without_prefixes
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

_SIZE_HEADROOM = 1.1


def new_waiver_usage() -> WaiverUsage:
    return WaiverUsage(datetime.now(UTC).date())


def variant_name(audit: Audit) -> str | None:
    name = (audit.variant or {}).get("name")
    return str(name) if name else None


def with_waivers(audit: Audit, waivers: Sequence[Waiver]) -> Audit:
    """Apply the waivers, replacing any that were applied before."""
    usage, waivers = new_waiver_usage(), [w.model_copy(update={"matched": None}) for w in waivers]
    parts = [waive_audit(install, waivers, usage) for install in audit.installs or [audit]]
    combined = with_installs(audit, parts) if audit.installs else parts[0]
    outcome = run_scoped_rules(WAIVER_RULES, usage, saved_policy(parts[0]))
    return with_results(combined, outcome, waivers=list(map(usage.with_count, usage.considered)))


def waive_audit(audit: Audit, waivers: Sequence[Waiver], usage: WaiverUsage) -> Audit:
    waivers = waivers_for_variant(waivers, variant_name(audit))
    findings = apply_waivers(audit.checks, audit.findings, waivers, usage, audit.location.prefix)
    return with_results(audit, (audit.checks, findings))


def waivers_for_variant(waivers: Iterable[Waiver], name: str | None) -> list[Waiver]:
    return [
        waiver
        for waiver in waivers
        if not waiver.variants or (name and any(fnmatchcase(name, p) for p in waiver.variants))
    ]


def apply_waivers(
    checks: Sequence[Check],
    findings: Sequence[Finding],
    waivers: Sequence[Waiver],
    usage: WaiverUsage,
    prefix: str | None = None,
) -> list[Finding]:
    def key(item: Finding | Waiver) -> FindingKey:
        return FindingKey.of(item.rule, item.path, item.subject, [prefix])

    checked = {check.rule for check in checks if _was_checked(check)}
    usage.considered |= dict.fromkeys(waivers)
    usage.checked |= {waiver for waiver in waivers if waiver.rule in checked}
    by_key: dict[FindingKey | None, list[Waiver]] = defaultdict(list)
    patterns: dict[FindingKey, list[Waiver]] = defaultdict(list)
    for waiver in waivers:
        if waiver.is_pattern:
            patterns[key(waiver)._replace(path="")].append(waiver)
        else:
            by_key[key(waiver)].append(waiver)
    pairs = _pair_keys(set(map(key, findings)), set(filter(None, by_key))) if by_key else {}

    def matching(finding: Finding) -> list[Waiver]:
        candidates = patterns.get((found := key(finding))._replace(path=""), [])
        paths = (found.path, unversioned(found.path)) if candidates else ()
        by_pattern = [
            w for w in candidates if any(fnmatchcase(path, key(w).path) for path in paths)
        ]
        return [*by_key[pairs.get(found)], *by_pattern]

    matches = [matching(finding) if waivers else [] for finding in findings]
    usage.matched.update(waiver for each in matches for waiver in each)
    return sort_by_severity(map(partial(_mark_finding, usage=usage), findings, matches))


def _pair_keys(found: set[FindingKey], waived: set[FindingKey]) -> dict[FindingKey, FindingKey]:
    """Map finding keys to waiver keys, one to one: exact matches first, then across versions."""
    pairs, unmatched = {key: key for key in found & waived}, defaultdict(list)
    for key in sorted(waived - found):
        unmatched[key.without_versions()].append(key)
    for key in sorted(found - waived):
        if candidates := unmatched[key.without_versions()]:
            pairs[key] = candidates.pop(0)
    return pairs


def _was_checked(check: Check) -> bool:
    if check.status == "not-applicable":
        return RULES[check.rule].needs is None
    return check.status != "unknown"


def _mark_finding(finding: Finding, matching: list[Waiver], usage: WaiverUsage) -> Finding:
    if not (matching or finding.waived or finding.not_waived):
        return finding
    reasons = {waiver: _rejection_reason(waiver, finding, usage) for waiver in matching}
    valid = next((waiver for waiver, reason in reasons.items() if not reason), None)
    reason = None if valid else next(iter(reasons.values()), None)
    update = {
        "waived": valid is not None,
        "waiver": valid and usage.with_count(valid),
        "not_waived": reason,
    }
    return finding.model_copy(update=update)


def _covers_value(waiver: Waiver, finding: Finding) -> bool:
    if finding.rule != "benchmark-regression":
        return waiver.value == finding.value
    # Benchmark results vary between runs, so this waiver's value is an upper limit.
    if waiver.value is None:
        return True
    with suppress(ValueError):
        return parse_percent(finding.value or "") <= parse_percent(waiver.value)
    return False


def _rejection_reason(waiver: Waiver, finding: Finding, usage: WaiverUsage) -> str | None:
    if usage.has_expired(waiver):
        return f"Its waiver expired on {waiver.expires}."
    if not _covers_value(waiver, finding):
        scope = f"is for the value {waiver.value}" if waiver.value else "names no value"
        return f"Its waiver {scope}; this finding's value is {finding.value or 'none'}."
    if waiver.max_size and (finding.bytes is None or finding.bytes > waiver.max_size):
        return f"Its waiver covers no more than {format_size(waiver.max_size)}."
    if SEVERITIES.index(finding.severity) < SEVERITIES.index(waiver.severity):
        return f"Its waiver covers no more than a {waiver.severity}."
    return None


def write_waivers(
    audit: Audit, file: Path, min_severity: Severity, *, owner: str, reason: str, expires: date
) -> tuple[int, list[Finding]]:
    """Add waivers to the file. Return the number of findings waived, and those left unwaived."""
    common = {"reason": reason, "owner": owner, "expires": expires}
    with writer_lock(file):
        existing = load_waivers(file) if file.exists() else []
        audit = with_waivers(audit, existing)
        failing = failing_findings(audit.findings, min_severity)
        unwaived = [finding for finding in failing if finding.rule in NEVER_WAIVED]
        entries, count, known = [], 0, {(waiver.rule, waiver.value) for waiver in existing}
        for install in audit.installs or [audit]:
            to_waive: list[Finding] = []
            for finding in failing_findings(install.findings, min_severity):
                if finding.rule in NEVER_WAIVED:
                    continue
                # A waiver that has expired or been exceeded is left for its owner to renew.
                needs_renewal = finding.not_waived and (finding.rule, finding.value) in known
                (unwaived if needs_renewal else to_waive).append(finding)
            count += len(to_waive)
            new_entries = [entry | common for entry in _make_entries(install, to_waive)]
            entries += [entry for entry in new_entries if entry not in entries]
        if entries:
            _append(file, entries, len(existing))
    return count, unwaived


def _make_entries(audit: Audit, findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """Make YAML entries for the findings. Files with the same subjects share an entry."""
    subjects_by_file: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for f in findings:
        key = f.rule, f.severity, _size_limit(f.bytes), f.value or "", f.path
        subjects_by_file[key][without_prefixes(f.subject, [audit.location.prefix])] = None
    groups = defaultdict(list)
    for (*kind, path), file_subjects in subjects_by_file.items():
        groups[tuple(kind), tuple(file_subjects)].append(
            glob.escape(path) if re.search("[*?]", path) else path
        )
    name = variant_name(audit) if audit.provenance else None
    return [
        {"rule": rule, "path": _scalar_or_list(paths), "subject": _scalar_or_list(subjects)}
        | ({"severity": severity} if severity != "error" else {})
        | ({"max_size": max_size} if max_size else {})
        | ({"value": value} if value else {})
        | ({"variants": [name]} if name else {})
        for ((rule, severity, max_size, value), all_subjects), all_paths in groups.items()
        for subjects in _batches(all_subjects, MAX_PAIRS)
        for paths in _batches(all_paths, MAX_PAIRS // len(subjects))
    ]


def _batches(texts: Sequence[str], size: int) -> list[Sequence[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def _scalar_or_list(texts: Sequence[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else list(texts)


def _size_limit(size: int | None) -> str:
    if not size:
        return ""
    unit, scale = ("MB", 10**6) if size >= 10**7 else ("kB", 10**3)
    return f"{math.ceil(size * _SIZE_HEADROOM / scale)} {unit}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _append(file: Path, entries: list[dict[str, Any]], old_count: int) -> None:
    """Append the entries as text, so that the file keeps its comments."""
    try:
        old = file.read_text(encoding="utf-8-sig") if file.exists() else "waivers:"
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8, so nothing can be added to it") from None
    old = re.sub(r"(?m)^waivers:\s*\[\s*\]", "waivers:", old)
    indent = match[1] if (match := re.search(r"(?m)^( *)-\s", old)) else "  "
    new = yaml.dump(entries, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=90)
    text = f"{old.rstrip()}\n{textwrap.indent(new, indent)}"
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml") as trial:
        trial.write(text)
        trial.flush()
        try:
            is_added = len(load_waivers(Path(trial.name))) > old_count
        except TooLargeError as error:
            problem = f"the result {error.problems[0].message}; fix some findings first"
            raise UsageError(f"cannot add to {file}: {problem}") from None
        except SpecError:
            is_added = False
    if not is_added:
        raise UsageError(f"cannot add to {file}: its last key must be `waivers`, with `- ` items")
    write_text(file, text)
