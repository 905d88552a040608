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
    record = case.install.spack_spec
    if not record or record.node.name != "mpich" or not record.node.version:
        raise NotApplicableError("this is not Spack's MPICH")
    if not recipe.archs_of(record.node, recipe.backend_of(record.node)):
        raise NotApplicableError("the spec names no GPU architecture")
    if lost := recipe.lost_archs(record.node, record.node.version):
        yield Fault(record.path, lost.option, lost.message, lost.remedy)
