"""What users have stored opens in every later release. These files are never made anew."""

import json
import tarfile
from pathlib import Path

import pytest
from rich.console import Console

import auditor
from auditor.core.model.signoff import Signoff
from auditor.report.terminal import render_terminal
from auditor.spec.checklist import load_checklist
from tests.support.binaries import library
from tests.support.schemas import validator

STORED = Path(__file__).parent / "data/schema-1"
AUDITS = ["audit.json", "audit-without-remedies.json"]


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("name", AUDITS)
def test_an_audit_opens_whole(name):
    stored, audit = json.loads((STORED / name).read_bytes()), auditor.load_audit(STORED / name)
    validator("audit").validate(stored)
    assert is_within(stored, json.loads(auditor.render(audit, "json")))
    for kind in ("html", "markdown", "junit", "sarif"):
        assert stored["findings"][0]["rule"] in auditor.render(audit, kind)


def test_an_audit_with_only_the_first_fields_shows_its_remedy():
    console = Console(width=80)
    with console.capture() as screen:
        console.print(render_terminal(auditor.load_audit(STORED / AUDITS[1])))
    assert "Rebuild with --with-cuda-sm=80" in screen.get()


def test_audits_of_two_releases_are_compared(mpiaudit):
    outcome = mpiaudit("diff", *(STORED / name for name in AUDITS), "--json=-")
    assert outcome.code == 0
    assert "lib/libmpi.so.12" in [file["old"] for file in outcome.json["files"]]


def test_waivers_still_excuse_what_they_did(tmp_path):
    library(tmp_path / "lib/libmpi.so.12", "-Wl,-rpath,/tmp/build/lib")
    variant = auditor.load_variant(None, {"name": "tiny", "policy.max_file_size": "10 kB"})
    audit = auditor.audit(tmp_path, variant, waivers=STORED / "waivers.yaml")
    before = auditor.load_audit(STORED / "audit.json")
    waived = [{f.fingerprint for f in a.findings if f.waived} for a in (audit, before)]
    assert (audit.verdict, len(waived[0]), waived[0]) == ("pass", 2, waived[1])


def test_a_record_opens_whole_and_its_signature_holds(mpiaudit):
    record = STORED / "signoff.json"
    stored = json.loads(record.read_bytes())
    assert is_within(stored, json.loads(Signoff.model_validate(stored).as_json()))
    signers = f"--allowed-signers={STORED / 'allowed_signers'}"
    items = mpiaudit("signoff", "verify", record, signers, "--json=-").json["items"]
    # The build itself is not kept.
    assert [each["status"] for each in items] == ["passed", "passed", "failed", "passed"]
    assert list(load_checklist(STORED / "release.yaml").variants) == ["tiny"]


@pytest.fixture
def matrix(tmp_path):
    """One night of the tiny project, signed off, with the files that describe it."""
    with tarfile.open(STORED / "matrix.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path / "out/m"


def test_a_signed_matrix_verifies_until_it_is_changed(matrix, mpiaudit):
    verify = "signoff", "verify", matrix / "signoff.json", "--allowed-signers=allowed_signers"
    assert mpiaudit(*verify).code == 0
    with (matrix / "runs/a/latest/install/lib/libmpi.so.12").open("ab") as file:
        file.write(b"more")
    assert mpiaudit(*verify).code == 1


def test_a_run_is_audited_and_checked_for_release(matrix, mpiaudit):
    assert mpiaudit("audit", matrix / "runs/a/latest", "--json=-").json["verdict"] == "pass"
    assert mpiaudit("signoff", "check", matrix, "--checklist=release.yaml").code == 0


def test_a_site_takes_new_nights_and_keeps_its_release(matrix, mpiaudit, variant):
    assert mpiaudit("history", "report", matrix).code == 0
    for name in ("second", "third"):
        night = mpiaudit("matrix", "m.yaml", "--out=out", f"--night={name}", "--json=-")
        assert night.code == 0
        if name == "second":
            assert night.json["cells"][0]["baseline"]["night"] == "first"
    assert "first" in (matrix / "site/index.html").read_text()
    assert "Removed 1 run" in mpiaudit("history", "prune", matrix, "--keep=1").out
    assert mpiaudit("signoff", "verify", matrix / "signoff.json").code == 0
