import pytest

from tests.support.audits import audit, status, subjects
from tests.support.binaries import constants, library, mpich_record

RULE = "spec-mismatch"
DEPTH_2 = constants("yaksuri_seqi_op_contig_hvector_blklen_1_char")


@pytest.fixture
def libmpi(tmp_path):
    return library(tmp_path / "libmpi.so", source=mpich_record(version="4.2.0") + DEPTH_2)


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("version", "4.2", "4.2.1"),
        ("device", "ch4", "ch3"),
        ("datatype_engine", "yaksa", "dataloop"),
        ("yaksa_depth", 2, 3),
        ("max_vcis", 64, 1),
    ],
)
def test_each_key_is_compared_with_the_binary(key, right, wrong, libmpi):
    assert status(audit(libmpi, f"mpich.{key}={right}"), RULE) == "passed"
    result = audit(libmpi, f"mpich.{key}={wrong}")
    assert (result.verdict, subjects(result, RULE)) == ("fail", [f"mpich.{key}"])
    assert f"is {wrong} in the variant" in result.findings[0].message


@pytest.mark.parametrize(
    ("actual", "requested", "expected"),
    [
        ("ch4:ofi ucx", "ch4:ucx,ofi", "passed"),
        ("ch4:ofi ucx", "ch4:ucx", "failed"),
        ("ch4:ofi", "ch4:ucx", "failed"),
        ("ch3:nemesis", "ch3:nemesis:tcp", "passed"),
        ("ch3:nemesis", "ch3:sock", "failed"),
        ("ch3:sock", "ch3", "passed"),
        ("ch3:sock", "ch4", "failed"),
    ],
)
def test_devices_are_compared_by_meaning(actual, requested, expected, tmp_path):
    path = library(tmp_path / "libmpi.so", source=mpich_record(device=actual))
    assert status(audit(path, f"mpich.device='{requested}'"), RULE) == expected


@pytest.mark.parametrize(
    ("actual", "requested", "expected"),
    [("5.0.0", "5.0", "passed"), ("4.0", "4.0.0", "passed"), ("4.10", "4.1", "failed")],
)
def test_zeros_at_the_end_of_a_version_do_not_count(actual, requested, expected, tmp_path):
    path = library(tmp_path / "libmpi.so", source=mpich_record(version=actual))
    assert status(audit(path, f"mpich.version='{requested}'"), RULE) == expected


def test_defaults_ask_for_something_only_with_a_toolchain(libmpi):
    assert status(audit(libmpi, "name=any"), RULE) == "not-applicable"
    assert subjects(audit(libmpi, "toolchain=cpu"), RULE) == ["mpich.version"]


def test_a_key_that_the_binary_does_not_show_is_unknown(tmp_path):
    path = library(tmp_path / "libmpi.so", source=mpich_record())
    assert status(audit(path, "mpich.version=4.1.1", "mpich.yaksa_depth=2"), RULE) == "unknown"


def test_a_depth_asks_for_yaksa(tmp_path):
    path = library(tmp_path / "libmpi.so", source=constants("MPIR_Dataloop_unflatten"))
    assert subjects(audit(path, "mpich.yaksa_depth=2"), RULE) == ["mpich.datatype_engine"]


def test_another_mpi_does_not_match_an_mpich_variant(tmp_path):
    path = library(tmp_path / "libmpi.so", source="int ompi_mpi_comm_world = 1;")
    assert "Open MPI" in audit(path, "mpich.version=4.1.4").findings[0].message
