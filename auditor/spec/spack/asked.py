"""Turn an installed Spack spec into the variant that an audit checks the install against."""

from contextlib import suppress

from pydantic import ValidationError

from auditor.core.model.spack import SpecNode
from auditor.spec.gpus import backend_of
from auditor.spec.spack import recipe
from auditor.spec.variant import Gpu, Mpich, Variant


def apply_spack_spec(variant: Variant | None, spec: SpecNode) -> Variant | None:
    """Fill in, from the spec, the `mpich` and `gpu` keys that the variant does not set."""
    if spec.name not in ("mpich", "yaksa") or (variant and variant.toolchain):
        return variant
    variant, gpu = variant or Variant(name=spec.name), _gpu_section(spec)
    sections = {
        "mpich": _mpich_section(spec) if spec.name == "mpich" else Mpich(),
        "gpu": gpu if variant.asked_backends in ([], [gpu.backend]) else Gpu(),
    }
    for name, section in sections.items():
        explicit = getattr(variant, name)
        update = {key: getattr(explicit, key) for key in explicit.model_fields_set}
        sections[name] = section.model_copy(update=update)
    return variant.model_copy(update=sections)


def _mpich_section(spec: SpecNode) -> Mpich:
    values = {
        "version": spec.version,
        "device": recipe.device_of(*("".join(spec.words(key)) for key in ("device", "netmod"))),
        "datatype_engine": "".join(spec.words("datatype-engine")),
    }
    valid = {}
    # A variant cannot express a branch or an old netmod, but the other keys are worth checking.
    for key, value in values.items():
        with suppress(ValidationError):
            Mpich.model_validate({key: value or ""})
            valid[key] = value
    return Mpich.model_validate(valid)


def _gpu_section(spec: SpecNode) -> Gpu:
    backend = recipe.backend_of(spec)
    if backend == "none":
        # With ^ucx+cuda, GPU libraries are expected even though this package has no GPU support.
        has_gpu_dependency = any(recipe.backend_of(node) != "none" for node in spec.walk())
        return Gpu() if has_gpu_dependency or "cuda" not in spec.options else Gpu(backend=backend)
    return Gpu(backend=backend, archs=list(filter(backend_of, recipe.asked_archs(spec))))
