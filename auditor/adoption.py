"""Write waivers for the findings that an install has today."""

import math
import re
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import yaml

from auditor.build.locks import sole_writer
from auditor.document import Audit, Finding
from auditor.errors import UsageError
from auditor.files import write_text
from auditor.judgement import failing
from auditor.rules.registry import Severity
from auditor.rules.waivers import without_prefix
from auditor.spec.layers import TooLargeError
from auditor.spec.problems import SpecError
from auditor.spec.waivers import MOST_PAIRS, NEVER_WAIVED, load_waivers
from auditor.waiving import name_of, waived

_ROOM_TO_GROW = 1.1


def adopt(
    audit: Audit, file: Path, least: Severity, *, owner: str, reason: str, expires: date
) -> tuple[int, list[Finding]]:
    """Add to the file. Return how many findings are newly waived, and those that cannot be."""
    with sole_writer(file):
        return _adopt(audit, file, least, {"reason": reason, "owner": owner, "expires": expires})


def _adopt(
    audit: Audit, file: Path, least: Severity, common: dict[str, Any]
) -> tuple[int, list[Finding]]:
    before = load_waivers(file) if file.exists() else []
    audit = waived(audit, before)
    left = [each for each in failing(audit.findings, least) if each.rule in NEVER_WAIVED]
    entries, taken, written = [], 0, {(each.rule, each.value) for each in before}
    for install in audit.installs or [audit]:
        findings = [f for f in failing(install.findings, least) if f.rule not in NEVER_WAIVED]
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
        subjects[key][without_prefix(each.subject, audit.location.prefix)] = None
    paths = defaultdict(list)
    for (*kind, path), found in subjects.items():
        paths[(*kind,), (*found,)].append(path)
    name = name_of(audit) if audit.provenance else None
    return [
        {"rule": rule, "path": _one_or_all(where), "subject": _one_or_all(what)}
        | ({"severity": severity} if severity != "error" else {})
        | ({"max_size": cap} if cap else {})
        | ({"value": value} if value else {})
        | ({"variants": [name]} if name else {})
        for ((rule, severity, cap, value), subjects), all_paths in paths.items()
        for what in _batches(subjects, MOST_PAIRS)
        for where in _batches(all_paths, MOST_PAIRS // len(what))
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
