import shutil

import pytest

from auditor.core.errors import UsageError
from tests.support import spack, trees
from tests.support.audits import audit, severe_rules, subjects
from tests.support.binaries import cuda_code

YAKSA = spack.node("yaksa", "0.3", cuda=True, cuda_arch=["80"])


@pytest.fixture(params=[(2, False), (2, True), (3, False), (3, True)], ids=str)
def pushed(request, tmp_path):
    """A cache with an MPICH whose yaksa has sm_70 instead of sm_80, and a clean CPU build."""
    store = spack.Store(tmp_path / "store/__spack_path_placeholder__/__spack_path_pl")
    gpu, cpu = spack.mpich(YAKSA, cuda=True, cuda_arch=["80"]), spack.mpich(version="4.2.1")
    store.mpich(gpu, store.library(YAKSA, "libyaksa.so.0", sections=cuda_code(70)))
    store.mpich(cpu, version="4.2.1")
    specs = {"yaksa": YAKSA, "gpu": gpu, "cpu": cpu}
    tarballs = {
        k: trees.push(tmp_path / "mirror", store, v, *request.param) for k, v in specs.items()
    }
    shutil.rmtree(tmp_path / "store")
    return tarballs


def test_each_mpi_is_audited_with_its_dependencies_against_its_spec(pushed, tmp_path):
    gpu, cpu = audit(tmp_path / "mirror").installs
    assert (gpu.label[:11], gpu.verdict, cpu.verdict) == ("mpich@4.1.1", "fail", "pass")
    assert (subjects(gpu, "gpu-arch-missing"), severe_rules(cpu)) == (["sm_80"], set())
    assert "__spack_path_pl/" in cpu.location.prefix
    assert "lib/libmpi.so.12.0.0" in {file.path for file in cpu.files}


def test_one_tarball_finds_its_dependencies_only_inside_its_cache(pushed, tmp_path):
    assert subjects(audit(pushed["gpu"]), "gpu-arch-missing") == ["sm_80"]
    assert audit(shutil.copy(pushed["gpu"], tmp_path / "gpu.spack")).verdict == "incomplete"
    assert audit(shutil.copy(pushed["cpu"], tmp_path / "cpu.spack")).verdict == "pass"


@pytest.mark.parametrize("damage", ["missing", "cut short", "replaced"])
@pytest.mark.parametrize("name", ["gpu", "yaksa"])
def test_a_damaged_tarball_is_no_pass_and_stops_nothing(name, damage, pushed, tmp_path):
    content = pushed["cpu" if damage == "replaced" else name].read_bytes()
    pushed[name].unlink()
    if damage != "missing":
        pushed[name].write_bytes(content if damage == "replaced" else content[:-200])
    gpu, cpu = audit(tmp_path / "mirror").installs
    assert ("unreadable-file" in severe_rules(gpu), cpu.verdict) == (True, "pass")


def test_missing_and_damaged_records(pushed, tmp_path):
    mirror = tmp_path / "mirror"
    next(mirror.rglob("*yaksa-0.3*.json*")).unlink()
    next(mirror.rglob("*mpich-4.2.1*.json*")).write_text("{")
    result = audit(mirror)
    assert (result.verdict, [s.is_a_gap for s in result.unaudited]) == ("incomplete", [True])
    assert subjects(result, "dependency-missing")[0].startswith("yaksa@0.3")
    for record in mirror.rglob("*mpich-4*.json*"):
        record.rename(record.with_name(record.name.replace("mpich", "zlib")))
    with pytest.raises(UsageError, match="has no MPI"):
        audit(mirror)


def test_a_pc_file_may_link_a_dependency_without_naming_its_directory(tmp_path, write):
    store, hwloc = spack.Store(tmp_path / "store"), spack.node("hwloc", "2.9")
    library = store.library(hwloc, "libhwloc.so.15")
    prefix = store.mpich(spack.mpich(hwloc), library)
    text = f"Name: mpich\nVersion: 1\nLibs: -L{prefix}/lib -lhwloc\n"
    write(text, prefix / "lib/pkgconfig/mpich.pc")
    assert subjects(audit(prefix), "wrapper-library-missing") == ["-lhwloc"]
    library.with_name("libhwloc.so").symlink_to(library.name)
    assert subjects(audit(prefix), "wrapper-library-missing") == []
