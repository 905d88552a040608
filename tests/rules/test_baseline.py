import pytest

from auditor.pipeline.audit import with_baseline
from tests.support.audits import audit, findings, status, subjects
from tests.support.binaries import archive, library


def libmpi(path, *names, soname="libmpi.so.12", padding=1):
    source = "".join(f"void {name}(void) {{}}\n" for name in ("MPI_Init", *names))
    source += f"const char padding[{padding}] = {{1}};"
    return library(path, f"-Wl,-soname,{soname}", source=source)


@pytest.fixture
def compare(tmp_path):
    return lambda *settings: with_baseline(
        audit(tmp_path / "new", *settings), audit(tmp_path / "old"), ""
    )


@pytest.mark.parametrize(
    ("old", "new", "settings", "fires"),
    [
        (5_000_000, 7_000_000, [], True),
        (7_000_000, 5_000_000, [], False),
        (1_000, 900_000, [], False),
        (1_000, 900_000, ["policy.limits={size-regression: 100 kB}"], True),
        (20_000_000, 21_500_000, [], False),
        (20_000_000, 21_500_000, ["policy.max_growth=5%"], True),
    ],
)
def test_growth_must_be_large_in_share_and_in_bytes(tmp_path, compare, old, new, settings, fires):
    libmpi(tmp_path / "old/lib/libmpi.so.12.1.0", padding=old)
    libmpi(tmp_path / "new/lib/libmpi.so.12.2.0", padding=new)
    result = compare(*settings)
    assert [f.path for f in findings(result, "size-regression")] == (
        ["lib/libmpi.so.12.2.0"] if fires else []
    )
    assert result.verdict == ("fail" if fires else "pass")


def test_a_new_file_grows_the_install(tmp_path, compare, write):
    for side in ("old", "new"):
        libmpi(tmp_path / side / "lib/libmpi.so.12")
        write("", f"{side}/include/mpi.h")
    write(bytes(2_000_000), "new/share/samples")
    (finding,) = findings(compare(), "size-regression")
    assert (finding.path, "New: share/samples (2.0 MB)" in finding.message) == (".", True)


def test_lost_exports_are_graded_by_who_calls_them(tmp_path, compare):
    lost = ["MPI_Send", "MPIX_Grequest_start", "MPI_RECV", "MPIR_internal"]
    libmpi(tmp_path / "old/lib/libmpi.so.12.1", "mpi_recv_", *lost)
    libmpi(tmp_path / "new/lib/libmpi.so.12.2", "mpi_recv_", "MPI_Added")
    assert {finding.subject: finding.severity for finding in findings(compare(), "abi-break")} == {
        "MPI_Send": "error",
        "MPIX_Grequest_start": "warning",
        "MPI_RECV": "warning",
    }


def test_a_new_soname_may_drop_exports(tmp_path, compare):
    libmpi(tmp_path / "old/lib/libmpi.so.12", "MPI_Send")
    libmpi(tmp_path / "new/lib/libmpi.so.13", soname="libmpi.so.13")
    assert status(compare(), "abi-break") == "not-applicable"
    for side in ("old", "new"):
        libmpi(tmp_path / side / "lib/libmpi_abi.so.1", soname="libmpi_abi.so.1")
    assert status(compare(), "abi-break") == "passed"


def test_keeping_only_archives_breaks_the_abi(tmp_path, compare, write):
    libmpi(tmp_path / "old/lib/libmpi.so.12")
    archive(tmp_path / "new/lib/libmpi.a")
    write("", "new/include/mpi.h")
    assert subjects(compare(), "abi-break") == ["libmpi.so.12"]


def test_a_second_regression_is_new(tmp_path, mpiaudit):
    for name, padding in (("first", 1), ("second", 3_000_000), ("third", 9_000_000)):
        libmpi(tmp_path / name / "libmpi.so.12", padding=padding)
    mpiaudit("audit", "second", "--baseline=first", "--json=second.json")
    assert mpiaudit("diff", "second.json", "third", "--fail-on=error").code == 1


def test_removing_bindings_breaks_the_abi(tmp_path, compare, write):
    for side in ("old", "new"):
        libmpi(tmp_path / side / "lib/libmpi.so.12")
        write("", f"{side}/include/mpi.h")
    assert status(compare(), "abi-break") == "passed"
    libmpi(tmp_path / "old/lib/libmpifort.so.12", "mpi_send_", soname="libmpifort.so.12")
    assert subjects(compare(), "abi-break") == ["libmpifort.so.12"]


def test_the_baseline_may_be_an_install_or_its_saved_audit(tmp_path, mpiaudit):
    libmpi(tmp_path / "old/lib/libmpi.so.12", "MPI_Send")
    libmpi(tmp_path / "new/lib/libmpi.so.12")
    assert mpiaudit("audit", "old", "--json", "old.json").code == 0
    assert status(audit(tmp_path / "new"), "abi-break") == "not-applicable"
    for baseline in ("old", "old.json"):
        outcome = mpiaudit("audit", "new", "--baseline", baseline, "--json=-")
        assert (outcome.code, outcome.json["baseline"]) == (1, baseline)
        assert [finding["subject"] for finding in outcome.json["findings"]] == ["MPI_Send"]
