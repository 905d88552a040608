"""Rules that hold what the library says of itself against the variant."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from auditor.core.model.install import Identity
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule
from auditor.spec.spack import recipe
from auditor.spec.variant import Variant

_PARTS = {
    "fortran": ("libmpifort", r"libmpi(ch)?(fort|f90|_mpifh)"),
    "static": ("libmpi.a", r"libmpi(ch)?\.a"),
}


@dataclass(frozen=True)
class _Wish:
    key: str
    value: object
    how: str
    """How to get it without mpiaudit."""


def _untold(context: RuleContext) -> list[str]:
    wishes = _wishes(context.variant) if context.variant else ()
    return [wish.key for wish in wishes if getattr(context.install.identity, wish.key) is None]


def _stated_key(context: RuleContext) -> str | None:
    """A toolchain's defaults are not demands, and the commands of our own build are on record."""
    if not context.variant or context.is_built_here:
        return None
    stated = {"device" if k == "netmod" else k for k in context.variant.mpich.model_fields_set}
    untold = _untold(context)
    keys = [wish.key for wish in _wishes(context.variant) if wish.key in stated]
    keys = [key for key in keys if key in untold or not untold]
    return f"mpich.{keys[0]}" if keys else None


@rule(
    "spec-mismatch",
    "error",
    remedy="Rebuild as the variant says, or correct the variant.",
    asked_by=_stated_key,
)
def spec_mismatch(context: RuleContext) -> Iterator[Violation]:
    """The library is not what the variant describes.

    Configure ignores options that it does not know, and the wrong directory is easily shipped. The
    version, device, datatype engine, yaksa depth and max VCIs are compared with the bytes. A
    variant with no toolchain asks only for the keys that it states. If it states `fortran` or
    `static`, an install with `mpi.h` must have that library.
    """
    wishes = list(_wishes(context.variant)) if context.variant else []
    if parts := _asked_parts(context):
        yield from _missing_parts(context, parts)
    elif not wishes:
        raise NotApplicableError("no variant says which MPICH this should be")
    identity = context.install.identity
    other = "Open MPI" if identity.implementation == "openmpi" else identity.derivative
    if other and wishes:
        message = f"Is {other}, but the variant describes MPICH."
        yield Violation(identity.evidence["implementation"].path, "mpich", message, value=other)
        return
    yield from (_fault(wish, identity) for wish in wishes if _differs(wish, identity))
    # Another engine or device has no depth or VCIs to tell.
    moot = {"yaksa_depth": identity.datatype_engine == "dataloop"}
    moot["max_vcis"] = (identity.device or "").startswith("ch3")
    if untold := [f"mpich.{key}" for key in _untold(context) if not moot.get(key)]:
        raise UnknownError(f"these files do not tell {', '.join(untold)}")


def _asked_parts(context: RuleContext) -> list[str]:
    if not context.variant or context.is_built_here:
        return []
    mpich = context.variant.mpich
    return [key for key in _PARTS if key in mpich.model_fields_set and getattr(mpich, key)]


def _missing_parts(context: RuleContext, keys: list[str]) -> Iterator[Violation]:
    """Only an install with its header is whole enough to tell."""
    names = {each.path.rpartition("/")[2] for each in context.install.files}
    names |= {each.path.rpartition("/")[2] for each in context.install.links}
    for key in keys if "mpi.h" in names else ():
        library, pattern = _PARTS[key]
        if not any(re.match(pattern, name) for name in names):
            message = f"mpich.{key} is true in the variant, but the install has no {library}."
            remedy = f"Rebuild with --enable-{key}, or correct mpich.{key}."
            yield Violation(".", f"mpich.{key}", message, remedy, value="false instead of true")


def _wishes(variant: Variant) -> Iterator[_Wish]:
    mpich = variant.mpich
    if variant.states("mpich", "version"):
        yield _Wish("version", mpich.version, f"MPICH {mpich.version}'s source")
    if variant.states("mpich", "device") or mpich.netmod:
        # Without a toolchain, `ch4` alone asks for no netmod.
        device = mpich.full_device if variant.toolchain or mpich.netmod else mpich.device
        yield _Wish("device", device, f"--with-device={device}")
    if variant.toolchain or mpich.yaksa_depth or mpich.datatype_engine != "auto":
        yield _Wish("datatype_engine", mpich.engine, f"--with-datatype-engine={mpich.engine}")
    if mpich.yaksa_depth and mpich.engine == "yaksa":
        how = f"yaksa's sources generated with --pup-max-nesting={mpich.yaksa_depth}"
        yield _Wish("yaksa_depth", mpich.yaksa_depth, how)
    if mpich.max_vcis and mpich.channel == "ch4":
        yield _Wish("max_vcis", mpich.max_vcis, f"--with-ch4-max-vcis={mpich.max_vcis}")


def _differs(wish: _Wish, identity: Identity) -> bool:
    found = getattr(identity, wish.key)
    if found is None:
        return False
    if wish.key == "version":
        return _numbers(str(wish.value)) != _numbers(found)
    if wish.key == "device":
        asked, held = (set(re.split("[ ,:]+", text)) for text in (str(wish.value), found))
        # The record leaves out nemesis's netmod, and a variant may leave out any.
        if "ch3" in held:
            return "ch3" not in asked or (
                asked != {"ch3"} and ("sock" in asked) != ("sock" in held)
            )
        return asked not in (held, held & {"ch4"})
    return bool(found != wish.value)


def _numbers(version: str) -> str:
    """Without a site's suffix, and with 4.2 the same as 4.2.0."""
    return re.sub(r"(\.0)+$", "", re.split("[-+ ]", version)[0])


def _fault(wish: _Wish, identity: Identity) -> Violation:
    evidence, found = identity.evidence[wish.key], getattr(identity, wish.key)
    message = f"mpich.{wish.key} is {wish.value} in the variant, but {found} by {evidence.source}."
    remedy = f"Rebuild with {wish.how}, or correct mpich.{wish.key}."
    value = f"{found} instead of {wish.value}"
    return Violation(evidence.path, f"mpich.{wish.key}", message, remedy, value=value)


@rule("spack-arch-ignored", "warning", remedy="Give ^yaksa the same architectures.")
def spack_arch_ignored(context: RuleContext) -> Iterator[Violation]:
    """A Spack spec names GPU architectures that do not reach the kernels.

    Spack's mpich recipe takes `cuda_arch` and `amdgpu_target`, and passes them to nothing. The
    kernels of MPICH 4 are in the yaksa package, which without a list of its own builds for up to
    ten GPUs, or for those of the build host. MPICH 5 has yaksa inside, and no spec reaches it.
    """
    record = context.install.spack_spec
    if not record or record.node.name != "mpich" or not record.node.version:
        raise NotApplicableError("this is not Spack's MPICH")
    if not recipe.archs_of(record.node, recipe.backend_of(record.node)):
        raise NotApplicableError("the spec names no GPU architecture")
    if lost := recipe.lost_archs(record.node, record.node.version):
        yield Violation(record.path, lost.option, lost.message, lost.remedy)
