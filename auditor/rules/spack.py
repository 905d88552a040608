"""Rules about what a Spack spec says, and Spack does not do."""

from collections.abc import Iterator

from auditor.rules.registry import Case, Fault, NotApplicableError, rule
from auditor.spec.spack import recipe


@rule("spack-arch-ignored", "warning", remedy="Give ^yaksa the same architectures.")
def spack_arch_ignored(case: Case) -> Iterator[Fault]:
    """A Spack spec names GPU architectures that do not reach the kernels.

    Spack's mpich recipe takes `cuda_arch` and `amdgpu_target`, and passes them to nothing. The
    kernels of MPICH 4 are in the yaksa package, which without a list of its own builds for up to
    ten GPUs, or for those of the build host. MPICH 5 has yaksa inside, and no spec reaches it.
    """
    spec = case.install.spack_spec
    if not spec or spec.name != "mpich" or not spec.version:
        raise NotApplicableError("this is not Spack's MPICH")
    if not recipe.archs_of(spec, recipe.backend_of(spec)):
        raise NotApplicableError("the spec names no GPU architecture")
    if lost := recipe.lost_archs(spec, spec.version):
        records = (file.path for file in case.install.files if ".spack/spec." in file.path)
        yield Fault(next(records), lost.option, lost.message, lost.remedy)
