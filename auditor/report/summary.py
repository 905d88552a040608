"""What the terminal and the HTML report both say about an audit."""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from auditor.core.model.audit import Audit
from auditor.core.model.findings import CheckedDocument, Finding, explain_unmet, unmet_checks
from auditor.core.model.gpu import GpuCode
from auditor.core.model.install import File, IdentityEvidence, install_bytes, main_gpu_code
from auditor.core.model.remedies import Edit
from auditor.core.names import SEVERITIES
from auditor.core.rule_ids import WAIVER_RULES
from auditor.core.units import abbreviated_list, format_size, plural

_IMPLEMENTATIONS = {"mpich": "MPICH", "openmpi": "Open MPI"}
GPU_OUTCOMES = {"yes": "Runs on", "compiled-at-start": "Compiles PTX for", "no": "Fails on"}
_PROFILE_SOURCES = {
    "option": "from --profile",
    "policy": "from the policy",
    "input": "chosen from the input",
    "default": "by default",
}
_VERDICTS = ("fail", "incomplete", "pass")
_MIN_WASTE = 0.001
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


@dataclass(frozen=True)
class Architecture:
    name: str
    kinds: str
    images: int
    bytes: int
    unpacked_bytes: int


def architectures(codes: Iterable[GpuCode]) -> list[Architecture]:
    alike = defaultdict(list)
    for code in codes:
        alike[code.arch].append(code)
    return [
        Architecture(
            name,
            kinds=", ".join(dict.fromkeys(code.kind for code in own)),
            images=sum(code.images for code in own),
            bytes=sum(code.bytes for code in own),
            unpacked_bytes=sum(code.unpacked_bytes for code in own),
        )
        for name, own in alike.items()
    ]


def holders(files: Iterable[File]) -> list[File]:
    """The files that have GPU code, those with the most first."""
    own = (file for file in files if file.gpu and not file.hard_link_to)
    return sorted(own, key=lambda file: -file.gpu_bytes)


def architectures_in(files: Iterable[File]) -> list[Architecture]:
    return architectures(code for file in holders(files) for code in file.gpu)


def working_archs(files: Iterable[File]) -> list[str]:
    """Without those of helper kernels, which say nothing of the GPUs that are served."""
    return list(dict.fromkeys(code.arch for file in holders(files) for code in main_gpu_code(file)))


def title(audit: Audit) -> str:
    if audit.provenance and audit.variant:
        return str(audit.variant["name"])
    return abbreviated_list([PurePosixPath(root).name or root for root in audit.location.roots])


def spack_label(audit: Audit) -> str:
    """As `spack find --long` would tell it from the others."""
    package = audit.packages[0]
    if not package.name or not package.hash:
        return package.label
    return f"{package.name}@{package.version} /{package.hash[:7]}"


def tally(audit: CheckedDocument) -> str:
    found = Counter(finding.severity for finding in audit.findings if not finding.waived)
    counts = [plural(found[severity], severity) for severity in SEVERITIES if found[severity]]
    if waived := sum(finding.waived for finding in audit.findings):
        counts.append(f"{waived:,} waived")
    return ", ".join(counts) or "no findings"


def tally_with_unknown(audit: CheckedDocument) -> str:
    unknown = sum(check.status == "unknown" for check in audit.checks)
    return tally(audit) + f"; {plural(unknown, 'check')} unknown" * bool(unknown)


def unchecked(result: CheckedDocument) -> list[str]:
    """What was asked for and could not be checked. A file that cannot be read is said once."""
    by_reason = defaultdict(list)
    for check in unmet_checks(result.checks):
        by_reason[check.reason].append(check)
    return list(map(explain_unmet, by_reason.values()))


def worst_installs(audit: Audit, most: int) -> list[Audit]:
    return sorted(audit.installs, key=lambda each: _VERDICTS.index(each.verdict))[:most]


def about_waivers(store: Audit) -> list[Finding]:
    """These are the store's own: none of its installs has them."""
    return [finding for finding in store.findings if finding.rule in WAIVER_RULES]


def check_tally(audit: CheckedDocument) -> str:
    statuses: Counter[str] = Counter(check.status for check in audit.checks)
    order = ("passed", "failed", "unknown", "not-applicable")
    return ", ".join(f"{statuses[s]} {s.replace('-', ' ')}" for s in order if statuses[s])


def identity_line(audit: Audit) -> str:
    identity = audit.identity
    name = identity.derivative or _IMPLEMENTATIONS.get(identity.implementation or "")
    release = " ".join(filter(None, [name, identity.version]))
    size = f"{format_size(total_bytes(audit))} in {plural(len(audit.files), 'file')}"
    depth = identity.yaksa_depth
    engine = f"yaksa depth {depth}" if depth else identity.datatype_engine
    return ", ".join(filter(None, [release, identity.device, engine, size]))


def profile_line(audit: Audit) -> str | None:
    if not audit.profile:
        return None
    source = _PROFILE_SOURCES[audit.profile_from or "default"]
    logs = f"; {plural(len(audit.build_logs), 'build log')}" if audit.build_logs else ""
    return f"Profile: {audit.profile}, {source}{logs}"


def identity_rows(audit: Audit) -> list[tuple[str, str, IdentityEvidence]]:
    identity = audit.identity
    rows = [
        (label, _in_words(getattr(identity, key)), identity.evidence[key])
        for key, label in _IDENTITY_LABELS.items()
        if key in identity.evidence
    ]
    for name, command in (identity.compilers or {}).items():
        rows.append((name.upper(), command, identity.evidence["compilers"]))
    return rows


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return _IMPLEMENTATIONS.get(str(value), str(value)) or "(empty)"


def total_bytes(audit: Audit) -> int:
    return install_bytes(audit.files)


def largest_first(audit: Audit) -> list[File]:
    return sorted(audit.files, key=lambda file: -file.bytes)


def main_file(audit: Audit) -> File:
    """The MPI library, or failing that the largest binary."""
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
    """How far a stripped file's components can be trusted."""
    if not file.attribution or file.attribution.source == "symbols":
        return None
    if file.attribution.source == "exports":
        return "Stripped: only exports are named. Audit it with its archive or debug file."
    verb = "estimated" if file.attribution.source == "archive" else "read"
    return f"Stripped: components are {verb} from {file.attribution.path}"


def remedies_lead(result: CheckedDocument) -> bool:
    """The plan is the first thing said, unless something graver is beyond it."""
    grave = [each for each in result.findings if each.severity != "note" and not each.waived]
    gravest = [each for each in grave if each.severity == grave[0].severity]
    return has_remedies(result) and (not grave or any(each.see_remedies for each in gravest))


def has_remedies(result: CheckedDocument) -> bool:
    plan = result.remedies
    return bool(plan and (plan.steps or any(each.see_remedies for each in result.findings)))


def waste_line(audit: Audit) -> str | None:
    if not (waste := audit.waste) or waste.total <= total_bytes(audit) * _MIN_WASTE:
        return None
    parts = {
        "duplicates": waste.duplicates,
        "static archives": waste.static_archives,
        "debug information": waste.debug_info,
    }
    listed = ", ".join(f"{name} {format_size(size)}" for name, size in parts.items() if size)
    return f"Not needed at run time: {format_size(waste.total)} ({listed})"


def gpus_by_outcome(audit: Audit) -> dict[str, str]:
    names: dict[str, dict[str | None, list[str]]] = {key: defaultdict(list) for key in GPU_OUTCOMES}
    for gpu in audit.gpu_support.gpus if audit.gpu_support else ():
        mode = f" (only {gpu.only_with})" if gpu.only_with else ""
        names[gpu.runs][gpu.share].append(gpu.name + mode)
    return {
        label: "; ".join(
            ", ".join(gpus) + (f" (code in {share})" if share else "")
            for share, gpus in names[key].items()
        )
        for key, label in GPU_OUTCOMES.items()
        if names[key]
    }


def unfollowed(audit: Audit) -> str | None:
    """What lies behind these was not audited, which a pass must not hide."""
    leaving = [link.path for link in audit.links if link.inside is None]
    if not leaving:
        return None
    links = plural(len(leaving), "link")
    return f"Not audited: {links} leading out of the install ({abbreviated_list(leaving)})"


def for_a_variant(edit: Edit) -> str:
    """A file nests the keys that `--set` joins with dots."""
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for dotted, value in edit.variant.items():
        section, _, key = dotted.partition(".")
        sections[section][key] = value
    return "\n".join(f"{section}: {_flow(keys)}" for section, keys in sections.items())


def as_options(edits: Iterable[Edit]) -> str:
    settings = {key: value for edit in edits for key, value in edit.variant.items()}
    assignments = (f"{key}={_flow([value])[1:-1]}" for key, value in settings.items())
    return " ".join(f"--set {shlex.quote(each)}" for each in assignments)


def _flow(value: dict[str, Any] | list[Any]) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=math.inf).strip()
