"""The audits of several installs as one, with every path from the directory that was named."""

import os
import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from auditor.core.errors import NothingToAuditError
from auditor.core.model.audit import Audit, SkippedInstall
from auditor.core.model.findings import Check, Finding, unmet_checks
from auditor.core.model.install import File, Identity, Link, Location
from auditor.core.paths import as_text
from auditor.inventory.spack.survey import MissingInstall, SpackInstalls
from auditor.pipeline.checker import with_results

_WORST_STATUS_FIRST = ("failed", "unknown", "passed", "not-applicable")
_Placed = TypeVar("_Placed", Finding, File, Link)


def audit_store(survey: SpackInstalls, audit_one: Callable[[Path], Audit]) -> Audit:
    audits, absent = [], list(survey.absent)
    for prefix in survey.prefixes:
        try:
            audits.append(audit_one(prefix))
        except NothingToAuditError:
            absent.append(MissingInstall(as_text(prefix.name), "holds no library and no wrapper."))
    if not audits:
        reasons = "".join(f"\n    {each.label} {each.reason}" for each in absent)
        raise NothingToAuditError(f"nothing to audit in {survey.root}:{reasons}")
    root, first = as_text(survey.root), audits[0]
    starts = _starts(audits, root)
    files = [_moved(each, start) for start, audit in starts for each in audit.files]
    links = [_moved(each, start) for start, audit in starts for each in audit.links]
    whole = Audit(
        tool_version=first.tool_version,
        created=first.created,
        verdict="pass",
        fail_on=first.fail_on,
        location=Location(roots=[root], prefix=root, prefix_from="assumed"),
        profile=first.profile,
        profile_from=first.profile_from,
        identity=first.identity if len(audits) == 1 else Identity(),
        findings=[],
        checks=[],
        files=list({each.path: each for each in files}.values()),
        links=list({each.path: each for each in links}.values()),
        unaudited=[
            SkippedInstall(spec=a.label, reason=a.reason, is_a_gap=a.is_a_gap) for a in absent
        ],
    )
    return with_installs(whole, audits)


def with_installs(whole: Audit, installs: list[Audit]) -> Audit:
    """The audit of a store, with the judgement of these, its installs."""
    starts = _starts(installs, whole.location.roots[0])
    findings = [_moved(each, start) for start, audit in starts for each in audit.findings]
    # Two builds of MPICH may share one yaksa.
    distinct = {(each.rule, each.path, each.subject): each for each in findings}
    checks = list(map(_worst, zip(*(each.checks for each in installs), strict=True)))
    same = {name: getattr(installs[0], name) for name in ("baseline", "peers")}
    return with_results(whole, (checks, list(distinct.values())), installs=installs, **same)


def _starts(audits: list[Audit], root: str) -> list[tuple[str, Audit]]:
    return [(as_text(os.path.relpath(each.location.roots[0], root)), each) for each in audits]


def _moved(record: _Placed, start: str) -> _Placed:
    paths = {key: getattr(record, key, None) for key in ("path", "inside", "hard_link_to")}
    moved = {key: posixpath.normpath(f"{start}/{path}") for key, path in paths.items() if path}
    return record.model_copy(update=moved)


def _worst(checks: Sequence[Check]) -> Check:
    worst = min(checks, key=lambda check: _WORST_STATUS_FIRST.index(check.status))
    gap = next(iter(unmet_checks(checks)), worst)
    return worst.model_copy(update={"reason": gap.reason, "asked_by": gap.asked_by})
