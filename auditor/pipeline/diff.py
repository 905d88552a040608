"""Compare two audits, and list what changed between the installs."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from auditor.core.finding_key import FindingKey, without_prefixes
from auditor.core.model.audit import Audit
from auditor.core.model.base import now
from auditor.core.model.diff import Change, Delta, Diff, DiffSide, FileChange
from auditor.core.model.findings import Finding, Verdict, compute_verdict, unmet_checks
from auditor.core.model.install import File, install_bytes, link_targets
from auditor.core.model.prefix import configured_prefix
from auditor.core.names import SEVERITIES, UNREADABLE, Severity
from auditor.core.units import release_series
from auditor.core.version import __version__
from auditor.pipeline.build_inputs import BuildInputs, changed_inputs
from auditor.pipeline.diff_summary import summarize_diff
from auditor.rules.analysis.compare import (
    bytes_by_arch,
    have_comparable_components,
    pair_files,
    size_causes,
    size_deltas,
)
from auditor.rules.registry import rules_needing

_IDENTITY_FIELDS = (
    "implementation",
    "derivative",
    "version",
    "abi",
    "device",
    "datatype_engine",
    "yaksa_depth",
    "max_vcis",
    "heterogeneous",
)
_FILE_LABELS = {"soname": "SONAME", "glibc": "glibc floor", "machine": "machine", "kind": "kind"}
# MPICH records its configure line without quotes, so a value may contain spaces.
_NEXT_OPTION = re.compile(r"""\s+(?=['"]?(?:--[a-z]|[A-Za-z]\w*=))""")
_NO_FILE = File(path="", bytes=0)


class _Side:
    """One of the two audits, and its prefixes, which must not show up as differences."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        flags = (flag for file in audit.files for flag in file.wrapper_flags)
        prefixes = {audit.location.prefix, configured_prefix(audit.identity.configure or "") or ""}
        # A library need not record conda's padded prefix, but the wrappers contain it.
        padded = [f.text for f in flags if f.role == "folder" and "_placehold" in f.text]
        prefixes.add(min(padded, key=len, default=""))
        self.prefixes = sorted(prefixes - {"/usr"}, key=len, reverse=True)

    def normalize(self, texts: Iterable[str]) -> list[str]:
        return [without_prefixes(text, self.prefixes) for text in texts]

    def link_text(self, link: str, target: str) -> str:
        text = target if target.startswith("/") else os.path.relpath(target, f"{link}/..")
        return without_prefixes(text, self.prefixes)


def compare(
    old: Audit, new: Audit, labels: tuple[str, str], fail_on: Severity | None = None
) -> Diff:
    """Compare two audits. Without `fail_on`, no finding makes the diff fail."""
    old_side, new_side = _Side(old), _Side(new)
    pairs = pair_files(old.files, new.files)
    files = [_file_change(*pair, old_side, new_side) for pair in pairs if not _is_same_file(*pair)]
    files.sort(key=lambda change: (-abs(change.delta_bytes), change.path))
    renamed = {before.path: after.path for before, after in pairs if before and after}
    added, fixed = _compare_findings(old_side, new_side, renamed)
    old_inputs, new_inputs = BuildInputs.of(old), BuildInputs.of(new)
    old_bytes, new_bytes = install_bytes(old.files), install_bytes(new.files)
    diff = Diff(
        tool_version=__version__,
        created=now(),
        verdict=_verdict(old, new, added, fail_on),
        old=DiffSide(label=labels[0], bytes=old_bytes, verdict=old.verdict),
        new=DiffSide(label=labels[1], bytes=new_bytes, verdict=new.verdict),
        delta_bytes=new_bytes - old_bytes,
        inputs=changed_inputs(old_inputs, new_inputs) if old_inputs and new_inputs else None,
        identity=_field_changes(old.identity, new.identity, {key: key for key in _IDENTITY_FIELDS}),
        configure=_configure_delta(old_side, new_side),
        compilers=_compiler_deltas(old_side, new_side),
        glibc=_glibc_change(old, new),
        files=files,
        unchanged_files=len(pairs) - len(files),
        links=_set_delta(_link_names(old), _link_names(new)),
        retargeted_links=list(_retargeted_links(old_side, new_side, renamed)),
        new_findings=added,
        fixed_findings=fixed,
        unchecked=unmet_checks(new.checks),
    )
    binaries = {file.path for file in (*old.files, *new.files) if file.contains_code}
    diff.summary = list(summarize_diff(diff, binaries))
    return diff


def _verdict(old: Audit, new: Audit, added: list[Finding], fail_on: Severity | None) -> Verdict:
    if fail_on and compute_verdict(added, [], fail_on) == "fail":
        return "fail"
    is_partial = any(finding.rule == UNREADABLE for finding in (*old.findings, *new.findings))
    return "incomplete" if is_partial or (fail_on and unmet_checks(new.checks)) else "pass"


def _is_same_file(old: File | None, new: File | None) -> bool:
    return bool(old and new and old.sha256 and old.sha256 == new.sha256 and old.name == new.name)


def _file_change(
    old: File | None, new: File | None, old_side: _Side, new_side: _Side
) -> FileChange:
    before, after = old or _NO_FILE, new or _NO_FILE
    change = FileChange(
        old=old.path if old else None,
        new=new.path if new else None,
        old_bytes=before.bytes,
        new_bytes=after.bytes,
        delta_bytes=after.bytes - before.bytes,
        components=size_deltas(before.components, after.components),
        sections=size_deltas(before.sections, after.sections),
        gpu=size_deltas(bytes_by_arch(before), bytes_by_arch(after)),
    )
    if not old or not new or old.error or new.error:
        return change
    change.components_comparable = have_comparable_components(old, new)
    change.causes = size_causes(old, new, old_side.audit.identity, new_side.audit.identity)
    change.facts = _field_changes(old, new, _FILE_LABELS)
    if new.slimmed and new.slimmed != old.slimmed:
        change.slimmed = new.slimmed
        change.is_slimmed_from_old = new.slimmed.from_sha256 == old.sha256
    change.gpu_archs = _set_delta(bytes_by_arch(old), bytes_by_arch(new))
    change.needed = _set_delta(old.needed, new.needed)
    change.search_paths = Delta.of(_search_paths(old, old_side), _search_paths(new, new_side))
    change.wrapper_flags = _set_delta(_wrapper_flags(old, old_side), _wrapper_flags(new, new_side))
    if old.exports is not None and new.exports is not None:
        change.exports = _set_delta(old.exports, new.exports)
    return change


def _set_delta(old: Iterable[str], new: Iterable[str]) -> Delta:
    return Delta.of(old, new).model_copy(update={"reordered": False})


def _configure_delta(old_side: _Side, new_side: _Side) -> Delta:
    if old_side.audit.identity.configure is None or new_side.audit.identity.configure is None:
        return Delta()
    return _set_delta(_configure_options(old_side), _configure_options(new_side))


def _configure_options(side: _Side) -> list[str]:
    options = _NEXT_OPTION.split((side.audit.identity.configure or "").strip())
    return side.normalize(option.strip("'\"") for option in options if option)


def _compiler_deltas(old_side: _Side, new_side: _Side) -> dict[str, Delta]:
    before, after = (side.audit.identity.compilers or {} for side in (old_side, new_side))
    deltas = {
        name: _set_delta(old_side.normalize(old.split()), new_side.normalize(after[name].split()))
        for name, old in before.items()
        if name in after
    }
    return {name: delta for name, delta in deltas.items() if delta}


def _search_paths(file: File, side: _Side) -> list[str]:
    entries = ((path.tag, re.sub(r"(?<=.)(/\.?)+$", "", path.entry)) for path in file.search_paths)
    return side.normalize(map(" ".join, entries))


def _wrapper_flags(file: File, side: _Side) -> list[str]:
    return side.normalize(f.text for f in file.wrapper_flags if f.role in ("compiler", "flag"))


def _link_names(audit: Audit) -> list[str]:
    return [link.path.rpartition("/")[2] for link in audit.links]


def _retargeted_links(old: _Side, new: _Side, renamed: Mapping[str, str]) -> Iterator[Change]:
    before, after = link_targets(old.audit.links), link_targets(new.audit.links)
    by_name = defaultdict(list)
    for path in before.keys() - after.keys():
        by_name[path.rpartition("/")[2]].append(path)
    for path, target in after.items():
        # If the layout changed, a link is matched by its name, provided that the name is unique.
        old_paths = [path] if path in before else by_name[path.rpartition("/")[2]]
        if len(old_paths) != 1:
            continue
        old_target = before[old_paths[0]]
        is_same_file = renamed.get(old_target, old_target) == target
        if is_same_file or old.link_text(old_paths[0], old_target) == new.link_text(path, target):
            continue
        yield Change(name=path, old=old_target, new=target)


def _field_changes(old: object, new: object, labels: Mapping[str, str]) -> list[Change]:
    values = {label: (getattr(old, key), getattr(new, key)) for key, label in labels.items()}
    return [
        Change(name=label, old=_format_value(before), new=_format_value(after))
        for label, (before, after) in values.items()
        if before != after
    ]


def _format_value(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def _glibc_change(old: Audit, new: Audit) -> Change | None:
    before, after = (
        max(filter(None, (file.glibc for file in audit.files)), key=release_series, default=None)
        for audit in (old, new)
    )
    return Change(name="glibc floor", old=before, new=after) if before != after else None


def _finding_keys(side: _Side, renamed: Mapping[str, str]) -> Iterator[tuple[Finding, set[object]]]:
    """Yield each finding with the keys that can match it to a finding on the other side."""
    for finding in side.audit.findings:
        key = FindingKey.of(finding.rule, finding.path, finding.subject, side.prefixes)
        # The path keeps its version: files are already paired, and two versions may coexist.
        key = key.without_versions()._replace(path=renamed.get(finding.path, finding.path))
        yield finding, {finding.fingerprint, key}


def _compare_findings(
    old: _Side, new: _Side, renamed: Mapping[str, str]
) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that are new or more severe, and the findings that are fixed."""
    before, after = list(_finding_keys(old, renamed)), list(_finding_keys(new, {}))
    baseline_rules = rules_needing("baseline")
    if old.audit.baseline != new.audit.baseline:
        # Growth over one baseline must not hide further growth over the next.
        before = [(finding, keys) for finding, keys in before if finding.rule not in baseline_rules]
    known = {
        (key, severity)
        for finding, keys in before
        for key in keys
        for severity in SEVERITIES[SEVERITIES.index(finding.severity) :]
    }
    added = [f for f, keys in after if all((key, f.severity) not in known for key in keys)]
    remaining_keys = {key for _, keys in after for key in keys}
    checked_rules = {c.rule for c in new.audit.checks if c.status in ("passed", "failed")}
    removed_files = {file.path for file in old.audit.files} - renamed.keys()
    # A finding that disappears only because its rule could not be checked is not fixed.
    fixed = [
        finding
        for finding, keys in before
        if not keys & remaining_keys
        and finding.rule not in baseline_rules
        and (finding.rule in checked_rules or finding.path in removed_files)
    ]
    return added, fixed
