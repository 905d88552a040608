"""Write the variant that results from applying a plan of remedies."""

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
from auditor.spec.toolchain_limits import exceeded_limits
from auditor.spec.variant import Mpich, Variant

SuggestedKeys = dict[str, Any]
"""Variant settings by dotted key, such as `gpu.archs`."""

# A finding of these rules means that the variant does not describe the audited library.
_MISMATCH_RULES = ("spec-mismatch", "gpu-code-missing", "gpu-in-cpu-variant")


def suggest_from_audit(audit: Audit, variant: Variant | None) -> str:
    if audit.installs:
        raise UsageError("--suggest is for one install; name its prefix")
    if not (plan := audit.remedies):
        raise UsageError("--suggest needs an MPICH library, and there is none among these files")
    library = next(file for file in audit.files if file.path == plan.path)
    detected = {} if variant and variant.toolchain else _detect_settings(audit.identity, library)
    show_sizes = not any(finding.rule in _MISMATCH_RULES for finding in audit.findings)
    return suggest_variant(plan, variant or Variant(), detected, show_sizes=show_sizes)


def suggest_variant(
    plan: Remedies, variant: Variant, detected: SuggestedKeys, *, show_sizes: bool = True
) -> str:
    """Return the new variant as YAML. `detected` fills in settings that the variant omits."""
    data: dict[str, Any] = {}
    _assign(data, {k: v for k, v in detected.items() if not _is_overridden(k, variant, detected)})
    for section, values in variant.as_data().items():
        data[section] = data.get(section, {}) | values if isinstance(values, dict) else values
    for step in plan.steps:
        _assign(data, step.variant)
    # The new variant is named after its file, so that its runs do not mix with the original's.
    data.pop("name", None)
    data.pop("description", None)
    _check_conflicts(data)
    comments = ["Suggested by mpiaudit.", *_describe_plan(plan, show_sizes=show_sizes)]
    if not variant.toolchain:
        toolchain = _find_toolchain(data) if "version" in data.get("mpich", {}) else None
        data = {"toolchain": toolchain, **data} if toolchain else data
        comments.append(
            "Inferred from the library: check the toolchain, and add any other options."
            if toolchain
            else "No shipped toolchain can build this. Add `toolchain` and MPICH's source."
        )
    heading = "".join(f"# {line}\n" for line in comments if line.isprintable())
    return heading + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


def _describe_plan(plan: Remedies, *, show_sizes: bool) -> list[str]:
    # A later edit of the same keys replaces an earlier one.
    steps = {tuple(step.variant) or step.title: step for step in plan.steps}.values()
    lines = [f"{step.title}." for step in steps] or ["No edit would make the library smaller."]
    if not show_sizes:
        return [*lines, "The audited library does not match the variant; run `forecast` for sizes."]
    if plan.library_steps:
        before, after = format_size(plan.library_bytes), plan.leaves(plan.library_steps[-1])
        lines.append(f"That takes the library from {before} to {after}.")
    return [*lines, *filter(None, [plan.further])]


def _detect_settings(identity: Identity, library: File) -> SuggestedKeys:
    """Infer the variant settings that the library was built with."""
    mpich = {
        "version": None if identity.derivative else identity.version,
        "device": re.sub(" +", ",", identity.device or ""),
        "datatype_engine": identity.datatype_engine,
        "yaksa_depth": identity.yaksa_depth,
        "max_vcis": identity.max_vcis,
    }
    settings: SuggestedKeys = {f"mpich.{k}": v for k, v in mpich.items() if v and _is_valid(k, v)}
    if gpu_code := main_gpu_code(library):
        portable = (re.sub("^(compute|lto)_", "sm_", code.arch) for code in gpu_code)
        archs = compiled_archs(library) or dict.fromkeys(portable)
        settings |= {
            "gpu.backend": gpu_code[0].backend,
            "gpu.archs": list(filter(backend_of, archs)),
            "gpu.compress": not any(code.uncompressed_bytes for code in gpu_code),
        }
    return settings


def _is_valid(key: str, value: object) -> bool:
    try:
        Mpich.model_validate({key: value})
    except ValidationError:
        return False
    return True


def _is_overridden(key: str, variant: Variant, detected: SuggestedKeys) -> bool:
    if key.startswith("gpu."):
        return variant.asked_backend not in (None, detected["gpu.backend"])
    return key == "mpich.device" and variant.mpich.netmod is not None


def _assign(data: dict[str, Any], settings: SuggestedKeys) -> None:
    for dotted, value in settings.items():
        section, key = dotted.split(".")
        data.setdefault(section, {})[key] = value


def _check_conflicts(data: dict[str, Any]) -> None:
    variant = Variant.model_validate(data)
    toolchain = load_toolchain(variant.toolchain) if variant.toolchain else None
    if conflict := next(conflicts(variant, toolchain), None):
        raise UsageError(
            f"--suggest cannot make a valid variant: {conflict.message}\n    {conflict.suggestion}"
        )


def _find_toolchain(data: dict[str, Any]) -> str | None:
    for name in shipped.names(resources.TOOLCHAINS):
        variant = Variant.model_validate(data | {"toolchain": name})
        toolchain = load_toolchain(name)
        checks = (conflicts, exceeded_limits, missing_inputs)
        if not any(next(check(variant, toolchain), None) for check in checks):
            return name
    return None
