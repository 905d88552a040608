"""Combine the audits of a Spack store's installs, with all paths relative to the store."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from auditor.core.errors import NothingToAuditError
from auditor.core.model.audit import Audit, SkippedInstall
from auditor.core.model.findings import Finding
from auditor.core.model.install import File, Identity, Link, Location
from auditor.core.paths import as_text
from auditor.core.progress import report_progress, reporting_to
from auditor.inventory.spack.survey import MissingInstall, SpackInstalls
from auditor.pipeline.checker import with_results, worst_check

_Record = TypeVar("_Record", Finding, File, Link)


def audit_store(survey: SpackInstalls, audit_one: Callable[[Path], Audit]) -> Audit:
    audits, missing = [], list(survey.missing)
    for done, prefix in enumerate(survey.prefixes):
        report_progress("installs", done, len(survey.prefixes), done / len(survey.prefixes))
        try:
            with reporting_to(None):
                audits.append(audit_one(prefix))
        except NothingToAuditError:
            missing.append(MissingInstall(as_text(prefix.name), "contains no library or wrapper."))
    if not audits:
        reasons = "".join(f"\n    {install.label} {install.reason}" for install in missing)
        raise NothingToAuditError(f"nothing to audit in {survey.root}:{reasons}")
    root, first = as_text(survey.root), audits[0]
    files = [file for audit in audits for file in _rebase(audit.files, audit, root)]
    links = [link for audit in audits for link in _rebase(audit.links, audit, root)]
    store = Audit(
        tool_version=first.tool_version,
        created=first.created,
        verdict="pass",
        fail_on=first.fail_on,
        location=Location(roots=[root], prefix=root, prefix_from="assumed"),
        profile=first.profile,
        profile_from=first.profile_from,
        identity=first.identity if len(audits) == 1 else Identity(),
        targets=first.targets,
        findings=[],
        checks=[],
        files=list({file.path: file for file in files}.values()),
        links=list({link.path: link for link in links}.values()),
        unaudited=[
            SkippedInstall(spec=m.label, reason=m.reason, is_a_gap=m.is_a_gap) for m in missing
        ],
    )
    return with_installs(store, audits)


def with_installs(store: Audit, installs: list[Audit]) -> Audit:
    """Set a store's installs, and derive its checks, findings and verdict from theirs."""
    root = store.location.roots[0]
    findings = [finding for audit in installs for finding in _rebase(audit.findings, audit, root)]
    # Two builds of MPICH may share one yaksa, and so report the same finding.
    distinct = {(finding.rule, finding.path, finding.subject): finding for finding in findings}
    checks = list(map(worst_check, zip(*(audit.checks for audit in installs), strict=True)))
    shared = {"baseline": installs[0].baseline, "peers": installs[0].peers}
    return with_results(store, (checks, list(distinct.values())), installs=installs, **shared)


def _rebase(records: Sequence[_Record], install: Audit, root: str) -> Iterator[_Record]:
    """Make the paths in an install's records relative to the store's root."""
    base = as_text(os.path.relpath(install.location.roots[0], root))
    for record in records:
        paths = {key: getattr(record, key, None) for key in ("path", "inside", "hard_link_to")}
        update = {key: posixpath.normpath(f"{base}/{path}") for key, path in paths.items() if path}
        yield record.model_copy(update=update)
