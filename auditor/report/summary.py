"""The facts and sentences about an audit that several report formats share."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml

from auditor.core.model.audit import Audit
from auditor.core.model.findings import (
    CheckedDocument,
    Finding,
    explain_unmet,
    failing_findings,
    sort_by_severity,
    unmet_checks,
)
from auditor.core.model.gpu import GpuCode
from auditor.core.model.install import (
    IMPLEMENTATION_NAMES,
    File,
    IdentityEvidence,
    install_bytes,
    main_gpu_code,
)
from auditor.core.model.remedies import Edit
from auditor.core.names import SEVERITIES
from auditor.core.rule_ids import WAIVER_RULES
from auditor.core.units import abbreviated_list, format_size, plural
from auditor.report.findings import cause_of, group_by

_PROFILE_SOURCES = {
    "option": "from --profile",
    "policy": "from the policy",
    "input": "chosen from the input",
    "default": "by default",
}
_WORST_FIRST = ("fail", "incomplete", "pass")
_MIN_WASTE_SHARE = 0.001
_IDENTITY_LABELS = {
    "implementation": "Implementation",
    "derivative": "Derivative",
    "version": "Version",
    "abi": "ABI",
    "device": "Device",
    "datatype_engine": "Datatype engine",
    "yaksa_depth": "yaksa depth",
    "max_vcis": "Max VCIs",
    "heterogeneous": "Heterogeneous jobs",
    "configure": "Configure line",
}


class Architecture(NamedTuple):
    name: str
    kinds: str
    images: int
    bytes: int
    unpacked_bytes: int


def architectures(codes: Iterable[GpuCode]) -> list[Architecture]:
    return [
        Architecture(
            name,
            kinds=", ".join(dict.fromkeys(code.kind for code in group)),
            images=sum(code.images for code in group),
            bytes=sum(code.bytes for code in group),
            unpacked_bytes=sum(code.unpacked_bytes for code in group),
        )
        for name, group in group_by(codes, lambda code: code.arch).items()
    ]


def gpu_files(files: Iterable[File]) -> list[File]:
    """List the files that contain GPU code, starting with the one that contains the most."""
    matches = (file for file in files if file.gpu and not file.hard_link_to)
    return sorted(matches, key=lambda file: -file.gpu_bytes)


def main_archs(files: Iterable[File]) -> list[str]:
    """List GPU architectures, ignoring helper kernels, which do not show which GPUs will work."""
    codes = (code for file in gpu_files(files) for code in main_gpu_code(file))
    return list(dict.fromkeys(code.arch for code in codes))


def title(audit: Audit) -> str:
    if audit.provenance and audit.variant:
        return str(audit.variant["name"])
    return abbreviated_list([PurePosixPath(root).name or root for root in audit.location.roots])


def install_label(audit: Audit) -> str:
    return audit.label or title(audit)


def mpi_name(audit: Audit) -> str | None:
    return audit.identity.derivative or IMPLEMENTATION_NAMES.get(
        audit.identity.implementation or ""
    )


def gpus_served(audit: Audit) -> str:
    gpus = audit.gpu_support.gpus if audit.gpu_support else ()
    served = [gpu.name for gpu in gpus if gpu.runs == "yes"]
    from_ptx = sum(gpu.runs == "compiled-at-start" for gpu in gpus)
    names = [*served, *([f"{from_ptx} from PTX"] if from_ptx else [])]
    return ", ".join(names) or ("none" if gpus else "")


def reclaimable(audit: Audit) -> str:
    return format_size(audit.waste.total) if audit.waste and audit.waste.total else ""


def count_causes(findings: Iterable[Finding]) -> str:
    """Count faults that each need their own fix. One may be found in many places."""
    unwaived = [finding for finding in findings if not finding.waived]
    phrases = []
    for severity in SEVERITIES:
        matches = [finding for finding in unwaived if finding.severity == severity]
        causes, files = len(set(map(cause_of, matches))), len({f.path for f in matches})
        where = f" in {files:,} files" if files > causes else ""
        phrases += [plural(causes, severity) + where] if matches else []
    return ", ".join(phrases)


def count_findings(result: CheckedDocument, with_unknown: bool = False) -> str:
    waived = len({cause_of(finding) for finding in result.findings if finding.waived})
    phrases = [count_causes(result.findings), f"{waived:,} waived" if waived else ""]
    line = ", ".join(filter(None, phrases)) or "no findings"
    unknown = sum(check.status == "unknown" for check in result.checks)
    return f"{line}; {plural(unknown, 'check')} unknown" if with_unknown and unknown else line


def check_outcomes(result: CheckedDocument) -> dict[str, str]:
    """Map each rule to its status. Only a check that prevents a pass is called failed."""
    outcomes: dict[str, str] = {check.rule: check.status for check in result.checks}
    for finding in reversed(sort_by_severity(result.findings)):
        outcomes[finding.rule] = "waived" if finding.waived else f"with {finding.severity}s"
    return outcomes | {f.rule: "failed" for f in failing_findings(result.findings, result.fail_on)}


def count_checks(result: CheckedDocument) -> str:
    order = (
        "passed",
        "failed",
        "with warnings",
        "with notes",
        "waived",
        "unknown",
        "not-applicable",
    )
    return count_statuses(check_outcomes(result).values(), order)


def count_statuses(statuses: Iterable[str], order: Iterable[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[name]} {name.replace('-', ' ')}" for name in order if counts[name])


def unchecked(result: CheckedDocument) -> list[str]:
    """Describe the required checks that could not be run, with one sentence per reason."""
    by_reason = group_by(unmet_checks(result.checks), lambda check: check.reason)
    return list(map(explain_unmet, by_reason.values()))


def worst_installs(audit: Audit) -> list[Audit]:
    return sorted(audit.installs, key=lambda install: _WORST_FIRST.index(install.verdict))


def waiver_findings(store: Audit) -> list[Finding]:
    """List the findings about waivers, which belong to the store and not to any one install."""
    return [finding for finding in store.findings if finding.rule in WAIVER_RULES]


def release_line(audit: Audit) -> str:
    identity = audit.identity
    release = " ".join(filter(None, [mpi_name(audit), identity.version]))
    depth = identity.yaksa_depth
    engine = f"yaksa depth {depth}" if depth else identity.datatype_engine
    return ", ".join(filter(None, [release, identity.device, engine]))


def identity_line(audit: Audit) -> str:
    size = f"{format_size(total_bytes(audit))} in {plural(len(audit.files), 'file')}"
    return ", ".join(filter(None, [release_line(audit), size]))


def profile_line(audit: Audit) -> str | None:
    if not audit.profile:
        return None
    source = _PROFILE_SOURCES[audit.profile_from or "default"]
    logs = f"; {plural(len(audit.build_logs), 'build log')}" if audit.build_logs else ""
    return f"Profile: {audit.profile}, {source}{logs}"


def identity_rows(audit: Audit) -> list[tuple[str, str, IdentityEvidence]]:
    identity = audit.identity
    rows = [
        (label, _format_identity(getattr(identity, key)), identity.evidence[key])
        for key, label in _IDENTITY_LABELS.items()
        if key in identity.evidence
    ]
    for name, command in (identity.compilers or {}).items():
        rows.append((name.upper(), command, identity.evidence["compilers"]))
    return rows


def _format_identity(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return IMPLEMENTATION_NAMES.get(str(value), str(value)) or "(empty)"


def total_bytes(audit: Audit) -> int:
    return install_bytes(audit.files)


def main_file(audit: Audit) -> File:
    """Return the MPI library or, if there is none, the largest binary."""
    return max(
        audit.files,
        key=lambda file: (file.is_core_library, file.is_linked, bool(file.sections), file.bytes),
        default=File(path=".", bytes=0),
    )


def component_line(file: File) -> str | None:
    if all(name.startswith("[") for name in file.components):
        return None
    largest = list(file.components.items())[:3]
    return ", ".join(f"{name.strip('[]')} {format_size(size)}" for name, size in largest)


def attribution_caveat(file: File) -> str | None:
    """Say how reliable the component sizes of a stripped file are."""
    if not file.attribution or file.attribution.source == "symbols":
        return None
    if file.attribution.source == "exports":
        return "Stripped: only exports are named. Audit it with its archive or debug file."
    verb = "estimated" if file.attribution.source == "archive" else "read"
    return f"Stripped: components are {verb} from {file.attribution.path}"


def remedies_come_first(result: CheckedDocument) -> bool:
    """The size fixes are shown first, unless they fix none of the most severe findings."""
    severe = [f for f in result.findings if f.severity != "note" and not f.waived]
    most_severe = [finding for finding in severe if finding.severity == severe[0].severity]
    return has_remedies(result) and (not severe or any(f.see_remedies for f in most_severe))


def has_remedies(result: CheckedDocument) -> bool:
    plan = result.remedies
    return bool(plan and (plan.steps or any(f.see_remedies for f in result.findings)))


def waste_line(audit: Audit) -> str | None:
    if not (waste := audit.waste) or waste.total <= total_bytes(audit) * _MIN_WASTE_SHARE:
        return None
    parts = {
        "duplicates": waste.duplicates,
        "static archives": waste.static_archives,
        "debug information": waste.debug_info,
    }
    breakdown = ", ".join(f"{name} {format_size(size)}" for name, size in parts.items() if size)
    return f"Not needed at run time: {format_size(waste.total)} ({breakdown})"


def slimmed_lines(audit: Audit) -> list[str]:
    files = [file for file in audit.files if file.slimmed and not file.hard_link_to]
    lines = [f"{file.path} was slimmed {describe_slimming(file)}." for file in files[:2]]
    return lines + ([f"Also slimmed: {plural(len(files[2:]), 'more file')}."] if files[2:] else [])


def describe_slimming(file: File) -> str:
    assert file.slimmed
    gpus = f"for {', '.join(file.slimmed.keep)} " if file.slimmed.keep else ""
    size, digest = format_size(file.slimmed.from_bytes), file.slimmed.from_sha256[:12]
    return f"{gpus}from a file of {size} with sha256 {digest}"


def advice_comes_first(audit: Audit) -> bool:
    """Advice on GPU code goes above the findings, unless some of them fail the audit."""
    return bool(audit.gpu_advice) and (audit.verdict == "pass" or remedies_come_first(audit))


def external_links_line(audit: Audit) -> str | None:
    """Name the links that leave the install, since a pass says nothing about their targets."""
    external = [link.path for link in audit.links if link.inside is None]
    if not external:
        return None
    links = plural(len(external), "link")
    return f"Not audited: {links} leading out of the install ({abbreviated_list(external)})"


def whole_variant(variant: dict[str, Any] | None, edits: Iterable[Edit]) -> str:
    """Write one variant file with all the edits. It takes its name from its file."""
    data = {
        key: value for key, value in (variant or {}).items() if key not in ("name", "description")
    }
    for dotted, value in (item for edit in edits for item in edit.variant.items()):
        section, _, key = dotted.partition(".")
        data[section] = data.get(section, {}) | {key: value}
    lines = (
        f"{key}: {_inline_yaml([value])[1:-1]}"
        for key, value in data.items()
        if value not in ([], {})
    )
    return "\n".join(lines)


def format_set_options(edits: Iterable[Edit]) -> str:
    settings = {key: value for edit in edits for key, value in edit.variant.items()}
    assignments = (f"{key}={_inline_yaml([value])[1:-1]}" for key, value in settings.items())
    return " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)


def _inline_yaml(value: dict[str, Any] | list[Any]) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=math.inf).strip()
