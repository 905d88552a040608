import shlex
from pathlib import Path

import pytest

from auditor.rules.remedies import gpu_advice
from auditor.spec.load import load_variant
from auditor.spec.spack.asked import apply_spack_spec
from auditor.spec.spack.syntax import parse_specs
from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import FUNCTION, bundle, compile_c, cuda_code, library, rocm_code
from tests.support.gpu_libraries import cuda, gpu_library
from tests.support.yaksa import device_code

CONTAINERS = [cuda(70, 80, 90, size=size, salt=size) for size in (10_000, 100_000, 590_000)]


@pytest.fixture(autouse=True)
def _small_files_are_large(monkeypatch):
    monkeypatch.setattr(gpu_advice, "_LARGE_FILE", 100_000)


def ways(result):
    return {way.id: way for way in result.gpu_advice[0].ways}


@pytest.mark.parametrize("way", ["slim", "compress"])
def test_the_advised_command_leaves_the_advised_size(way, mpiaudit, tmp_path):
    gpu_library(tmp_path / "my prefix/lib/libsolver.so", CONTAINERS)
    screen = mpiaudit("audit", "my prefix").out.splitlines()[:12]
    assert "sm_70 700.0 kB, sm_80 700.0 kB, sm_90 700.0 kB" in "\n".join(screen)
    advised = ways(audit(Path("my prefix")))[way]
    assert mpiaudit(*shlex.split(advised.command)[1:]).code == 0
    assert Path("slim/libsolver.so").stat().st_size == pytest.approx(advised.bytes, rel=0.05)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("libsolver.so", "cmake -DCMAKE_CUDA_ARCHITECTURES='70-real;80-real'"),
        ("libnccl.so.2", "NVCC_GENCODE='-gencode=arch=compute_70,code=sm_70 -gencode="),
        ("libtorch_cuda.so", "TORCH_CUDA_ARCH_LIST='7.0;8.0'"),
    ],
)
def test_the_rebuild_is_in_the_projects_own_terms(name, option, tmp_path):
    path = gpu_library(tmp_path / name, CONTAINERS)
    advised = ways(audit(path, "gpu.archs=[sm_70,sm_80]"))
    assert option in advised["rebuild"].command
    assert "--keep sm_70,sm_80 " in advised["slim"].command
    assert advised["rebuild"].bytes == pytest.approx(path.stat().st_size - 700_000, abs=1000)


def test_debug_information_in_amd_code_comes_first(mpiaudit, tmp_path):
    code = device_code(tmp_path, [f"kernel{n}" for n in range(400)], 20, "-g3")
    container = bundle(dict.fromkeys(("gfx908", "gfx90a"), len(code)), kernel=code)
    path = gpu_library(tmp_path / "libsolver.so", [container], section=".hip_fatbin")
    assert list(advised := ways(audit(path))) == ["no-debug", "slim", "rebuild"]
    assert advised["rebuild"].command == "cmake -DGPU_TARGETS=gfx90a"
    assert "of it is debug information" in mpiaudit("audit", path).out.splitlines()[3]


def test_mpich_gets_slim_beside_its_own_plan(tmp_path):
    result = audit(gpu_library(tmp_path / "libmpi.so", CONTAINERS))
    assert (list(ways(result)), result.remedies.has("compress")) == (["slim", "compress"], True)


def test_a_library_that_is_mostly_host_code_gets_no_advice(tmp_path):
    path = gpu_library(tmp_path / "libsolver.so", CONTAINERS, more=".fill 2200000\n")
    assert audit(path).gpu_advice == []


def test_suggest_prints_the_audit_of_another_project(mpiaudit, tmp_path):
    path = gpu_library(tmp_path / "libsolver.so", CONTAINERS)
    outcome = mpiaudit("audit", path, "--suggest=advice.yaml", "--markdown=a.md", "--html=a.html")
    assert outcome.code == 0
    for text in (
        outcome.out,
        *(Path(name).read_text() for name in ("advice.yaml", "a.md", "a.html")),
    ):
        assert "mpiaudit slim" in text


def test_sycl_bundles_are_gpu_code(tmp_path):
    section = "__CLANG_OFFLOAD_BUNDLE__sycl-spir64"
    source = f'__asm__(".section \\"{section}\\", \\"a\\"; .fill 2000000; .text");'
    path = library(tmp_path / "libccl.so", source=source + FUNCTION)
    result = audit(path)
    assert [(code.arch, code.bytes) for code in result.files[0].gpu] == [("spir64", 2_000_000)]
    assert (severe_rules(result), result.gpu_support, ways(result)) == (set(), None, {})
    assert subjects(audit(path, "gpu.backend=none"), "gpu-in-cpu-variant") == ["sycl"]
    assert subjects(audit(path, "gpu.archs=[sm_80]"), "gpu-code-missing") == ["cuda"]


@pytest.mark.parametrize(
    ("archs", "missing"),
    [("sm_80,gfx90a", []), ("sm_80,gfx942", ["gfx942"]), ("gfx90a,sm_70", ["sm_70"])],
)
def test_an_audit_may_name_both_vendors_gpus(archs, missing, tmp_path):
    path = library(tmp_path / "libboth.so", sections=cuda_code(80) | rocm_code("gfx90a"))
    result = audit(path, f"gpu.archs=[{archs}]")
    assert subjects(result, "gpu-arch-missing") == missing
    assert result.verdict == ("fail" if missing else "pass")


@pytest.mark.parametrize("archs", ["sm_80,gfx90a", "gfx90a,sm_80"])
def test_a_vendor_with_no_code_fails_whatever_the_order(archs, tmp_path):
    result = audit(library(tmp_path / "libone.so", sections=cuda_code(80)), f"gpu.archs=[{archs}]")
    assert [finding.subject for finding in findings(result, "gpu-code-missing")] == ["rocm"]


@pytest.mark.parametrize("archs", ["sm_80,gfx90a", "gfx90a,sm_80"])
def test_a_spack_spec_does_not_drop_the_other_vendor(archs):
    variant = load_variant(None, [f"gpu.archs=[{archs}]"])
    (spec,) = parse_specs("yaksa +cuda cuda_arch=80")
    assert sorted(apply_spack_spec(variant, spec).asked_backends) == ["cuda", "rocm"]


def test_text_that_starts_like_a_bundle_is_not_one(tmp_path):
    library(tmp_path / "libx.so")
    (tmp_path / "notes").write_text("CCOB is the magic number of a compressed bundle.")
    assert audit(tmp_path).verdict == "pass"


def test_loose_files_do_not_decide_which_gpus_are_served(tmp_path):
    for sm in (80, 90):
        (tmp_path / f"{sm}.fatbin").write_bytes(cuda(sm, size=2_000_000))
    result = audit(tmp_path, "gpu.archs=[sm_80]")
    assert (status(result, "gpu-arch-missing"), severe_rules(result)) == ("unknown", set())
    compile_c(tmp_path / "small.o", "-c", sections=cuda_code(80))
    assert audit(tmp_path, "gpu.archs=[sm_80]").verdict == "pass"


def test_both_vendors_cannot_become_a_spack_spec(mpiaudit, write):
    outcome = mpiaudit("variants", "to-spack", write("gpu: {archs: [sm_80, gfx90a]}"))
    assert (outcome.code, "one vendor" in outcome.err) == (2, True)
