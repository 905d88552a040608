import shutil

import pytest

from tests.support.audits import audit, findings, subjects
from tests.support.binaries import archive, compile_c, library, named_library, program
from tests.support.runs import small_mpi

RULE = "mpi-library-missing"


@pytest.fixture
def libmpi(tmp_path):
    return small_mpi(tmp_path / "mpi")


@pytest.mark.parametrize("has_a_program", [False, True])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: None, "Points to a missing file"),
        (lambda path: path.symlink_to("/usr/lib/libmpi.so.12"), "Points outside the install"),
        (lambda path: path.write_text("version https://git-lfs.example.org\n"), "Not a shared"),
    ],
)
def test_an_install_whose_library_cannot_be_loaded_fails(libmpi, damage, words, has_a_program):
    root = libmpi.parents[1]
    if has_a_program:
        program(root / "bin/mpichversion", libmpi, "-Wl,-rpath,$ORIGIN/../lib", calls="MPI_Init")
    assert audit(root).verdict == "pass"
    libmpi.unlink()
    damage(libmpi)
    result = audit(root)
    assert (result.verdict, words in findings(result, RULE)[0].message) == ("fail", True)


def test_every_report_shows_an_install_of_nothing_but_links(libmpi, mpiaudit):
    libmpi.unlink()
    reports = ["--html=a", "--markdown=b", "--junit=c", "--sarif=d", "--json=-"]
    assert mpiaudit("audit", "mpi", *reports).code == 1


def test_a_library_that_is_gone_with_its_links(libmpi, write):
    root = libmpi.parents[1]
    compile_c(root / "bin/mpiexec", source="int main(void) {}")
    shutil.rmtree(libmpi.parent)
    assert audit(root).verdict == "pass"
    assert audit(root, "mpich.version=4.1.1").verdict == "fail"
    write("", "mpi/include/mpi.h")
    assert audit(root).verdict == "fail"
    archive(root / "lib/libmpi.a", "-fPIC")
    assert audit(root).verdict == "pass"


def test_the_link_that_programs_open_must_lead_to_the_library(libmpi):
    libmpi.rename(libmpi.with_name("libmpi.so.12.4.1"))
    libmpi.write_text("libmpi.so.12.4.1")
    assert [f.path for f in findings(audit(libmpi.parents[1]), RULE)] == ["lib/libmpi.so.12"]


def test_a_linker_script_a_vendors_name_and_a_split_package_are_fine(libmpi, write, tmp_path):
    libmpi.with_name("libmpi.so").unlink()
    write("INPUT(libmpi.so.12)\n", "mpi/lib/libmpi.so")
    library(tmp_path / "cray/lib/libmpi_gnu_123.so.12", source="void PMPI_Init(void) {}")
    for root in ("cray", "dev/usr"):
        write("", f"{root}/include/mpi.h")
        compile_c(tmp_path / root / "bin/mpiexec", source="int main(void) {}")
    (tmp_path / "dev/usr/lib").mkdir()
    (tmp_path / "dev/usr/lib/libmpi.so").symlink_to("libmpi.so.12")
    assert [findings(audit(tmp_path / root), RULE) for root in ("mpi", "cray", "dev/usr")] == [
        []
    ] * 3


def test_an_application_need_not_contain_its_mpi(libmpi, tmp_path):
    program(tmp_path / "imb/bin/IMB-MPI1", libmpi, calls="MPI_Init")
    assert audit(tmp_path / "imb").verdict == "pass"


def test_the_abi_library_does_not_stand_in_for_libmpi(libmpi):
    root = libmpi.parents[1]
    program(root / "bin/mpichversion", libmpi, "-Wl,-rpath,$ORIGIN/../lib", calls="MPI_Init")
    named_library(root / "lib/libmpi_abi.so.1", source="void PMPI_Init(void) {}")
    assert audit(root).verdict == "pass"
    for path in root.glob("lib/libmpi.so*"):
        path.unlink()
    assert subjects(audit(root), RULE) == ["libmpi.so.12"]


def test_another_library_named_libmpi_fails(libmpi):
    library(libmpi, "-Wl,-soname,libz.so.1")
    assert audit(libmpi.parents[1]).verdict == "fail"


def test_a_library_needs_a_file_with_its_soname(libmpi, write):
    write("", "mpi/include/mpi.h")
    libmpi.rename(libmpi.with_name("libmpi.so.12.4.1"))
    libmpi.with_name("libmpi.so").unlink()
    root = libmpi.parents[1]
    assert subjects(audit(root, "mpich.version=4.1.1"), RULE) == ["libmpi.so.12"]
    libmpi.symlink_to("libmpi.so.12.4.1")
    assert subjects(audit(root, "mpich.version=4.1.1"), RULE) == []


@pytest.mark.parametrize("root", ["opt/mpich", "usr"])
def test_a_header_and_a_launcher_need_more_than_an_empty_archive(root, tmp_path, write):
    write("", f"{root}/include/mpi.h")
    compile_c(tmp_path / root / "bin/mpiexec", source="int main(void) {}")
    if root != "usr":
        write("!<arch>\n", f"{root}/lib/libmpi.a")
    assert findings(audit(tmp_path / root), RULE)


@pytest.mark.parametrize(("key", "name"), [("fortran", "libmpifort.so.12"), ("static", "libmpi.a")])
def test_a_library_that_the_variant_asks_for_must_be_there(libmpi, write, key, name):
    write("", "mpi/include/mpi.h")
    root = libmpi.parents[1]
    assert subjects(audit(root, f"mpich.{key}=true"), "spec-mismatch") == [f"mpich.{key}"]
    (archive if key == "static" else named_library)(root / "lib" / name, "-fPIC")
    assert audit(root, f"mpich.{key}=true").verdict == "pass"
