"""What users have stored opens in every later release. These files are never made anew."""

import json
from pathlib import Path

import pytest
from rich.console import Console

import auditor
from auditor.report.terminal import render_terminal
from auditor.signoff.document import Signoff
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
    excused = [{f.fingerprint for f in each.findings if f.waived} for each in (audit, before)]
    assert (audit.verdict, len(excused[0]), excused[0]) == ("pass", 2, excused[1])


def test_a_record_opens_whole_and_its_signature_holds(mpiaudit):
    record = STORED / "signoff.json"
    stored = json.loads(record.read_bytes())
    assert is_within(stored, json.loads(Signoff.model_validate(stored).as_json()))
    signers = f"--allowed-signers={STORED / 'allowed_signers'}"
    items = mpiaudit("signoff", "verify", record, signers, "--json=-").json["items"]
    # The build itself is not kept.
    assert [each["status"] for each in items] == ["passed", "passed", "failed", "passed"]
    assert list(load_checklist(STORED / "release.yaml").variants) == ["tiny"]
