import pytest

from tests.support.audits import audit, status, subjects
from tests.support.binaries import (
    PTX,
    compile_c,
    cuda_code,
    fatbin,
    fatbin_entry,
    library,
    mpich_record,
    rocm_code,
)

CUDA = "gpu={backend: cuda, archs: [sm_80]}"


def nvidia(*entries):
    return {".nv_fatbin": fatbin(*entries)}


def needing(soname, tmp_path):
    return ["-Wl,--no-as-needed", library(tmp_path / "elsewhere" / soname, f"-Wl,-soname,{soname}")]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "install"


@pytest.mark.parametrize("sections", [None, cuda_code(80)])
def test_a_rocm_build_with_no_rocm_code_fails_once(sections, root):
    library(root / "libmpi.so.12", sections=sections)
    library(root / "libmpifort.so.12", "-Wl,-soname,libmpifort.so.12")
    result = audit(root, "gpu={backend: rocm, archs: [gfx90a]}")
    (finding,) = result.findings
    assert (finding.rule, finding.path) == ("gpu-code-missing", "libmpi.so.12")
    assert "--with-hip=PATH" in finding.remedy


def test_another_librarys_kernels_do_not_count(root):
    library(root / "libmpi.so.12")
    library(root / "libnccl.so.2", sections=cuda_code(80))
    assert status(audit(root, CUDA), "gpu-code-missing") == "failed"


def test_a_single_file_of_any_name_is_checked_against_the_variant(root):
    assert status(audit(library(root / "libf.so"), CUDA), "gpu-code-missing") == "failed"


@pytest.mark.parametrize(
    ("configure", "expected"),
    [
        ("--with-hip=/opt/rocm", "failed"),
        ("--with-cuda", "failed"),
        ("--with-cuda=no --with-cuda-sm=80", "not-applicable"),
        ("--with-cuda=/usr --without-cuda", "not-applicable"),
    ],
)
def test_without_a_variant_the_configure_line_names_the_gpu(configure, expected, root):
    library(root / "libmpi.so.12", source=mpich_record(configure))
    assert status(audit(root), "gpu-code-missing") == expected


def test_kernels_in_an_external_yaksa(root, tmp_path):
    library(root / "libmpi.so.12", *needing("libyaksa.so.0", tmp_path))
    assert status(audit(root, CUDA), "gpu-code-missing") == "unknown"
    library(root / "libyaksa.so.0", sections=cuda_code(70, 80))
    (finding,) = (
        finding for finding in audit(root, CUDA).findings if finding.rule.startswith("gpu")
    )
    assert (finding.rule, finding.path) == ("gpu-arch-surplus", "libyaksa.so.0")


def test_undetermined_gpu_support_is_unknown(root):
    path = library(root / "libmpi.so.40", source="int ompi_mpi_comm_world;")
    assert status(audit(root, CUDA), "gpu-code-missing") == "unknown"
    path.write_bytes(path.read_bytes()[:500])
    assert status(audit(root, CUDA), "gpu-code-missing") == "unknown"


@pytest.mark.parametrize(
    ("asked", "sections", "missing", "surplus"),
    [
        ("sm_70 sm_80", cuda_code(70, 80), [], []),
        ("sm_80 sm_90", cuda_code(52, 80), ["sm_90"], ["sm_52"]),
        ("sm_86", cuda_code(80), [], []),
        ("sm_86", cuda_code(80, 86), [], ["sm_80"]),
        ("sm_80", cuda_code(86), ["sm_80"], ["sm_86"]),
        ("sm_120", cuda_code(100), ["sm_120"], ["sm_100"]),
        ("sm_80", nvidia(fatbin_entry(80), fatbin_entry(80, kind=PTX)), [], []),
        ("sm_90", nvidia(fatbin_entry(80, kind=PTX)), [], []),
        ("sm_100", nvidia(fatbin_entry(90, kind=PTX, flags=0x100000)), ["sm_100"], ["compute_90a"]),
        ("sm_103", nvidia(fatbin_entry(100, flags=0x200000)), [], []),
        ("gfx90a", rocm_code("gfx90a:xnack+", "gfx90a:xnack-", "gfx908"), [], ["gfx908"]),
        ("gfx90a:xnack+", rocm_code("gfx90a"), [], []),
        ("gfx90a:xnack+", rocm_code("gfx90a:xnack-"), ["gfx90a:xnack+"], ["gfx90a:xnack-"]),
        ("gfx906 gfx90a", rocm_code("gfx9-generic"), ["gfx90a"], []),
    ],
)
def test_coverage_follows_the_vendors_rules(asked, sections, missing, surplus, root):
    result = audit(library(root / "libmpi.so.12", sections=sections), f"gpu.archs={asked}")
    assert subjects(result, "gpu-arch-missing") == missing
    assert subjects(result, "gpu-arch-surplus") == surplus
    assert result.verdict == ("fail" if missing else "pass")


def test_a_gpu_in_a_cpu_variant(root, tmp_path):
    rule = "gpu-in-cpu-variant"
    library(root / "libmpi.so.12", *needing("libcudawrap.so.1", tmp_path))
    assert status(audit(root, "gpu.backend=none"), rule) == "passed"
    library(root / "libmpi.so.12", *needing("libcuda.so.1", tmp_path), sections=cuda_code(80))
    assert subjects(audit(root, "gpu.backend=none"), rule) == ["cuda", "libcuda.so.1"]
    assert status(audit(root, "scale.nodes=4"), rule) == "not-applicable"


def test_a_launcher_is_not_blamed_for_the_library(root):
    compile_c(root / "bin/mpiexec", source="int main(void) { return 0; }")
    library(root / "lib/libmpifort.so.12")
    assert status(audit(root, CUDA), "gpu-code-missing") == "unknown"


def test_a_library_that_hides_its_configure_line_is_unknown(root):
    assert status(audit(library(root / "libmpi.so.12")), "gpu-code-missing") == "unknown"
