import json
import shutil
from pathlib import Path

import pytest

from auditor.core import resources
from auditor.core.units import format_size
from auditor.spec.checklist import load_checklist
from auditor.workflows.matrix.cells import load_matrix
from tests.support import formats
from tests.support.pages import Page
from tests.support.results import imb
from tests.support.targets import system_root, with_facts
from tests.support.waivers import waiver, waiver_file

STUBS = "LDFLAGS=-Wl,-rpath,/cuda/stubs"
BLOAT = 'BEFORE=echo "const char table[3000000] = {1};" >> mpi.c'
STUBS_WAIVER = waiver("rpath-stubs", "lib/libmpi.so", "/cuda/stubs")


def test_a_release_that_meets_its_checklist(night, signoff, write):
    night()
    write(imb(), "imb.txt")
    write(imb(factor=1.02), "before.txt")
    checklist = """\
rules: [rpath-stubs]
budgets: {max_install_size: 1 MB}
groups: {both: [a, b]}
evidence: {fabric: {files: imb.txt, kind: imb, baseline: before.txt}}
manual: {notes: The notes are written}
"""
    outcome = signoff(checklist=checklist)
    assert (outcome.code, outcome.unmet) == (4, {"By hand: notes": "The notes are written"})
    outcome = signoff("--confirm=notes", checklist=checklist, runs="out")
    assert (outcome.code, outcome.json["verdict"]) == (0, "pass")
    assert {"b: rule rpath-stubs", "a: budgets", "One job: both", "Evidence: fabric"} < set(
        outcome.statuses
    )


def test_a_missing_variant_is_refused(night, signoff):
    night()
    outcome = signoff(variants="[a, b, c]", checklist="groups: {all: [a, c]}")
    assert (outcome.code, list(outcome.unmet)) == (1, ["c: built", "One job: all"])


def test_an_earlier_build_does_not_replace_a_failed_one(night, signoff):
    night("", "--night=good")
    night("--refuse")
    outcome = signoff()
    assert (outcome.code, "refused as asked" in outcome.unmet["b: built"]) == (1, True)
    assert signoff("--night=good").code == 0


def test_runs_of_build_pass_until_a_newer_one_fails(mpiaudit, variant, signoff):
    mpiaudit("build", "--variant", variant, "--out=runs")
    assert [signoff(variants="tiny", runs=r).code for r in ("runs", "runs/tiny/latest")] == [0, 0]
    mpiaudit("build", "--variant", variant, "--out=runs", "--set=mpich.configure_args=--refuse")
    for runs in ("runs", "runs/tiny/latest"):
        assert "last build failed" in signoff(variants="tiny", runs=runs).unmet["tiny: built"]


@pytest.mark.parametrize(
    ("checklist", "name"),
    [
        ("rules: [unoptimized]", "a: rule unoptimized"),
        ("rules: [abi-break]", "a: rule abi-break"),
        ("rules: [load-imbalance]", "a: rule load-imbalance"),
        ("probes: [datatypes]", "a: probe datatypes"),
        ("budgets: {max_size_of: {libabsent.so: 1 MB}}", "a: budgets"),
    ],
)
def test_a_required_item_that_is_unknown_never_passes(night, signoff, checklist, name):
    night()
    outcome = signoff(checklist=checklist, variants="a")
    assert (outcome.code, outcome.statuses[name], list(outcome.unmet)) == (1, "unknown", [name])


def test_a_variant_cannot_turn_off_what_the_checklist_requires(night, signoff):
    night(STUBS, "--set=policy.severity={rpath-stubs: off, oversized-install: off}")
    outcome = signoff(
        checklist="rules: rpath-stubs\nbudgets: {max_install_size: 1 kB}", variants="b"
    )
    assert list(outcome.unmet) == ["b: rule rpath-stubs", "b: budgets", "By hand: b.rules"]


def test_a_changed_artifact_is_refused(night, signoff, tmp_path):
    night()
    with (tmp_path / "out/m/runs/b/latest/install/lib/libmpi.so.12").open("ab") as library:
        library.write(b"\0")
    assert signoff().unmet == {"b: unchanged since its audit": "lib/libmpi.so.12 has changed"}


def test_a_tarball_must_contain_the_install(mpiaudit, variant, signoff, tmp_path):
    for out, more in {"runs": [], "other": [f"--set=mpich.configure_args={STUBS}"]}.items():
        mpiaudit("build", "--variant", variant, f"--out={out}", "--tarball", *more)
    assert signoff(variants="tiny", runs="runs").code == 0
    shutil.copy(tmp_path / "other/tiny/latest/tiny.tar.gz", tmp_path / "runs/tiny/latest")
    (detail,) = signoff(variants="tiny", runs="runs").unmet.values()
    assert detail == "in tiny.tar.gz, lib/libmpi.so.12 has changed"


def test_waivers_and_their_expiry(night, signoff, write):
    night(STUBS)
    checklist = "waivers: w.yaml\nrules: [rpath-stubs]\nfail_on: error"
    write(waiver_file(STUBS_WAIVER), "w.yaml")
    outcome = signoff(checklist=checklist)
    assert (outcome.code, outcome.statuses["b: rule rpath-stubs"]) == (0, "waived")
    assert outcome.json["items"][-1]["findings"] == []
    write(waiver_file(waiver("rpath-stubs", "lib/libmpi.so", "/cuda/stubs", days=-1)), "w.yaml")
    outcome = signoff(checklist=checklist)
    assert list(outcome.unmet) == ["b: audit", "b: rule rpath-stubs", "Waivers: in order"]


def test_only_the_checklists_current_waivers_count(night, signoff, write):
    write(waiver_file(STUBS_WAIVER | {"variants": ["b"]}), "w.yaml")
    assert night(STUBS, "--waivers=w.yaml").code == 0
    assert list(signoff().unmet) == ["b: audit"]
    assert signoff(checklist="waivers: w.yaml").code == 0
    write("waivers: []", "w.yaml")
    assert list(signoff(checklist="waivers: w.yaml").unmet) == ["b: audit"]


def test_the_baseline_release_and_budgets(night, signoff, write):
    night(out="last")
    night(BLOAT)
    checklist = "baseline: last/m\nbudgets: {max_size_of: {libmpi.so: 1 MB}}"
    assert list(signoff(checklist=checklist).unmet) == ["b: budgets", "b: baseline"]
    larger_budget = "{a: , b: {budgets: {max_size_of: {libmpi.so: 4 MB}}}}"
    write(
        waiver_file(waiver("size-regression", "lib/libmpi.so", "size", max_size="4 MB")), "w.yaml"
    )
    assert signoff("--waivers=w.yaml", checklist=checklist, variants=larger_budget).code == 0


def test_a_budget_that_is_met_shows_its_usage(night, signoff):
    night(BLOAT)
    checklist = "budgets: {max_size_of: {libmpi.so: 4 MB}, max_install_size: 9 MB}"
    (item,) = (i for i in signoff(checklist=checklist).json["items"] if i["name"] == "b: budgets")
    library = Path("out/m/runs/b/latest/install/lib/libmpi.so").resolve()
    size = format_size(library.stat().st_size)
    assert item["detail"].startswith(f"{library.name}: {size} of 4.0 MB. The install: ")
    assert item["detail"].endswith(" of 9.0 MB.")


def test_a_variant_that_the_baseline_lacks_must_be_called_new(night, signoff):
    night("", "--only=a", out="last")
    night()
    assert list(signoff("--baseline=last").unmet) == ["b: baseline"]
    assert signoff("--baseline=last", variants="{a: {}, b: {new: true}}").code == 0


@pytest.mark.parametrize(
    ("evidence_spec", "status"),
    [
        ("files: cut.txt", "failed"),
        ("files: absent.txt", "failed"),
        ("files: complete.txt, kind: osu", "failed"),
        ("files: slow.txt, baseline: complete.txt", "failed"),
        ("files: slow.txt, baseline: complete.txt, tolerance: 60%", "passed"),
        ("files: complete.txt, baseline: other.txt", "unknown"),
        ("files: complete.txt, rules: [unoptimized]", "unknown"),
    ],
)
def test_evidence(night, signoff, write, evidence_spec, status):
    night("", "--only=a")
    texts = {"cut": imb(end=""), "complete": imb(), "slow": imb(factor=1.5), "other": imb("Bcast")}
    for name, text in texts.items():
        write(text, f"{name}.txt")
    outcome = signoff(checklist=f"evidence: {{fabric: {{{evidence_spec}}}}}", variants="a")
    assert (outcome.statuses["Evidence: fabric"], outcome.code) == (status, status != "passed")


def test_the_mixed_jobs_run_is_refused(night, signoff, write):
    night()
    write(imb(end="unpack: 2 bytes left\n" * 3), "mixed.txt")
    outcome = signoff(checklist="evidence: {imb: {files: mixed.txt}}")
    assert (outcome.code, outcome.unmet) == (
        1,
        {"Evidence: imb": "1 finding of benchmark-incomplete."},
    )


def test_a_measurement_counts_only_for_the_library_that_it_ran(night, signoff, mpiaudit, write):
    night(STUBS.replace("stubs", "lib"))
    saved = mpiaudit("evidence", write(imb(), "imb.txt"), "--json=-").json
    measurement = {
        "name": "/sw/mpi",
        "where": "host",
        "machine": "x86_64",
        "cores": 2,
        "library": "libmpi",
    }
    measurement["library_sha256"] = signoff().json["builds"][0]["library_sha256"]
    measurement["probes"] = [{"name": "device-buffers", "status": "passed"}]
    write(json.dumps(saved | {"measurements": [measurement]}), "gpu.json")
    checklist = "probes: device-buffers\nevidence: {gpu: {files: gpu.json, variant: %s}}"
    assert signoff(checklist=checklist % "a", variants="a").code == 0
    unmet = signoff(checklist=checklist % "b", variants="b").unmet
    assert list(unmet) == ["b: probe device-buffers", "Evidence: gpu"]


def test_a_failed_probe_fails_even_if_not_required(night, signoff):
    assert night("", "--measure").code == 1
    assert list(signoff(variants="a").unmet) == ["a: audit", "a: probe compile"]


@pytest.fixture
def outputs(night, signoff, tmp_path):
    night(STUBS)
    files = ["--html=s.html", "--markdown=s.md", "--junit=s.xml", "--sarif=s.sarif"]
    checklist = "rules: [rpath-stubs]\nmanual: {notes: '<b>bold</b> [a](b)'}"
    assert signoff(*files, checklist=checklist, variants="[a, b, c]").code == 1
    return tmp_path


def test_the_page_markdown_and_junit(outputs):
    for page in (Page((outputs / "s.html").read_text()), formats.markdown(outputs / "s.md")):
        assert ("Do not ship." in page.text, "<b>bold</b> [a](b)" in page.text) == (True, True)
    results = {name: result for name, result in formats.junit(outputs / "s.xml").items() if result}
    assert results == {
        ("b", "audit"): ["failure"],
        ("b", "rule rpath-stubs"): ["failure"],
        ("c", "built"): ["failure"],
        ("By hand", "notes"): ["skipped"],
    }


def test_sarif_has_each_finding_once(outputs):
    rules = [result["ruleId"] for result in formats.sarif(outputs / "s.sarif")["results"]]
    assert (rules.count("rpath-stubs"), rules.count("checklist-item")) == (1, 4)


@pytest.mark.parametrize(
    ("variants", "checklist", "message"),
    [
        ("[]", "", "release.yaml:1: variants"),
        ("[a]", "rules: [rpath-stub]", "release.yaml:2: rules[0]: cannot be 'rpath-stub'"),
        ("[a]", "groups: {both: [a, bb]}", "bb is not in `variants`"),
        ("[a]", "groups: {both: [a, a]}", "names a twice"),
        ("[a]", "evidence: {x: {kind: imb}}", "files: is missing"),
        ("[a]", "budget: {}", "Did you mean budgets?"),
        ("{a: {rule: [x]}}", "", "variants.a.rule: is not a known key"),
    ],
)
def test_mistakes_in_the_checklist(signoff, variants, checklist, message):
    outcome = signoff(variants=variants, checklist=checklist)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_the_shipped_checklist_is_for_the_shipped_matrix():
    cells = [cell.name for cell in load_matrix("nightly").cells]
    assert list(load_checklist(resources.RELEASE).variants) == cells


def test_a_waiver_does_not_cover_a_benchmark_that_was_not_run(night, signoff, write):
    night("", "--only=a")
    write(imb(sizes=[4]) + imb("Bcast"), "before.txt")
    write(imb(sizes=[4], factor=2), "now.txt")
    regression_waiver = waiver("benchmark-regression", "now.txt", "Allreduce, 2 ranks at 4 bytes")
    write(waiver_file(regression_waiver), "w.yaml")
    checklist = "waivers: w.yaml\nevidence: {x: {files: now.txt, baseline: before.txt}}"
    assert signoff(checklist=checklist, variants="a").statuses["Evidence: x"] == "unknown"


def test_saved_evidence_keeps_its_verdict(night, signoff, mpiaudit, write):
    night("", "--only=a")
    files = write(imb(factor=2), "now.txt"), "--baseline", write(imb(), "before.txt")
    saved = mpiaudit("evidence", *files, "--json=-").json
    write(json.dumps(saved), "slow.json")
    measurement = {"name": "x", "where": "host", "machine": "x86_64", "cores": 2, "library": None}
    measurement |= {"library_sha256": None, "probes": [{"name": "latency", "status": "unknown"}]}
    write(json.dumps(saved | {"results": [], "measurements": [measurement]}), "idle.json")
    checklist = "evidence: {slow: {files: slow.json}, idle: {files: idle.json}}"
    statuses = signoff(checklist=checklist, variants="a").statuses
    assert (statuses["Evidence: slow"], statuses["Evidence: idle"]) == ("failed", "unknown")


def test_a_wrong_baseline_waiver_or_variant_is_not_accepted(
    mpiaudit, variant, signoff, write, tmp_path
):
    mpiaudit("build", "--variant", variant, "--out=runs")
    assert signoff("--baseline=runs", variants="tiny", runs="runs").code == 2
    waivers = ["--waivers", write(waiver_file(STUBS_WAIVER), "w.yaml")]
    unused = signoff(*waivers, checklist="rules: waiver-unused", variants="tiny", runs="runs")
    assert list(unused.unmet) == ["Waivers: in order"]
    (tmp_path / "runs/tiny").rename(tmp_path / "runs/cuda")
    assert "a build of tiny" in signoff(variants="cuda", runs="runs").unmet["cuda: built"]


def test_a_checklists_targets_are_checked_and_recorded(night, signoff, mpiaudit, tmp_path):
    night()
    mpiaudit("target", system_root(tmp_path / "root"), "--json=x86.json")
    with_facts(Path(shutil.copy("x86.json", "arm.json")), machine="aarch64")
    outcome = signoff(checklist="targets: x86.json", variants="{a: , b: {targets: [arm.json]}}")
    assert (outcome.code, list(outcome.unmet)) == (1, ["b: runs on arm"])
    assert outcome.statuses["a: runs on x86"] == outcome.statuses["b: runs on x86"] == "passed"
    assert str(tmp_path / "arm.json") in outcome.json["inputs"]
