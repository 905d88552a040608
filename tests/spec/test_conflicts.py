import pytest

from auditor.spec.load import load_variant
from auditor.spec.problems import SpecError

REFUSED = [
    ("cuda11.2", ["gpu.archs=[sm_80, gfx90a]"], "gfx90a is for ROCm"),
    ("cuda11.2", ["gpu={backend: rocm, archs: [gfx90a]}"], "cuda11.2 has no ROCm"),
    ("cuda11.2", ["mpich.configure_args=--with-hip=/usr"], "Set gpu.backend instead"),
    ("cuda11.2", ["mpich.datatype_engine=dataloop"], "dataloop cannot pack GPU"),
    ("rocm5.2", ["mpich.device=ch3:sock"], "ch3 has no GPU support"),
    ("cpu-ucx", ["mpich.yaksa_depth=1"], "depth 1 does not compile"),
    ("cuda11.2", ["gpu.archs=[sm_90]"], "needs CUDA 11.8"),
    ("cuda11.8", ["gpu.archs=[sm_90a]"], "needs CUDA 12.0"),
    ("cuda11.2", ["gpu.archs=[80]"], "Did you mean sm_80?"),
    ("cuda11.2", ["gpu.archs=[]"], "no architectures are listed"),
    ("rocm5.2", ["gpu.archs=[gfx942]"], "cannot compile for gfx942"),
    ("rocm5.2", ["gpu.compress=true"], "cannot compress"),
    ("cpu-ucx", ["gpu.archs=[sm_80]"], "needs a GPU backend"),
    ("cuda11.2", ["ucx.provider=toolchain"], "no UCX with CUDA support"),
    ("cuda11.2", ["prefix=/usr"], "cannot share /usr"),
    ("cpu-ucx", ["prefix=/build/mpich"], "needs /build"),
    ("cpu-ucx", ["mpich.version=3.4.3"], "covers MPICH 4.0 to 5.0"),
    ("cpu-ucx", ["mpich.version=4.1.9"], "catalogue has no mpich 4.1.9"),
    ("cpu-ucx", ["mpich.version=4.0"], "Did you mean 4.0.2?"),
    ("cpu-ucx", ["mpich.configure_args=[--enable-fast=O3,ndebug]"], "'ndebug' is not an option"),
    ("cpu-ucx", ["ucx.version=1.99"], "catalogue has no ucx 1.99"),
    ("cpu-ucx", ["mpich.netmod=tcp"], "ch4 has no tcp"),
    ("cpu-ucx", ["mpich.device=ch3", "mpich.max_vcis=4"], "more than one VCI"),
    ("cpu-ucx", ["mpich.device=ch3", "mpich.pmi=pmix"], "does not support PMIx"),
    ("cpu-ucx", ["mpich.device=ch3:nemesis:ofi", "mpich.version=4.1.1"], "lost its ofi"),
    ("rocm5.4.3", ["mpich.pmi=pmix"], "has no PMIx"),
    ("rocm5.4.3", ["gpu.archs=[gfx950]"], "needs ROCm 6.4 or later. Set toolchain: rocm6."),
    ("rocm5.4.3", ["gpu.archs=[gfx942]"], "Set toolchain: rocm5.7 or rocm6."),
    ("rocm5.2", ["gpu.archs=[gfx999]"], "cannot compile for gfx999"),
    ("cuda11.8", ["gpu.archs=[sm_100]"], "Set toolchain: cuda12.9 or cuda13."),
    ("cuda13", ["gpu.archs=[sm_70]"], "cannot compile for sm_70"),
    ("cpu-ucx", ["policy.glibc=2.17"], "Set toolchain: cpu-glibc2.17."),
    ("cuda11.2", ["policy.glibc=2.17"], "Set toolchain: cuda11.2-glibc2.17."),
    ("rocm5.7", ["policy.glibc=2.28"], "with a sysroot of 2.28"),
    ("rocm6", ["mpich.version=4.2.2"], "Use MPICH 4.2.3 or later"),
    ("cuda13", ["mpich.version=4.3.1"], "Use MPICH 4.3.2 or later"),
    ("cuda12.9", ["gpu.flags=-I/sw/nvcomp/include"], "would rewrite the 'nvc'"),
    ("cuda12.9", ["prefix=/opt/toolchain/mpich"], "has /opt/toolchain read-only"),
    ("cuda11.2", ["mpich.cflags=-march=znver3"], "gcc 9.3 cannot compile for znver3"),
]


@pytest.mark.parametrize(("name", "overrides", "fragment"), REFUSED)
def test_a_conflict_is_reported_at_the_last_override(name, overrides, fragment):
    with pytest.raises(SpecError) as raised:
        load_variant(name, overrides, for_build=True)
    (problem,) = raised.value.problems
    assert fragment in str(problem)
    assert problem.place.source == f"--set {overrides[-1]}"


def test_depth_1_is_allowed_from_4_1():
    variant = load_variant("cpu-ucx", ["mpich.yaksa_depth=1", "mpich.version=4.1.1"])
    assert variant.mpich.yaksa_depth == 1


def test_a_gcc_too_new_for_the_cuda_is_refused(write):
    toolchain = write("extends: cuda11.2\ncompilers: {gcc: 10.2, cc: gcc}\n", "newer.yaml")
    with pytest.raises(SpecError, match=r"gcc 10\.2 is too new for CUDA 11\.2"):
        load_variant("cuda11.2", [f"toolchain={toolchain}"], for_build=True)


def test_an_audit_needs_no_source():
    assert load_variant("cpu-ucx", ["mpich.version=5.0.9"]).mpich.version == "5.0.9"


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("rocm6", "mpich.version=4.2.3"),
        ("rocm6", "gpu.archs=[gfx950, 'gfx942:xnack+', gfx1250]"),
        ("cuda13", "mpich.version=4.3.2"),
        ("cuda11.2", "mpich.cflags=-march=znver2"),
        ("cuda11.2", "policy={glibc: 2.31, cpu: zen4}"),
        ("cuda11.2-glibc2.17", "ucx.version=1.14.1"),
    ],
)
def test_what_the_toolchain_can_just_do_is_accepted(name, setting):
    assert load_variant(name, [setting], for_build=True).name == name


def test_an_install_can_be_audited_against_what_its_toolchain_cannot_build():
    assert load_variant("cpu-ucx", ["policy.glibc=2.17"]).policy.glibc == "2.17"
