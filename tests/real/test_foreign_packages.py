"""Debian's real MPI libraries for other architectures, audited as peers of the x86-64 ones."""

import pytest

from tests.support.binaries import run

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    def download(name, architecture):
        directory = tmp_path_factory.getbasetemp() / f"debian-{architecture}"
        settings = {
            "Dir::State::Lists": directory / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": directory,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        if not directory.exists():
            (directory / "lists/partial").mkdir(parents=True)
            run(*apt, "update")
        if not any(directory.glob(f"{name}_*.deb")):
            run(*apt, "download", name, cwd=directory)
        return next(directory.glob(f"{name}_*.deb"))

    return download


@pytest.mark.parametrize(
    ("name", "peer_name", "architecture", "expected"),
    [
        ("libmpich12", "libmpich12", "s390x", {"byte order": "error", "device": "error"}),
        ("libmpich12", "libmpich12", "i386", {"word size": "error", "device": "error"}),
        ("libmpich12", "libmpich12", "arm64", {}),
        ("libopenmpi3", "libopenmpi3", "s390x", {"byte order": "error"}),
        ("libmpich12", "libopenmpi3", "amd64", {"MPI implementation": "error"}),
    ],
)
def test_foreign_packages(mpiaudit, package, name, peer_name, architecture, expected):
    peer = package(peer_name, architecture)
    audit = mpiaudit("audit", package(name, "amd64"), "--peer", peer, "--json=-").json
    findings = (f for f in audit["findings"] if f["rule"] == "heterogeneous")
    assert {f["subject"].partition(" of ")[0]: f["severity"] for f in findings} == expected
    (check,) = (check for check in audit["checks"] if check["rule"] == "heterogeneous")
    assert check["status"] == ("failed" if expected else "passed")
