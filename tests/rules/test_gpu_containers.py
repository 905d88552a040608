"""GPU coverage, container by container."""

import pytest

from auditor.core.model.gpu import GpuTarget
from auditor.rules.analysis.gpu import best_code_for
from tests.support.audits import audit, findings, severe_rules, subjects
from tests.support.binaries import (
    PTX,
    bundle,
    compile_c,
    constants,
    fatbin,
    fatbin_entry,
    fatbin_image,
    library,
    mpich_record,
    named_library,
    offload_binary,
)

FAMILY = 0x200000


def container(kernel, *sms, codec=None, size=400):
    code = b"\x7fELF" + kernel.ljust(size, b".")
    return fatbin(*(fatbin_image(sm, code, codec) for sm in sms))


def yaksa(*sms, **options):
    return container(b"yaksuri_cudai_kernel_pack_SUM_hvector_int", *sms, **options)


HELPER = fatbin(fatbin_image(52, b"\x7fELF MPL_gpu_kernel_trigger"), fatbin_entry(52, 64, PTX))


@pytest.fixture
def audit_containers(tmp_path):
    def make(*containers, archs=None, name="libmpi.so.12", section=".nv_fatbin", flags=()):
        source = mpich_record(version="4.2.1") if name.startswith("libmpi") else ""
        path = library(
            tmp_path / name, *flags, source=source, sections={section: b"".join(containers)}
        )
        return audit(path, *([f"gpu.archs={archs}"] if archs else []))

    return make


def runs(result):
    return {gpu.arch: gpu.runs for gpu in result.gpu_support.gpus if gpu.runs != "no"}


def test_mpls_helper_kernels_are_neither_support_nor_surplus(audit_containers):
    matching = audit_containers(HELPER, yaksa(90), yaksa(90), archs="sm_90")
    assert (matching.verdict, severe_rules(matching), runs(matching)) == (
        "pass",
        set(),
        {"sm_90": "yes"},
    )
    other = audit_containers(HELPER, yaksa(90), yaksa(90), archs="sm_80,sm_90,sm_100")
    assert subjects(other, "gpu-arch-missing") == ["sm_80", "sm_100"]


def test_helper_kernels_alone_do_not_count_as_gpu_code(audit_containers):
    result = audit_containers(HELPER, archs="sm_80")
    assert (severe_rules(result), runs(result)) == ({"gpu-code-missing"}, {})


def test_helper_kernels_do_not_stand_in_for_an_external_yaksa(audit_containers, tmp_path):
    libyaksa = named_library(tmp_path / "elsewhere/libyaksa.so.0")
    result = audit_containers(HELPER, archs="sm_80", flags=["-Wl,--no-as-needed", libyaksa])
    assert (result.verdict, result.gpu_support) == ("incomplete", None)


def test_every_one_of_yaksas_containers_must_serve_the_gpu(audit_containers):
    result = audit_containers(*[yaksa(80, 90)] * 9, yaksa(90), archs="sm_80")
    (finding,) = findings(result, "gpu-arch-missing")
    (a100,) = (gpu for gpu in result.gpu_support.gpus if gpu.arch == "sm_80")
    assert (a100.runs, a100.containers, a100.of_containers) == ("no", 9, 10)
    assert "only 9 of its 10 containers" in finding.message


def test_a_container_for_one_family_is_an_optional_fast_path(audit_containers):
    special = fatbin(fatbin_entry(100, 8, flags=FAMILY)[:64] + b"\x7fELFcode")
    general = container(b"ncclDevKernel", 80, 100)
    result = audit_containers(general, special, special, archs="sm_80", name="libnccl.so.2")
    (a100,) = (gpu for gpu in result.gpu_support.gpus if gpu.arch == "sm_80")
    assert (result.verdict, a100.runs, a100.share) == ("pass", "yes", "1 of 3 containers")


@pytest.mark.parametrize(("supporting", "verdict"), [(3, "pass"), (2, "incomplete"), (1, "fail")])
def test_another_library_may_or_may_not_need_the_rest(audit_containers, supporting, verdict):
    containers = [container(b"gemm", 80, 90)] * supporting + [container(b"gemm", 90)] * (
        3 - supporting
    )
    assert audit_containers(*containers, archs="sm_80", name="libmagma.so.2").verdict == verdict


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
def test_an_image_that_cannot_be_decoded_serves_no_gpu(audit_containers, codec):
    code = b"\x7fELF yaksuri_cudai_kernel_pack_SUM_hvector_int" * 9
    good, bad = fatbin_image(80, code, codec), fatbin_image(90, code + b"more", codec)
    damaged = fatbin(good, bad[:64].ljust(len(bad), b"\xff"))
    containers = [*[yaksa(80, 90, codec=codec, size=900)] * 20, damaged]
    result = audit_containers(*containers, archs="sm_90")
    assert (result.verdict, "sm_90" in runs(result), runs(result)["sm_80"]) == (
        "fail",
        False,
        "yes",
    )
    assert audit_containers(*containers).verdict == "incomplete"


def test_the_targets_of_an_openmp_object_share_one_container(audit_containers):
    parts = [
        offload_binary(("amdgcn-amd-amdhsa", arch, 1, b"code")) for arch in ("gfx90a", "gfx942")
    ]
    result = audit_containers(
        *parts, archs="gfx90a,gfx942", name="libx.so", section=".llvm.offloading"
    )
    assert result.verdict == "pass"


def test_the_cause_gives_each_architectures_real_size(audit_containers):
    one = audit_containers(HELPER, *[yaksa(90, size=9000)] * 3).remedies.cause
    assert "yaksa's GPU kernels: sm_90, not compressed" in one
    uneven = audit_containers(*[yaksa(80, size=2000), yaksa(90, size=8000)] * 3).remedies.cause
    assert "2 architectures at 6.0 kB to 24.0 kB each" in uneven


def test_another_projects_library_is_not_given_mpichs_options(audit_containers):
    code = container(b"ncclDevKernel", 70, 90)
    for result in (
        audit_containers(code, archs="sm_80", name="libnccl.so.2", flags=["-Wl,-z,execstack"]),
        audit_containers(code, archs="gfx90a", name="libnccl.so.2"),
    ):
        advice = " ".join(finding.remedy for finding in result.findings)
        assert result.verdict == "fail"
        assert not any(word in advice for word in ("MPICH", "mpich.", "--with-", "yaksa"))


def test_amds_spirv_is_compiled_at_start(audit_containers):
    content = bundle({"amdgcnspirv": 64}).replace(b"hipv4-amdgcn-amd", b"hip-spirv64--amd")
    result = audit_containers(content, archs="gfx942", section=".hip_fatbin")
    assert [(code.arch, code.kind) for code in result.files[0].gpu] == [("amdgcnspirv", "spirv")]
    assert (result.verdict, set(runs(result).values())) == ("pass", {"compiled-at-start"})


@pytest.mark.parametrize(
    ("code", "gpu", "does_run"),
    [
        ("sm_100f", "sm_103", True),
        ("sm_100f", "sm_101", False),
        ("sm_101f", "sm_103", False),
        ("sm_87", "sm_89", False),
        ("sm_72", "sm_75", False),
        ("sm_80", "sm_87", False),
        ("sm_87", "sm_87", True),
        ("compute_72", "sm_75", True),
        ("gfx11-generic", "gfx1151", True),
        ("gfx11-generic", "gfx1170", False),
        ("gfx11-7-generic", "gfx1170", True),
        ("gfx12-5-generic", "gfx1250", True),
        ("gfx13-generic", "gfx1310", True),
    ],
)
def test_the_vendors_families(code, gpu, does_run):
    kind = {"sm": "cubin", "co": "ptx", "gf": "amdgpu"}[code[:2]]
    assert (
        bool(best_code_for(gpu, [GpuTarget(arch=code, kind=kind, images=1, bytes=1)])) == does_run
    )


def test_a_generic_target_can_be_asked_for(audit_containers):
    content = bundle({"gfx9-4-generic": 64})
    assert (
        audit_containers(content, archs="gfx9-4-generic", section=".hip_fatbin").verdict == "pass"
    )


@pytest.mark.parametrize(
    ("configure", "plugin", "verdict"),
    [
        ("--without-cuda", None, "fail"),
        ("--with-cuda=no", None, "fail"),
        ("--enable-ipv6", None, "fail"),
        (None, "mca_btl_tcp.so", "fail"),
        ("--with-cuda=/usr", "mca_btl_tcp.so", "fail"),
        (None, None, "incomplete"),
        ("--with-cuda=/usr", "mca_accelerator_cuda.so", "pass"),
        (None, "mca_accelerator_cuda.so", "pass"),
    ],
)
def test_open_mpi_must_have_been_built_for_the_gpu(tmp_path, configure, plugin, verdict):
    library(tmp_path / "lib/libmpi.so.40", source="int ompi_mpi_comm_world = 1;")
    if configure:
        source = constants(f" '--prefix=/opt/ompi' '{configure}'") + "int main(void) {}"
        compile_c(tmp_path / "bin/ompi_info", source=source)
    if plugin:
        library(tmp_path / "lib/openmpi" / plugin)
    assert audit(tmp_path, "gpu={backend: cuda, archs: [sm_80]}").verdict == verdict


def test_other_kernels_beside_the_helpers_do_not_count_as_yaksas(audit_containers):
    assert audit_containers(HELPER, container(b"other", 80), archs="sm_80").verdict == "fail"


def test_nvlinks_input_does_not_count_as_gpu_support(tmp_path):
    sections = {".nv_fatbin": container(b"gemm", 90), "__nv_relfatbin": container(b"gemm", 80) * 3}
    path = library(tmp_path / "libnccl.so.2", sections=sections)
    assert subjects(audit(path, "gpu.archs=sm_80,sm_90"), "gpu-arch-missing") == ["sm_80"]


def test_each_library_of_a_package_without_mpich_must_serve_the_gpu(tmp_path):
    for name, sm, size in (("libmagma.so.2", 80, 9000), ("libmagma_sparse.so.2", 90, 400)):
        named_library(tmp_path / name, sections={".nv_fatbin": container(b"gemm", sm, size=size)})
    found = findings(audit(tmp_path, "gpu.archs=sm_80"), "gpu-arch-missing")
    assert [finding.path for finding in found] == ["libmagma_sparse.so.2"]
