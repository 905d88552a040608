import pytest

from tests.support.audits import audit, subjects
from tests.support.binaries import CALLER, library, mpich_record, named_library
from tests.support.runs import small_mpi

RULE = "rpath-build-dir"


def stray(tmp_path, entry, *settings, needs=None, configure="", prefix="/opt/mpich"):
    outside = [named_library(tmp_path / "elsewhere" / needs)] if needs else []
    source = mpich_record(configure) + (CALLER if needs else "")
    library(tmp_path / "mpi/lib/libmpi.so.12", f"-Wl,-rpath,{entry}", *outside, source=source)
    return subjects(audit(tmp_path / "mpi", *settings, prefix=prefix), RULE) == [entry]


@pytest.mark.parametrize("needs", [None, "libucp.so.0"])
@pytest.mark.parametrize(
    "entry",
    [
        "/home/user/mpich-build/lib",
        "/data/build.cuda/lib",
        "/scratch/user/build_ucx/lib",
        "/var/lib/jenkins/workspace/job/lib",
        "/scratch/user/mpich-4.1.1/lib",
        "/home/circleci/project/lib",
        "/opt/build/src/.libs",
        "/scratch/rpmbuild/lib",
    ],
)
def test_a_build_directory_fails_whatever_the_file_needs(tmp_path, entry, needs):
    assert stray(tmp_path, entry, needs=needs)


@pytest.mark.parametrize("entry", ["/data/circleci/lib", "/drone/src/out/lib", "/w/1/s/lib"])
def test_a_directory_of_any_name_fails_if_it_can_supply_nothing(tmp_path, entry):
    assert stray(tmp_path, entry)
    assert not stray(tmp_path, entry, needs="libsite.so.1")
    assert not stray(tmp_path, entry, f"policy.library_path={entry}")
    assert not stray(tmp_path, entry, configure=f"--with-site={entry.removesuffix('/lib')}")
    assert not stray(tmp_path, entry, prefix=None)


@pytest.mark.parametrize(
    "entry",
    [
        "/opt/site/lib",
        "/gpfs/software/zlib/1.3/lib",
        "/cluster/easybuild/x/lib",
        "/projects/hpc/gcc-12/lib64",
        "/opt/rebuild/lib",
    ],
)
def test_site_software_is_not_a_build_directory(tmp_path, entry):
    assert not stray(tmp_path, entry)


def test_a_library_of_the_install_explains_no_other_directory(tmp_path):
    libmpi = small_mpi(tmp_path)
    source = "int MPI_Init(void); int g(void) { return MPI_Init(); }"
    library(
        tmp_path / "lib/libmpifort.so.12", libmpi, "-Wl,-rpath,/ci/7/lib:$ORIGIN", source=source
    )
    assert subjects(audit(tmp_path, prefix="/opt/mpich"), RULE) == ["/ci/7/lib"]


def test_a_home_directory_is_allowed_if_the_build_uses_one(tmp_path):
    entry = "/home/user/local/lib"
    assert not stray(tmp_path, entry, needs="libsite.so.1", prefix="/home/user/mpich")
    assert not stray(tmp_path, entry, needs="libsite.so.1", configure=f"LDFLAGS=-L{entry}")


def test_a_run_path_that_one_file_needs_is_right_in_the_others(tmp_path):
    assert not stray(tmp_path, "/site/net/lib", needs="libsite.so.1")
    library(tmp_path / "mpi/lib/libmpl.so.1", "-Wl,-rpath,/site/net/lib")
    assert subjects(audit(tmp_path / "mpi", prefix="/opt/mpich"), RULE) == []
