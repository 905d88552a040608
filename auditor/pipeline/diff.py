"""Two audits to what changed between them."""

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

_IDENTITY = (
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
_FILE_FACTS = {"soname": "SONAME", "glibc": "glibc floor", "machine": "machine", "kind": "kind"}
# MPICH records its configure line without quotes, so a value may hold spaces.
_NEXT_OPTION = re.compile(r"""\s+(?=['"]?(?:--[a-z]|[A-Za-z]\w*=))""")
_NO_FILE = File(path="", bytes=0)


class _Install:
    """An audit whose texts leave out its prefix, which differs whenever two installs do."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        flags = (flag for file in audit.files for flag in file.wrapper_flags)
        homes = {audit.location.prefix, configured_prefix(audit.identity.configure or "") or ""}
        # A library need not record conda's padded prefix, but the wrappers hold it.
        padded = [f.text for f in flags if f.role == "folder" and "_placehold" in f.text]
        homes.add(min(padded, key=len, default=""))
        self.prefixes = sorted(homes - {"/usr"}, key=len, reverse=True)

    def plain(self, texts: Iterable[str]) -> list[str]:
        return [without_prefixes(text, self.prefixes) for text in texts]


def compare(
    old: Audit, new: Audit, labels: tuple[str, str], fail_on: Severity | None = None
) -> Diff:
    """Without `fail_on` it only explains, and no finding fails it."""
    was, latest = _Install(old), _Install(new)
    pairs = pair_files(old.files, new.files)
    files = [_file_change(*pair, was, latest) for pair in pairs if _differ(*pair)]
    files.sort(key=lambda change: (-abs(change.delta_bytes), change.path))
    renamed = {before.path: after.path for before, after in pairs if before and after}
    added, fixed = _findings(was, latest, renamed)
    inputs = BuildInputs.of(old), BuildInputs.of(new)
    sides = [
        DiffSide(label=label, bytes=install_bytes(audit.files), verdict=audit.verdict)
        for label, audit in zip(labels, (old, new), strict=True)
    ]
    diff = Diff(
        tool_version=__version__,
        created=now(),
        verdict=_verdict(old, new, added, fail_on),
        old=sides[0],
        new=sides[1],
        delta_bytes=sides[1].bytes - sides[0].bytes,
        inputs=changed_inputs(inputs[0], inputs[1]) if inputs[0] and inputs[1] else None,
        identity=_changes(old.identity, new.identity, {key: key for key in _IDENTITY}),
        configure=_configure(was, latest),
        compilers=_compilers(was, latest),
        glibc=_glibc(old, new),
        files=files,
        unchanged_files=len(pairs) - len(files),
        links=_unordered(_links(old), _links(new)),
        retargeted_links=list(_retargeted(was, latest, renamed)),
        new_findings=added,
        fixed_findings=fixed,
        unchecked=unmet_checks(new.checks),
    )
    diff.summary = list(
        summarize_diff(diff, {f.path for f in (*old.files, *new.files) if f.contains_code})
    )
    return diff


def _verdict(old: Audit, new: Audit, added: list[Finding], fail_on: Severity | None) -> Verdict:
    if fail_on and compute_verdict(added, [], fail_on) == "fail":
        return "fail"
    is_partial = any(each.rule == UNREADABLE for each in (*old.findings, *new.findings))
    return "incomplete" if is_partial or (fail_on and unmet_checks(new.checks)) else "pass"


def _differ(old: File | None, new: File | None) -> bool:
    return not (old and new and old.sha256 and old.sha256 == new.sha256 and old.name == new.name)


def _file_change(old: File | None, new: File | None, was: _Install, latest: _Install) -> FileChange:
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
    change.causes = size_causes(old, new, was.audit.identity, latest.audit.identity)
    change.facts = _changes(old, new, _FILE_FACTS)
    change.gpu_archs = _unordered(bytes_by_arch(old), bytes_by_arch(new))
    change.needed = _unordered(old.needed, new.needed)
    change.search_paths = Delta.of(_search_paths(old, was), _search_paths(new, latest))
    change.wrapper_flags = _unordered(_handed_on(old, was), _handed_on(new, latest))
    if old.exports is not None and new.exports is not None:
        change.exports = _unordered(old.exports, new.exports)
    return change


def _unordered(old: Iterable[str], new: Iterable[str]) -> Delta:
    return Delta.of(old, new).model_copy(update={"reordered": False})


def _configure(was: _Install, latest: _Install) -> Delta:
    if was.audit.identity.configure is None or latest.audit.identity.configure is None:
        return Delta()
    return _unordered(_options(was), _options(latest))


def _options(install: _Install) -> list[str]:
    options = _NEXT_OPTION.split((install.audit.identity.configure or "").strip())
    return install.plain(option.strip("'\"") for option in options if option)


def _compilers(was: _Install, latest: _Install) -> dict[str, Delta]:
    before, after = (each.audit.identity.compilers or {} for each in (was, latest))
    deltas = {
        name: _unordered(was.plain(before[name].split()), latest.plain(after[name].split()))
        for name in before
        if name in after
    }
    return {name: delta for name, delta in deltas.items() if delta}


def _search_paths(file: File, install: _Install) -> list[str]:
    entries = ((each.tag, re.sub(r"(?<=.)(/\.?)+$", "", each.entry)) for each in file.search_paths)
    return install.plain(map(" ".join, entries))


def _handed_on(file: File, install: _Install) -> list[str]:
    return install.plain(f.text for f in file.wrapper_flags if f.role in ("compiler", "flag"))


def _links(audit: Audit) -> list[str]:
    return [link.path.rpartition("/")[2] for link in audit.links]


def _retargeted(was: _Install, latest: _Install, renamed: Mapping[str, str]) -> Iterator[Change]:
    before, after = link_targets(was.audit.links), link_targets(latest.audit.links)
    by_name = defaultdict(list)
    for path in before.keys() - after.keys():
        by_name[path.rpartition("/")[2]].append(path)
    for path, target in after.items():
        # In another layout, a link is known by its name where only one has it.
        earlier = [path] if path in before else by_name[path.rpartition("/")[2]]
        if len(earlier) != 1 or renamed.get(old := before[earlier[0]], old) == target:
            continue
        places = [
            install.plain([end if end.startswith("/") else os.path.relpath(end, f"{link}/..")])
            for install, end, link in ((was, old, earlier[0]), (latest, target, path))
        ]
        if places[0] != places[1]:
            yield Change(name=path, old=old, new=target)


def _changes(old: object, new: object, labels: Mapping[str, str]) -> list[Change]:
    values = {label: (getattr(old, key), getattr(new, key)) for key, label in labels.items()}
    return [
        Change(name=label, old=_text(before), new=_text(after))
        for label, (before, after) in values.items()
        if before != after
    ]


def _text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def _glibc(old: Audit, new: Audit) -> Change | None:
    before, after = (
        max(filter(None, (file.glibc for file in audit.files)), key=release_series, default=None)
        for audit in (old, new)
    )
    return Change(name="glibc floor", old=before, new=after) if before != after else None


def _findings(
    was: _Install, latest: _Install, renamed: Mapping[str, str]
) -> tuple[list[Finding], list[Finding]]:
    """The new or graver, and the fixed. One whose rule could not judge this time is not fixed."""

    def marks(install: _Install, paths: Mapping[str, str]) -> Iterator[tuple[Finding, set[object]]]:
        for each in install.audit.findings:
            key = FindingKey.of(each.rule, each.path, each.subject, install.prefixes)
            # Files are already paired across versions, and two versions may lie side by side.
            key = key.without_versions()._replace(path=paths.get(each.path, each.path))
            yield each, {each.fingerprint, key}

    before, after = list(marks(was, renamed)), list(marks(latest, {}))
    if was.audit.baseline != latest.audit.baseline:
        # To have grown once does not excuse growing again.
        before = [(each, own) for each, own in before if each.rule not in rules_needing("baseline")]
    known = {
        (mark, severity)
        for each, own in before
        for mark in own
        for severity in SEVERITIES[SEVERITIES.index(each.severity) :]
    }
    added = [each for each, own in after if all((m, each.severity) not in known for m in own)]
    still = {mark for _, own in after for mark in own}
    judged = {check.rule for check in latest.audit.checks if check.status in ("passed", "failed")}
    left = {file.path for file in was.audit.files} - renamed.keys()
    fixed = [
        each
        for each, own in before
        if not own & still
        and each.rule not in rules_needing("baseline")
        and (each.rule in judged or each.path in left)
    ]
    return added, fixed
