"""Combine the audits of a store's, tree's, channel's or image's installs into one."""

import gc
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from auditor.core.errors import NothingToAuditError, UsageError
from auditor.core.files import temporary_directory
from auditor.core.model.audit import Audit, SkippedInstall
from auditor.core.model.findings import Check, Finding, sort_by_severity
from auditor.core.model.install import File, Identity, Link, Location
from auditor.core.paths import as_text
from auditor.core.progress import report_progress, reporting_to
from auditor.core.stored_list import LazyList, ListStore
from auditor.core.units import version_numbers
from auditor.inventory.source import FoundInstall, MissingInstall, Source, Survey
from auditor.pipeline.checker import with_results, worst_check

_Record = TypeVar("_Record", Finding, File, Link)


def audit_survey(survey: Survey, audit_one: Callable[[Source], Audit], low_memory: bool) -> Audit:
    """With `low_memory`, the lists of files and links are kept on disk."""
    audits, missing = [], list(survey.missing)
    on_disk, known_checks = ListStore() if low_memory else None, dict[str, Check]()
    for done, found in enumerate(survey.installs):
        report_progress("installs", done, len(survey.installs), done / len(survey.installs))
        audit = _audit_or_explain(found, audit_one, survey)
        if isinstance(audit, MissingInstall):
            missing.append(audit)
            continue
        checks = [known_checks.setdefault(check.model_dump_json(), check) for check in audit.checks]
        update: dict[str, Any] = {"label": found.label, "base": found.base, "checks": checks}
        if on_disk:
            update |= {"files": on_disk.keep(audit.files), "links": on_disk.keep(audit.links)}
        audits.append(audit.model_copy(update=update))
        del audit
        # The CLI rarely collects garbage, and the rules' indexes refer to each other.
        gc.collect(1)
    if not audits:
        reasons = "".join(f"\n    {install.label} {install.reason}" for install in missing)
        raise NothingToAuditError(f"nothing to audit in {survey.root}:{reasons}")
    root, first = as_text(survey.root), audits[0]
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
        files=[],
        unaudited=[
            SkippedInstall(spec=m.label, reason=m.reason, is_a_gap=m.is_a_gap) for m in missing
        ],
    )
    merged = {field: partial(_merged, audits, field, root) for field in ("files", "links")}
    lists = {field: LazyList(make) if on_disk else list(make()) for field, make in merged.items()}
    return with_installs(store.model_copy(update=lists), audits)


def _audit_or_explain(
    found: FoundInstall, audit_one: Callable[[Source], Audit], survey: Survey
) -> Audit | MissingInstall:
    """One install that cannot be read does not stop the others."""
    try:
        with reporting_to(None), temporary_directory() as scratch:
            return audit_one(found.open(scratch))
    except NothingToAuditError:
        return MissingInstall(found.label, "contains no library or wrapper.", survey.expects_code)
    except (UsageError, OSError) as error:
        return MissingInstall(found.label, f"cannot be audited: {' '.join(str(error).split())}")


def _merged(audits: Sequence[Audit], field: str, root: str) -> Iterator[Any]:
    """Several installs may share a dependency, whose files are outside each of them."""
    bases, shared = {base_of(audit, root) for audit in audits}, set[str]()
    for audit in audits:
        base = base_of(audit, root)
        for record in _rebase(getattr(audit, field), base):
            if not record.path.startswith(f"{base}/"):
                is_another_installs = base != "." and any(
                    map(bases.__contains__, _parents(record.path))
                )
                if is_another_installs or record.path in shared:
                    continue
                shared.add(record.path)
            yield record


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def with_installs(store: Audit, installs: list[Audit]) -> Audit:
    """Set a store's installs, and derive its checks, findings and verdict from theirs."""
    root = store.location.roots[0]
    findings = (f for audit in installs for f in _rebase(audit.findings, base_of(audit, root)))
    # Two builds of MPICH may share one yaksa. The finding that is worst for the release is kept.
    distinct: dict[tuple[str, str, str], Finding] = {}
    for finding in sort_by_severity(findings):
        distinct.setdefault((finding.rule, finding.path, finding.subject), finding)
    checks = list(map(worst_check, zip(*(audit.checks for audit in installs), strict=True)))
    baseline = next((audit.baseline for audit in installs if audit.baseline), None)
    shared = {"baseline": baseline, "peers": installs[0].peers}
    return with_results(store, (checks, list(distinct.values())), installs=installs, **shared)


def base_of(install: Audit, root: str) -> str:
    """A saved audit of a Spack store may have no `base`."""
    return install.base or as_text(os.path.relpath(install.location.roots[0], root))


def pair_installs(new: Audit, old: Audit) -> list[Audit | None]:
    """Return the earlier audit of each install: the one of that name, or else of that software."""
    current, earlier = new.installs or [new], old.installs or [old]
    if len(current) == len(earlier) == 1:
        return [earlier[0]]
    if not (new.installs and old.installs):
        raise UsageError(
            "cannot compare one install with several; give a baseline of the same kind"
        )
    by_name = {(base_of(a, old.location.roots[0]), a.label): a for a in earlier}
    by_software = defaultdict(list)
    for audit in earlier:
        by_software[_software(audit)].append(audit)

    def predecessor(audit: Audit) -> Audit | None:
        older = (a for a in by_software[_software(audit)] if _version(a) <= _version(audit))
        return max(older, key=_version, default=None)

    root = new.location.roots[0]
    return [by_name.get((base_of(a, root), a.label)) or predecessor(a) for a in current]


def _software(audit: Audit) -> tuple[object, ...]:
    """A new version replaces an old one only if it is built for the same things."""
    package, identity = next(iter(audit.packages), None), audit.identity
    name = package.name if package and not package.folder else None
    machines = tuple(audit.requirements.machines) if audit.requirements else ()
    has_gpu_code = audit.gpu_support is not None
    kind = (identity.implementation, identity.derivative, identity.device, has_gpu_code, machines)
    return (name, *kind) if name or identity.implementation else (audit.label,)


def _version(audit: Audit) -> list[int]:
    version = audit.identity.version or next((p.version for p in audit.packages), None) or ""
    return version_numbers(version)


def _rebase(records: Iterable[_Record], base: str) -> Iterator[_Record]:
    """Make the paths in an install's records relative to the store's root."""
    for record in records:
        paths = {key: getattr(record, key, None) for key in ("path", "inside", "hard_link_to")}
        update = {key: posixpath.normpath(f"{base}/{path}") for key, path in paths.items() if path}
        yield record.model_copy(update=update)
