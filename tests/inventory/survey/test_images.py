"""Auditing images. tests/engines has those that Docker and Podman saved."""

import pytest

import auditor
from auditor.pipeline.audit import with_peers
from tests.support import spack
from tests.support.audits import audit, findings, status, subjects
from tests.support.binaries import CALLER, cuda_code, mpich_record, named_library, run
from tests.support.targets import SYSTEM, image_archive, system_root, with_facts

OPEN_MPI = 'const char ompi_version_string[] = "Open MPI v5.0.1";'


@pytest.fixture
def base(tmp_path):
    return {".": system_root(tmp_path / "base")}


def mpi(path, *flags, prefix="/opt/mpich", source="", **options):
    return named_library(
        path, *flags, source=mpich_record(f"--prefix={prefix}") + source, **options
    )


@pytest.fixture
def layers(base, tmp_path):
    hwloc = named_library(tmp_path / "libhwloc.so.15")
    libmpi = mpi(tmp_path / "libmpi.so.12", "-Wl,--no-as-needed", hwloc, source=CALLER)
    return base, {"opt/mpich/lib/libmpi.so.12": libmpi, "opt/hwloc/lib/libhwloc.so.15": hwloc}


@pytest.mark.parametrize("style", ["oci", "docker", "directory"])
def test_the_image_is_its_own_target(style, layers, tmp_path):
    def audit_image(*more, environment=("LD_LIBRARY_PATH=/opt/hwloc/lib",)):
        kind = "docker" if style == "docker" else "oci"
        path = image_archive(
            tmp_path / "i.tar", *layers, *more, style=kind, environment=environment
        )
        if style == "directory":
            run("tar", "-xf", path, f"--one-top-level={tmp_path}/i")
            path = tmp_path / "i"
        return audit(path)

    result = audit_image()
    assert [(i.label, i.verdict) for i in result.installs] == [("/opt/mpich", "pass")]
    assert sorted(file.path for file in result.files) == list(layers[1])[::-1]
    for broken in audit_image(environment=()), audit_image({"opt/.wh.hwloc": b""}):
        assert (broken.verdict, broken.findings[0].subject) == ("fail", "libhwloc.so.15")


def test_an_image_with_no_mpi_left_is_refused(layers, mpiaudit, tmp_path):
    path = image_archive(tmp_path / "i.tar", *layers, {"opt/mpich/.wh..wh..opq": b""})
    outcome = mpiaudit("audit", path)
    assert (outcome.code, "has no MPI" in outcome.err) == (2, True)


def test_a_changed_layer_is_not_a_pass(base, tmp_path):
    layer = {"opt/mpich/lib/libmpi.so.12": mpi(tmp_path / "libmpi.so.12"), "etc/motd": b"original"}
    path = image_archive(tmp_path / "i.tar", base, layer)
    path.write_bytes(path.read_bytes().replace(b"original", b"replaced"))
    assert audit(path).verdict == "incomplete"


def test_only_mpis_files_are_audited_in_a_shared_prefix(base, tmp_path):
    stray = named_library(tmp_path / "libother.so.1", "-Wl,-rpath,/build/x")
    layer = {
        f"{SYSTEM}/libmpich.so.12": mpi(tmp_path / "libmpich.so.12", prefix="/usr"),
        f"{SYSTEM}/libother.so.1": stray,
        "usr/local/lib/libmpi.so.12": mpi(tmp_path / "libmpi.so.12", prefix="/usr/local"),
        "usr/local/lib/libother.so.1": stray,
        "usr/share/doc/mpich/README": b"",
        "var/lib/dpkg/status": b"Package: libmpich12\nSource: mpich\nVersion: 4.0-3\n\n"
        b"Package: mpich\nVersion: 4.0-3\n",
        "var/lib/dpkg/info/libmpich12.list": f"/{SYSTEM[4:]}/libmpich.so.12\n".encode(),
        "var/lib/dpkg/info/mpich.list": b"/usr/share/doc/mpich/README\n",
    }
    result = audit(image_archive(tmp_path / "i.tar", base, layer))
    assert {i.label: (i.profile, len(i.files)) for i in result.installs} == {
        "mpich 4.0-3": ("debian", 2),
        "/usr/local": ("generic", 1),
    }
    assert result.verdict == "pass"


def test_a_spack_store_in_an_image_brings_its_kernels(base, tmp_path):
    store, yaksa = spack.Store(tmp_path / "store"), spack.node("yaksa", "0.3", cuda=True)
    kernels = store.library(yaksa, "libyaksa.so.0", sections=cuda_code(70))
    store.mpich(spack.mpich(yaksa, cuda=True, cuda_arch=["80"]), kernels)
    path = image_archive(tmp_path / "i.tar", base, {str(store.root)[1:]: store.root})
    assert subjects(audit(path), "gpu-arch-missing") == ["sm_80"]


def test_a_node_gives_its_gpus_and_driver_but_not_its_libraries(base, mpiaudit, tmp_path):
    driver = named_library(tmp_path / "libcuda.so.1")
    libmpi = mpi(tmp_path / "libmpi.so.12", "-Wl,--no-as-needed", driver, sections=cuda_code(80))
    path = image_archive(tmp_path / "i.tar", base, {"opt/mpich/lib/libmpi.so.12": libmpi})
    assert audit(path).verdict != "fail"
    mpiaudit("target", tmp_path / "base", "--json=node.json")
    node = with_facts(tmp_path / "node.json", glibc="2.2", gpus=[{"name": "H100", "arch": "sm_90"}])
    errors = [f for f in auditor.audit(path, targets=node).findings if f.severity == "error"]
    assert [(f.rule, f.subject) for f in errors] == [("gpu-arch-missing", "sm_90")]


def test_whether_a_hosts_mpi_can_replace_the_images(base, tmp_path):
    send, newer = "void MPI_Send(void) {}\n", "void MPI_Session_init(void) {}\n"
    layer = {"opt/mpich/lib/libmpi.so.12": mpi(tmp_path / "libmpi.so.12", source=send + newer)}
    result = audit(image_archive(tmp_path / "i.tar", base, layer))
    image = result.installs[0].targets[0]

    def faults(name, source, glibc=image.glibc):
        result.installs[0].targets = [image.model_copy(update={"glibc": glibc})]
        peer = audit(named_library(tmp_path / "host" / name, source=source))
        checked = with_peers(result, {"host": peer})
        assert status(checked, "heterogeneous") == "not-applicable"
        return [(f.severity, f.subject) for f in findings(checked, "mpi-not-replaceable")]

    same = mpich_record(version="4.3.0", device="ch4:ofi") + send + newer
    assert faults("libmpi.so.12", same) == []
    assert faults("libmpich.so.12", same) == [("error", "libmpi.so.12 in host")]
    assert faults("libmpi.so.12", mpich_record() + send) == [("warning", "functions of host")]
    assert faults("libmpi.so.40", "int ompi_mpi_comm_world;" + OPEN_MPI) == [
        ("error", "ABI of host")
    ]
    threads = "#include <pthread.h>\nvoid *p = pthread_create;\n"
    assert faults("libmpi.so.12", same + threads, "2.31") == [("error", "glibc of host")]
