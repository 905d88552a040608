import pytest

from auditor.pipeline.audit import with_peers
from tests.support.audits import audit, findings, status
from tests.support.binaries import archive, constants, library, mpich_record, named_library

RULE = "heterogeneous"
OPEN_MPI = 'int ompi_mpi_comm_world = 1; const char ompi_version_string[] = "%s";\n'


@pytest.fixture
def mpich(tmp_path):
    def make(name="libmpi.so.12", **told):
        return audit(named_library(tmp_path / name, source=mpich_record(**told)))

    return make


@pytest.fixture
def open_mpi(tmp_path):
    def make(version, *, converts):
        refusal = [] if converts else ["heterogeneous-support-unavailable"]
        source = OPEN_MPI % version + constants("help-mpi-runtime.txt", *refusal)
        return audit(named_library(tmp_path / "libmpi.so.40", source=source))

    return make


def on(result, **facts):
    """As if it had been compiled for another machine."""
    return result.model_copy(update={"files": [result.files[0].model_copy(update=facts)]})


def differences(ours, theirs):
    found = findings(with_peers(ours, {"peer": theirs}), RULE)
    return {each.subject.removesuffix(" of peer"): each.severity for each in found}


def test_mpich_against_others(mpich, open_mpi):
    ours = mpich()
    assert differences(ours, mpich()) == {}
    assert differences(ours, on(ours, byte_order="big")) == {"byte order": "error"}
    assert differences(ours, on(ours, bits=32)) == {"word size": "error"}
    assert differences(ours, open_mpi("4.1.4", converts=True)) == {"MPI implementation": "error"}
    assert differences(ours, mpich(ABI="16:3:4", version="4.2.3")) == {"ABI": "error"}
    assert differences(ours, mpich("libmpi.so.0")) == {"ABI": "error"}
    assert differences(ours, mpich(ABI="15:2:3", version="4.1.3")) == {"release": "warning"}
    assert differences(ours, mpich(device="ch4:ofi")) == {"device": "error"}
    assert differences(ours, mpich(device="ch4:ofi ucx")) == {}


@pytest.mark.parametrize(
    ("version", "converts", "severity", "told"),
    [
        ("4.1.4", True, "warning", "advises against"),
        ("4.1.4", False, "error", "built without"),
        ("5.0.7", True, "error", "broken from 5.0"),
    ],
)
def test_open_mpi_may_convert(open_mpi, version, converts, severity, told):
    ours = open_mpi(version, converts=converts)
    (finding,) = findings(with_peers(ours, {"p": on(ours, byte_order="big")}), RULE)
    assert (finding.severity, told in finding.message) == (severity, True)


def test_a_peer_that_tells_nothing_is_unknown(mpich, tmp_path):
    for name in ("libmpi.so.3", "libother.so"):
        peer = audit(library(tmp_path / name))
        assert status(with_peers(mpich(), {"peer": peer}), RULE) == "unknown"


def test_a_static_library_is_a_peer_too(mpich, tmp_path):
    peer = audit(archive(tmp_path / "libmpi.a", "-m32", source=mpich_record(device="ch4:ofi")))
    assert differences(mpich(), peer) == {"word size": "error", "device": "error"}


def test_the_command_takes_installs_and_saved_audits(mpiaudit, mpich, write):
    write(on(mpich(), byte_order="big", machine="s390").as_json(), "z.json")
    outcome = mpiaudit("audit", "libmpi.so.12", "--peer=libmpi.so.12", "--peer=z.json", "--json=-")
    (finding,) = (each for each in outcome.json["findings"] if each["rule"] == RULE)
    assert (outcome.code, finding["subject"]) == (1, "byte order of z.json")
    assert "MPICH dropped support for such jobs in 3.3" in finding["message"]
