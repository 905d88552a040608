"""Build the shipped matrix, approve it with the shipped checklist, and verify the record."""

import pytest

from tests.support.binaries import run

pytestmark = pytest.mark.real


def test_the_nightly_builds_are_signed_off(mpiaudit, tmp_path):
    night = mpiaudit("matrix", "nightly", "--measure", "--jobs=2")
    assert night.code == 0, night.out
    release = ["mpiaudit-out/nightly", "--checklist=release"]
    items = mpiaudit("signoff", "check", *release, "--json=-").json["items"]
    assert {i["name"] for i in items if i["status"] != "passed"} == {
        "By hand: gpus",
        "By hand: fabric",
    }
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    (tmp_path / "allowed").write_text(f"tests {(tmp_path / 'key.pub').read_text()}")
    approval = ["--by=tests", "--key=key", "--confirm=gpus,fabric"]
    assert mpiaudit("signoff", "approve", *release, *approval).code == 0
    assert mpiaudit("signoff", "verify", "--allowed-signers=allowed").code == 0
    with (tmp_path / "mpiaudit-out/nightly/runs/rocm5.2/latest/install/lib/libmpi.so").open(
        "r+b"
    ) as file:
        file.seek(30_000_000)
        (byte,) = file.read(1)
        file.seek(-1, 1)
        file.write(bytes([byte ^ 1]))
    assert mpiaudit("signoff", "verify", "--allowed-signers=allowed").code == 1
