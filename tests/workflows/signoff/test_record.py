import json
import shutil

import pytest

from tests.support.binaries import run

BY = "release@example.org"
LIBRARY = "out/m/runs/b/latest/install/lib/libmpi.so.12"


@pytest.fixture
def approve(night, signoff):
    night()
    return lambda *more, **options: signoff(f"--by={BY}", *more, command="approve", **options)


@pytest.fixture
def verify(mpiaudit):
    def run_it(*arguments):
        outcome = mpiaudit("signoff", "verify", "--json=-", *arguments)
        items = outcome.json["items"]
        return outcome.code, [item["name"] for item in items if item["status"] != "passed"]

    return run_it


@pytest.fixture
def key(tmp_path):
    def make(name):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name)
        (tmp_path / f"{name}.allowed").write_text(f"{BY} {(tmp_path / f'{name}.pub').read_text()}")
        return name

    return make


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_the_record_shows_who_approved_what(approve, verify, tmp_path):
    assert approve("--comment=For March").code == 0
    record = json.loads((tmp_path / "signoff.json").read_text())
    assert (record["approval"]["by"], record["approval"]["comment"]) == (BY, "For March")
    digest = run("sha256sum", tmp_path / LIBRARY).split()[0]
    assert record["builds"][1]["install"]["files"]["lib/libmpi.so.12"] == digest
    assert verify() == (0, [])


@pytest.mark.parametrize(
    "change",
    [
        flip,
        lambda path: path.unlink(),
        lambda path: path.with_name("libextra.so").touch(),
        lambda path: run("ln", "-sf", "/elsewhere", path.with_name("libmpi.so")),
        lambda path: flip(path.parents[2] / "audit.json"),
        lambda path: (path.parents[2] / "b.tar.gz").touch(),
        lambda path: (path.parents[2] / "measurement.json").touch(),
        lambda path: shutil.rmtree(path.parents[2].resolve()),
    ],
)
def test_any_change_fails_verification(approve, verify, tmp_path, change):
    approve()
    change(tmp_path / LIBRARY)
    assert verify() == (1, ["b: as approved"])


def test_a_later_night_leaves_the_record_valid(approve, night, verify):
    approve()
    night("--refuse")
    assert verify() == (0, [])


def test_a_release_that_does_not_pass_is_not_approved(approve, tmp_path):
    assert approve(variants="[a, c]").code == 1
    outcome = approve(checklist="manual: {notes: Written}")
    assert (outcome.code, "--confirm notes" in outcome.err) == (4, True)
    assert not (tmp_path / "signoff.json").exists()


def test_an_approval_is_never_replaced(approve, mpiaudit, tmp_path):
    approve()
    before = (tmp_path / "signoff.json").read_bytes()
    assert approve().code == mpiaudit("signoff", "verify", "--json=signoff.json").code == 2
    assert (tmp_path / "signoff.json").read_bytes() == before


def test_an_edited_record_or_checklist_fails(approve, verify, write, tmp_path):
    approve()
    write("variants: [a]", "release.yaml")
    assert (verify()[0], verify("--artifacts-only")) == (1, (0, []))
    write((tmp_path / "signoff.json").read_text().replace(BY, "another"), "signoff.json")
    assert verify("--artifacts-only") == (1, ["Record: as it was written"])


def test_a_record_moves_with_its_runs_and_verifies_a_deployed_copy(approve, verify, tmp_path):
    approve("--record=out/signoff.json")
    copy = shutil.copytree((tmp_path / LIBRARY).parents[1], tmp_path / "sw", symlinks=True)
    (tmp_path / "out").rename(tmp_path / "kept")
    assert verify("kept/signoff.json") == verify("kept/signoff.json", "--install=b=sw") == (0, [])
    flip(copy / "lib/libmpi.so.12")
    assert verify("kept/signoff.json", "--install=b=sw") == (1, ["b: as approved"])


def test_ssh_keygen_can_verify_the_signature(approve, verify, key, tmp_path):
    trusted, other = key("trusted"), key("other")
    assert approve(f"--key={trusted}").code == 0
    by_hand = ["-Y", "verify", "-f", "trusted.allowed", "-I", BY, "-n", "mpiaudit-signoff"]
    record = (tmp_path / "signoff.json").read_text()
    assert "Good" in run("ssh-keygen", *by_hand, "-s", "signoff.json.sig", input=record)
    assert verify() == verify(f"--allowed-signers={trusted}.allowed") == (0, [])
    refused = (1, ["Record: signature"])
    assert verify(f"--allowed-signers={other}.allowed") == refused
    (tmp_path / "signoff.json").write_text(record + " ")
    assert verify() == refused
    (tmp_path / "signoff.json.sig").unlink()
    assert verify() == refused


def test_a_signature_can_be_required(approve, verify, key, write, tmp_path):
    assert approve("--key", write("no key", "bad")).code == 2
    assert list(tmp_path.glob("signoff.*")) == []
    approve()
    assert verify(f"--allowed-signers={key('trusted')}.allowed") == (1, ["Record: signature"])


def test_a_report_is_not_an_approval(night, signoff, mpiaudit, write):
    night()
    outcome = mpiaudit("signoff", "verify", write(signoff().out, "report.json"))
    assert (outcome.code, "not an approval" in outcome.err) == (2, True)
