"""The variant that a plan of remedies leads to."""

import re
from typing import Any

import yaml
from pydantic import ValidationError

from auditor.core import resources
from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.install import File, Identity, main_gpu_code
from auditor.core.model.remedies import Remedies
from auditor.core.units import format_size
from auditor.rules.remedies.sizes import compiled_archs
from auditor.spec import shipped
from auditor.spec.availability import missing_inputs
from auditor.spec.conflicts import conflicts
from auditor.spec.gpus import backend_of
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Mpich, Variant

SuggestedKeys = dict[str, Any]
"""By dotted key."""

# With one of these, the variant describes another library than the one that was measured.
_ANOTHER_LIBRARY = ("spec-mismatch", "gpu-code-missing", "gpu-in-cpu-variant")


def suggest_from_audit(audit: Audit, variant: Variant | None) -> str:
    if audit.installs:
        raise UsageError("--suggest is for one install; name its prefix")
    if not (plan := audit.remedies):
        raise UsageError("--suggest needs an MPICH library, and there is none among these files")
    library = next(file for file in audit.files if file.path == plan.path)
    seen = {} if variant and variant.toolchain else _settings_of(audit.identity, library)
    is_measured = not any(finding.rule in _ANOTHER_LIBRARY for finding in audit.findings)
    return suggest_variant(plan, variant or Variant(), seen, is_measured=is_measured)


def suggest_variant(
    plan: Remedies, variant: Variant, seen: SuggestedKeys, *, is_measured: bool = True
) -> str:
    """As YAML. `seen` fills in what the variant does not say."""
    data: dict[str, Any] = {}
    _assign(
        data, {key: value for key, value in seen.items() if not _is_overruled(key, variant, seen)}
    )
    for section, values in variant.as_data().items():
        data[section] = data.get(section, {}) | values if isinstance(values, dict) else values
    for step in plan.steps:
        _assign(data, step.variant)
    # It takes its file's name, so that its runs do not mix with the original's.
    data.pop("name", None)
    data.pop("description", None)
    _refuse_conflicts(data)
    comments = ["Suggested by mpiaudit.", *_account(plan, is_measured=is_measured)]
    if not variant.toolchain:
        toolchain = _toolchain_for(data) if "version" in data.get("mpich", {}) else None
        data = {"toolchain": toolchain, **data} if toolchain else data
        comments.append(
            "Made from the library's bytes: check the toolchain, and add any other options."
            if toolchain
            else "No shipped toolchain builds this as it is. Add `toolchain`, and MPICH's source."
        )
    heading = "".join(f"# {line}\n" for line in comments if line.isprintable())
    return heading + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


def _account(plan: Remedies, *, is_measured: bool) -> list[str]:
    # A later edit of the same keys replaces an earlier one.
    standing = {tuple(step.variant) or step.title: step for step in plan.steps}.values()
    lines = [f"{step.title}." for step in standing] or ["No edit would make it smaller."]
    if not is_measured:
        return [
            *lines,
            "The audited library is not what the variant says; forecast this for its size.",
        ]
    if plan.library_steps:
        before, after = format_size(plan.library_bytes), plan.leaves(plan.library_steps[-1])
        lines.append(f"That takes the library from {before} to {after}.")
    return [*lines, *filter(None, [plan.further])]


def _settings_of(identity: Identity, library: File) -> SuggestedKeys:
    """What the bytes tell, as far as a variant can say it."""
    told = {
        "version": None if identity.derivative else identity.version,
        "device": re.sub(" +", ",", identity.device or ""),
        "datatype_engine": identity.datatype_engine,
        "yaksa_depth": identity.yaksa_depth,
        "max_vcis": identity.max_vcis,
    }
    settings: SuggestedKeys = {f"mpich.{k}": v for k, v in told.items() if v and _is_valid(k, v)}
    if rows := main_gpu_code(library):
        portable = (re.sub("^(compute|lto)_", "sm_", code.arch) for code in rows)
        archs = compiled_archs(library) or dict.fromkeys(portable)
        settings |= {
            "gpu.backend": rows[0].backend,
            "gpu.archs": list(filter(backend_of, archs)),
            "gpu.compress": not any(code.uncompressed_bytes for code in rows),
        }
    return settings


def _is_valid(key: str, value: object) -> bool:
    try:
        Mpich.model_validate({key: value})
    except ValidationError:
        return False
    return True


def _is_overruled(key: str, variant: Variant, seen: SuggestedKeys) -> bool:
    if key.startswith("gpu."):
        return variant.asked_backend not in (None, seen["gpu.backend"])
    return key == "mpich.device" and variant.mpich.netmod is not None


def _assign(data: dict[str, Any], settings: SuggestedKeys) -> None:
    for dotted, value in settings.items():
        section, key = dotted.split(".")
        data.setdefault(section, {})[key] = value


def _refuse_conflicts(data: dict[str, Any]) -> None:
    variant = Variant.model_validate(data)
    toolchain = load_toolchain(variant.toolchain) if variant.toolchain else None
    if conflict := next(conflicts(variant, toolchain), None):
        raise UsageError(
            f"--suggest can make no valid variant of this: {conflict.message}\n"
            f"    {conflict.suggestion}"
        )


def _toolchain_for(data: dict[str, Any]) -> str | None:
    for name in shipped.names(resources.TOOLCHAINS):
        variant = Variant.model_validate(data | {"toolchain": name})
        toolchain = load_toolchain(name)
        if not [*conflicts(variant, toolchain), *missing_inputs(variant, toolchain)]:
            return name
    return None
