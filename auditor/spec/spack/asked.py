"""What an installed spec asked for, as the variant that an audit holds it against."""

from contextlib import suppress

from pydantic import ValidationError

from auditor.core.model.spack import SpecNode
from auditor.spec.gpus import backend_of
from auditor.spec.spack import recipe
from auditor.spec.variant import Gpu, Mpich, Variant


def apply_spack_spec(variant: Variant | None, spec: SpecNode) -> Variant | None:
    """The spec fills in the keys under `mpich` and `gpu` that the variant does not state."""
    if spec.name not in ("mpich", "yaksa") or (variant and variant.toolchain):
        return variant
    variant, gpu = variant or Variant(name=spec.name), _gpu(spec)
    told = {
        "mpich": _mpich(spec) if spec.name == "mpich" else Mpich(),
        "gpu": gpu if variant.asked_backend in (None, gpu.backend) else Gpu(),
    }
    for name, section in told.items():
        own = getattr(variant, name)
        told[name] = section.model_copy(update={k: getattr(own, k) for k in own.model_fields_set})
    return variant.model_copy(update=told)


def _mpich(spec: SpecNode) -> Mpich:
    told = {
        "version": spec.version,
        "device": recipe.device_of(*("".join(spec.words(key)) for key in ("device", "netmod"))),
        "datatype_engine": "".join(spec.words("datatype-engine")),
    }
    stated = {}
    # A branch or an old netmod has no name in a variant, and the rest is still worth checking.
    for key, value in told.items():
        with suppress(ValidationError):
            Mpich.model_validate({key: value or ""})
            stated[key] = value
    return Mpich.model_validate(stated)


def _gpu(spec: SpecNode) -> Gpu:
    backend = recipe.backend_of(spec)
    if backend == "none":
        # With ^ucx+cuda, GPU libraries are there because they were asked for.
        is_mixed = any(recipe.backend_of(each) != "none" for each in spec.walk())
        return Gpu() if is_mixed or "cuda" not in spec.options else Gpu(backend=backend)
    return Gpu(backend=backend, archs=list(filter(backend_of, recipe.asked_archs(spec))))
