import pytest

from auditor.spec.load import load_variant
from tests.support.binaries import PTX, fatbin, fatbin_entry, library
from tests.support.yaksa import libmpi


@pytest.fixture
def install(tmp_path):
    for name in ("libmpi.so.12", "libmpi.a"):
        libmpi(tmp_path / "install" / name, sms=(70, 75, 80, 86), version="4.0.2")
    return tmp_path / "install"


def slim_keys(variant):
    return variant.gpu.archs, variant.gpu.compress, variant.mpich.yaksa_depth, variant.mpich.static


def test_the_variant_keeps_all_that_the_remedies_leave_alone(install, mpiaudit, write):
    original = write(
        "extends: cuda11.2-bloated\nprefix: /sw/a\nmpich: {cflags: -O3, patches: my.patch}\n"
        "gpu: {archs: [sm_80, sm_86]}\npolicy: {max_component_size: {yaksa: 9 MB}}\n"
    )
    outcome = mpiaudit("audit", install, "--variant", original, "--suggest", "elsewhere/slim.yaml")
    slim, before = load_variant("elsewhere/slim.yaml"), load_variant(original)
    assert "Suggested variant: elsewhere/slim.yaml" in outcome.out
    assert slim_keys(slim) == (["sm_80"], True, 2, False)
    assert (slim.name, slim.prefix, slim.policy) == ("slim", "/sw/a", before.policy)
    assert (slim.mpich.cflags, slim.mpich.patches) == (["-O3"], before.mpich.patches)


def test_with_no_variant_a_buildable_one_is_inferred(install, mpiaudit):
    mpiaudit("audit", install, "--suggest", "slim.yaml")
    slim = load_variant("slim.yaml", for_build=True)
    assert slim_keys(slim) == (["sm_70", "sm_80"], True, 2, False)
    assert (slim.toolchain, slim.mpich.version) == ("cuda11.2", "4.0.2")
    assert "--with-cuda-sm=70,80" in mpiaudit("build", "--variant", "slim.yaml", "--dry-run").out


def test_what_no_toolchain_builds_is_still_a_valid_variant(tmp_path, mpiaudit):
    path = libmpi(tmp_path / "lib/libmpi.so", sms=(120, 121), version="4.3.0-site")
    outcome = mpiaudit("audit", path, "--suggest", "-")
    (tmp_path / "slim.yaml").write_text(outcome.out)
    assert load_variant("slim.yaml").gpu.archs == ["sm_120"]
    assert "No shipped toolchain" in outcome.out
    assert "PASS" in outcome.err


def test_suggest_neither_replaces_the_variant_nor_invents_one(install, mpiaudit, write, tmp_path):
    original = write("# original\ngpu: {archs: sm_80}\n")
    outcome = mpiaudit("audit", install, "--variant", original, "--suggest", original.name)
    assert (outcome.code, original.read_text()[:10]) == (2, "# original")
    outcome = mpiaudit("audit", library(tmp_path / "libnccl.so"), "--suggest", "slim.yaml")
    assert (outcome.code, "needs an MPICH library" in outcome.err) == (2, True)
    assert not (tmp_path / "slim.yaml").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "--variant cpu-ucx",
        "--variant rocm5.2",
        "--variant cuda11.2 --set policy.max_file_size=1kB",
        "--set mpich.netmod=ofi",
    ],
)
def test_a_variant_of_another_library_stays_valid_and_promises_no_size(
    tmp_path, mpiaudit, arguments
):
    path = libmpi(tmp_path / "lib/libmpi.so", sms=(70, 80, 86), version="4.1.1")
    mpiaudit("audit", path, *arguments.split(), "--suggest", "slim.yaml")
    assert load_variant("slim.yaml").mpich.yaksa_depth == 2
    assert "takes the library" not in (tmp_path / "slim.yaml").read_text()


def test_a_library_with_only_ptx_stays_a_cuda_build(tmp_path, mpiaudit):
    blob = (".nv_fatbin", fatbin(fatbin_entry(80, 9000, kind=PTX)))
    mpiaudit("audit", libmpi(tmp_path / "lib/libmpi.so", blob=blob), "--suggest", "slim.yaml")
    gpu = load_variant("slim.yaml").gpu
    assert (gpu.backend, gpu.archs) == ("cuda", ["sm_80"])


def test_a_variant_that_is_extended_is_not_replaced(install, mpiaudit, write):
    base = write("gpu: {archs: sm_80}\n", "base.yaml")
    outcome = mpiaudit(
        "audit", install, "--variant", write("extends: base.yaml"), "--suggest", base
    )
    assert (outcome.code, base.read_text()) == (2, "gpu: {archs: sm_80}\n")
