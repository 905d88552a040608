"""Rules that compare a build with the variant or Spack spec that describes it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from auditor.core.model.install import Identity
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule
from auditor.spec.spack import recipe
from auditor.spec.variant import Variant

_OPTIONAL_LIBRARIES = {
    "fortran": ("libmpifort", r"libmpi(ch)?(fort|f90|_mpifh)"),
    "static": ("libmpi.a", r"libmpi(ch)?\.a"),
}


class _Setting(NamedTuple):
    key: str
    value: object
    rebuild_with: str
    """How to get this value in a build without mpiaudit."""


def _requested_settings(variant: Variant | None) -> Iterator[_Setting]:
    if not variant:
        return
    mpich = variant.mpich
    if variant.states("mpich", "version"):
        yield _Setting("version", mpich.version, f"MPICH {mpich.version}'s source")
    if variant.states("mpich", "device") or mpich.netmod:
        # Without a toolchain, a plain `ch4` allows any netmod.
        device = mpich.full_device if variant.toolchain or mpich.netmod else mpich.device
        yield _Setting("device", device, f"--with-device={device}")
    if variant.toolchain or mpich.yaksa_depth or mpich.datatype_engine != "auto":
        yield _Setting("datatype_engine", mpich.engine, f"--with-datatype-engine={mpich.engine}")
    if mpich.yaksa_depth and mpich.engine == "yaksa":
        sources = f"yaksa's sources generated with --pup-max-nesting={mpich.yaksa_depth}"
        yield _Setting("yaksa_depth", mpich.yaksa_depth, sources)
    if mpich.max_vcis and mpich.channel == "ch4":
        yield _Setting("max_vcis", mpich.max_vcis, f"--with-ch4-max-vcis={mpich.max_vcis}")


def _undetermined_keys(context: RuleContext) -> list[str]:
    keys = (setting.key for setting in _requested_settings(context.variant))
    return [key for key in keys if getattr(context.install.identity, key) is None]


def _explicit_key(context: RuleContext) -> str | None:
    """Return a key that the user set, and so made the check required. Defaults do not count."""
    # mpiaudit's own builds need no such proof, because their commands are recorded.
    if not context.variant or context.is_built_here:
        return None
    explicit = {"device" if k == "netmod" else k for k in context.variant.mpich.model_fields_set}
    keys = _undetermined_keys(context) or [s.key for s in _requested_settings(context.variant)]
    return next((f"mpich.{key}" for key in keys if key in explicit), None)


@rule(
    "spec-mismatch",
    "error",
    remedy="Rebuild to match the variant, or correct the variant.",
    asked_by=_explicit_key,
)
def spec_mismatch(context: RuleContext) -> Iterator[Violation]:
    """The library is not what the variant describes.

    Configure ignores unknown options, and it is easy to ship the wrong directory. The version,
    device, datatype engine, yaksa depth and maximum VCIs are compared with the binaries. For a
    variant with no toolchain, only the keys that it sets are compared. If it sets `fortran` or
    `static`, an install with `mpi.h` must have that library.
    """
    settings = list(_requested_settings(context.variant))
    if library_keys := _requested_library_keys(context):
        yield from _check_optional_libraries(context, library_keys)
    elif not settings:
        raise NotApplicableError("no variant says which MPICH this should be")
    identity = context.install.identity
    other = "Open MPI" if identity.implementation == "openmpi" else identity.derivative
    if other and settings:
        message = f"This is {other}, but the variant describes MPICH."
        yield Violation(identity.evidence["implementation"].path, "mpich", message, value=other)
        return
    yield from (_mismatch(setting, identity) for setting in settings if _differs(setting, identity))
    # The dataloop engine has no depth, and ch3 has no VCIs.
    irrelevant = {"yaksa_depth": identity.datatype_engine == "dataloop"}
    irrelevant["max_vcis"] = (identity.device or "").startswith("ch3")
    if keys := [f"mpich.{key}" for key in _undetermined_keys(context) if not irrelevant.get(key)]:
        raise UnknownError(f"these files do not show {', '.join(keys)}")


def _requested_library_keys(context: RuleContext) -> list[str]:
    if not context.variant or context.is_built_here:
        return []
    mpich = context.variant.mpich
    return [k for k in _OPTIONAL_LIBRARIES if k in mpich.model_fields_set and getattr(mpich, k)]


def _check_optional_libraries(context: RuleContext, keys: list[str]) -> Iterator[Violation]:
    for key in keys:
        library, pattern = _OPTIONAL_LIBRARIES[key]
        # Without mpi.h, the audited files may be only a part of the install.
        if "mpi.h" in context.basenames and not any(
            re.match(pattern, n) for n in context.basenames
        ):
            message = f"mpich.{key} is true in the variant, but the install has no {library}."
            remedy = f"Rebuild with --enable-{key}, or correct mpich.{key}."
            yield Violation(".", f"mpich.{key}", message, remedy, value="false instead of true")


def _differs(setting: _Setting, identity: Identity) -> bool:
    actual = getattr(identity, setting.key)
    if actual is None:
        return False
    if setting.key == "version":
        return _normalize_version(str(setting.value)) != _normalize_version(actual)
    if setting.key == "device":
        return _device_differs(str(setting.value), actual)
    return bool(actual != setting.value)


def _normalize_version(version: str) -> str:
    """Drop a site's suffix and trailing zeros, so that 4.2 equals 4.2.0."""
    return re.sub(r"(\.0)+$", "", re.split("[-+ ]", version)[0])


def _device_differs(requested_device: str, actual_device: str) -> bool:
    requested, actual = (set(re.split("[ ,:]+", d)) for d in (requested_device, actual_device))
    # The library does not record nemesis's netmod, and a variant may omit any netmod.
    if "ch3" in actual:
        is_same_channel = requested == {"ch3"} or ("sock" in requested) == ("sock" in actual)
        return "ch3" not in requested or not is_same_channel
    return requested not in (actual, actual & {"ch4"})


def _mismatch(setting: _Setting, identity: Identity) -> Violation:
    evidence, actual = identity.evidence[setting.key], getattr(identity, setting.key)
    key, value = f"mpich.{setting.key}", f"{actual} instead of {setting.value}"
    message = f"{key} is {setting.value} in the variant, but {actual} here ({evidence.source})."
    remedy = f"Rebuild with {setting.rebuild_with}, or correct {key}."
    return Violation(evidence.path, key, message, remedy, value=value)


@rule("spack-arch-ignored", "warning", remedy="Give ^yaksa the same architectures.")
def spack_arch_ignored(context: RuleContext) -> Iterator[Violation]:
    """A Spack spec names GPU architectures that do not affect the kernels.

    Spack's mpich recipe accepts `cuda_arch` and `amdgpu_target`, but does not use them. MPICH 4's
    kernels are in the yaksa package. Without its own list, yaksa builds for up to ten GPUs, or for
    those of the build host. MPICH 5 embeds yaksa, so no spec can set its architectures.
    """
    spec = context.install.spack_spec
    if not spec or spec.node.name != "mpich" or not spec.node.version:
        raise NotApplicableError("this is not Spack's MPICH")
    if not recipe.archs_of(spec.node, recipe.backend_of(spec.node)):
        raise NotApplicableError("the spec names no GPU architecture")
    if lost := recipe.lost_archs(spec.node, spec.node.version):
        yield Violation(spec.path, lost.option, lost.message, lost.remedy)
