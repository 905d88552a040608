import pytest

from auditor.pipeline.audit import with_peers
from tests.support.audits import audit, findings, status
from tests.support.binaries import archive, constants, library, mpich_record, named_library

RULE = "heterogeneous"
OPEN_MPI = 'int ompi_mpi_comm_world = 1; const char ompi_version_string[] = "%s";\n'


@pytest.fixture
def mpich(tmp_path):
    def make(name="libmpi.so.12", **record):
        return audit(named_library(tmp_path / name, source=mpich_record(**record)))

    return make


@pytest.fixture
def open_mpi(tmp_path):
    def make(version, *, converts):
        refusal = [] if converts else ["heterogeneous-support-unavailable"]
        source = OPEN_MPI % version + constants("help-mpi-runtime.txt", *refusal)
        return audit(named_library(tmp_path / "libmpi.so.40", source=source))

    return make


def with_machine(result, **facts):
    """As if it had been compiled for another machine."""
    return result.model_copy(update={"files": [result.files[0].model_copy(update=facts)]})


def differences(install, peer):
    found = findings(with_peers(install, {"peer": peer}), RULE)
    return {finding.subject.removesuffix(" of peer"): finding.severity for finding in found}


def test_mpich_against_others(mpich, open_mpi):
    install = mpich()
    assert differences(install, mpich()) == {}
    assert differences(install, with_machine(install, byte_order="big")) == {"byte order": "error"}
    assert differences(install, with_machine(install, bits=32)) == {"word size": "error"}
    assert differences(install, open_mpi("4.1.4", converts=True)) == {"MPI implementation": "error"}
    assert differences(install, mpich(ABI="16:3:4", version="4.2.3")) == {"ABI": "error"}
    assert differences(install, mpich("libmpi.so.0")) == {"ABI": "error"}
    assert differences(install, mpich(ABI="15:2:3", version="4.1.3")) == {"release": "warning"}
    assert differences(install, mpich(device="ch4:ofi")) == {"device": "error"}
    assert differences(install, mpich(device="ch4:ofi ucx")) == {}


@pytest.mark.parametrize(
    ("version", "converts", "severity", "words"),
    [
        ("4.1.4", True, "warning", "advises against"),
        ("4.1.4", False, "error", "built without"),
        ("5.0.7", True, "error", "broken from 5.0"),
    ],
)
def test_open_mpi_may_convert(open_mpi, version, converts, severity, words):
    install = open_mpi(version, converts=converts)
    (finding,) = findings(with_peers(install, {"p": with_machine(install, byte_order="big")}), RULE)
    assert (finding.severity, words in finding.message) == (severity, True)


def test_an_unidentified_peer_is_unknown(mpich, tmp_path):
    for name in ("libmpi.so.3", "libother.so"):
        peer = audit(library(tmp_path / name))
        assert status(with_peers(mpich(), {"peer": peer}), RULE) == "unknown"


def test_a_static_library_is_a_peer_too(mpich, tmp_path):
    peer = audit(archive(tmp_path / "libmpi.a", "-m32", source=mpich_record(device="ch4:ofi")))
    assert differences(mpich(), peer) == {"word size": "error", "device": "error"}


def test_the_command_takes_installs_and_saved_audits(mpiaudit, mpich, write):
    write(with_machine(mpich(), byte_order="big", machine="s390").as_json(), "z.json")
    outcome = mpiaudit("audit", "libmpi.so.12", "--peer=libmpi.so.12", "--peer=z.json", "--json=-")
    (finding,) = (finding for finding in outcome.json["findings"] if finding["rule"] == RULE)
    assert (outcome.code, finding["subject"]) == (1, "byte order of z.json")
    assert "MPICH dropped support for such jobs in 3.3" in finding["message"]
