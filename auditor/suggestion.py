"""The variant that a plan of remedies leads to."""

import re
from typing import Any

import yaml
from pydantic import ValidationError

from auditor import resources
from auditor.document import Audit
from auditor.errors import UsageError
from auditor.inventory.facts import File, Identity
from auditor.rules.remedies.records import Remedies
from auditor.rules.remedies.sizes import compiled_archs
from auditor.spec import shipped
from auditor.spec.availability import unavailable
from auditor.spec.conflicts import conflicts
from auditor.spec.gpus import backend_of
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Mpich, Variant
from auditor.units import format_size

Settings = dict[str, Any]
"""By dotted key."""


def slimmed_from_audit(audit: Audit, variant: Variant | None) -> str:
    libraries = (f for f in audit.files if audit.remedies and f.path == audit.remedies.path)
    library = next(libraries, None)
    seen = _settings_of(audit.identity, library) if library else {}
    return slimmed(audit.remedies, variant, seen)


def slimmed(plan: Remedies | None, variant: Variant | None, seen: Settings) -> str:
    """As YAML. `seen` fills in what the variant does not say."""
    if plan is None:
        raise UsageError("--suggest needs an MPICH library, and there is none among these files")
    data: dict[str, Any] = {}
    is_whole = variant is not None and variant.toolchain is not None
    said = {} if is_whole else seen
    if variant and variant.asked_backend not in (None, seen.get("gpu.backend")):
        said = {key: value for key, value in said.items() if not key.startswith("gpu.")}
    _assign(data, said)
    for section, values in (variant.as_data() if variant else {}).items():
        data[section] = data.get(section, {}) | values if isinstance(values, dict) else values
    for step in plan.steps:
        _assign(data, step.variant)
    # It takes its file's name, so that its runs do not mix with the original's.
    data.pop("name", None)
    data.pop("description", None)
    comments = [f"{step.title}." for step in plan.steps] or ["No edit would make it smaller."]
    if plan.library_steps:
        before, after = format_size(plan.library_bytes), plan.leaves(plan.library_steps[-1])
        comments.append(f"That takes the library from {before} to {after}.")
    comments += filter(None, [plan.further])
    if not is_whole:
        toolchain = _toolchain_for(data)
        data = {"toolchain": toolchain, **data} if toolchain else data
        comments.append(
            "Made from the library's bytes: check the toolchain, and add any other options."
            if toolchain
            else "No shipped toolchain builds this as it is. Add `toolchain`, and any source."
        )
    heading = "".join(f"# {' '.join(line.split())}\n" for line in comments if line.isprintable())
    return heading + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


def _settings_of(identity: Identity, library: File) -> Settings:
    """What the bytes tell, as far as a variant can say it."""
    told = {
        "version": None if identity.derivative else identity.version,
        "device": re.sub(" +", ",", identity.device or ""),
        "datatype_engine": identity.datatype_engine,
        "yaksa_depth": identity.yaksa_depth,
        "max_vcis": identity.max_vcis,
    }
    settings: Settings = {f"mpich.{k}": v for k, v in told.items() if v and _is_valid(k, v)}
    if archs := list(filter(backend_of, compiled_archs(library))):
        is_compressed = not any(code.uncompressed_bytes for code in library.gpu)
        backend = backend_of(archs[0])
        settings |= {"gpu.backend": backend, "gpu.archs": archs, "gpu.compress": is_compressed}
    return settings


def _is_valid(key: str, value: object) -> bool:
    try:
        Mpich.model_validate({key: value})
    except ValidationError:
        return False
    return True


def _assign(data: dict[str, Any], settings: Settings) -> None:
    for dotted, value in settings.items():
        section, key = dotted.split(".")
        data.setdefault(section, {})[key] = value


def _toolchain_for(data: dict[str, Any]) -> str | None:
    for name in shipped.names(resources.TOOLCHAINS):
        variant = Variant.model_validate(data | {"toolchain": name})
        toolchain = load_toolchain(name)
        if not [*conflicts(variant, toolchain), *unavailable(variant, toolchain)]:
            return name
    return None
