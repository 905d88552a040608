import json
import shutil
from types import SimpleNamespace

import pytest

from auditor.pipeline.load import read_or_audit
from auditor.report.changes import outliers
from tests.support.pages import Page, reached_from


def test_merged_results_are_checked_against_the_destination_sites_history(
    night, bloat_b, mpiaudit, tmp_path
):
    def on_a_new_machine(name, cell):
        assert night(f"--night={name}", f"--only={cell}").code == 0
        shutil.move(tmp_path / "out/m/site", tmp_path / name / f"artifact-{cell}")
        shutil.rmtree(tmp_path / "out")

    def merged(name):
        return mpiaudit("history", "merge", name, "--into=public", "--json=-")

    on_a_new_machine("first", "a")
    partial = merged("first")
    assert (partial.code, partial.json["cells"][1]["verdict"]) == (4, "not-run")
    on_a_new_machine("first", "b")
    complete = merged("first")
    assert (complete.code, "merged 1 result from 2 sites" in complete.err) == (0, True)
    bloat_b()
    on_a_new_machine("second", "a")
    on_a_new_machine("second", "b")
    outcome = merged("second")
    assert outcome.code == 1
    assert "Changed since first: spec mpich.configure_args" in outcome.err
    assert read_or_audit([tmp_path / "public/nights/second/b"]).verdict == "fail"
    assert merged("second").json == outcome.json
    assert tmp_path / "public/nights/first/a/report.html" in reached_from(
        tmp_path / "public/index.html"
    )

    assert merged("first").json == complete.json

    shutil.rmtree(tmp_path / "public")
    (tmp_path / "first/artifact-a/nights/first/a/audit.json").unlink()
    assert [cell["verdict"] for cell in merged("first").json["cells"]] == ["incomplete", "pass"]
    record = tmp_path / "second/artifact-a/nights/second/night.json"
    record.write_text(record.read_text().replace('"m"', '"weekly"'))
    assert "different matrices: m, weekly" in merged("second").err
    assert merged("absent").code == 2


def test_pruning_keeps_audits_trends_and_the_last_good_run(night, edit_b, bloat_b, pages, mpiaudit):
    night("--night=1")
    edit_b(before="true")
    night("--night=2")
    bloat_b()
    night("--night=3")
    audits = {directory: read_or_audit([directory]) for directory in pages.glob("nights/*/*/")}
    everything = sorted(pages.parent.rglob("*"))
    assert "Would remove 3 runs and 1 log" in (
        mpiaudit("history", "prune", "out/m", "--keep=1", "--dry-run").out
    )
    assert sorted(pages.parent.rglob("*")) == everything

    assert "compressed 3 audits" in mpiaudit("history", "prune", "out/m", "--keep=1").out
    assert {directory: read_or_audit([directory]) for directory in audits} == audits
    kept = [path.parent.parent.name for path in sorted(pages.parent.glob("runs/*/2*/install"))]
    assert kept == ["a", "b", "b"]
    assert pages / "nights/1/b/report.html" in reached_from(pages / "index.html")
    assert "grew by" in mpiaudit("diff", pages / "nights/1/b", pages / "nights/3/b").out
    assert "Removed 0 runs" in mpiaudit("history", "prune", pages, "--keep=1").out


def test_damage_to_an_old_night_is_shown_and_stops_nothing(night, pages, mpiaudit):
    for name in "12":
        night(f"--night={name}")
    (pages / "nights/2/a/audit.json").write_text("{")
    (pages / "nights/2/b/result.json").write_text("")
    outcome = night("--night=3")
    assert [cell["baseline"]["night"] for cell in outcome.cells.values()] == ["1", "1"]
    assert "Not compared with 2" in outcome.cells["a"]["reasons"][0]
    assert "result.json cannot be read" in Page((pages / "nights/2/index.html").read_text()).text
    assert mpiaudit("history", "report", pages, "--night=2").code == 4


def test_a_regression_persists_in_a_cell_that_never_passed_or_lost_its_baseline(
    night, edit_b, bloat_b, pages, mpiaudit
):
    def verdict(name):
        return night(f"--night={name}", "--only=b").json["verdict"]

    edit_b(more="policy: {max_file_size: 1 kB}")
    assert verdict(1) == "fail"
    bloat_b()
    assert [verdict(2), verdict(3)] == ["fail", "fail"]
    (pages / "nights/1/b/result.json").write_text("")
    assert [verdict(4), verdict(5)] == ["incomplete", "incomplete"]
    assert "Its baseline is lost" in (pages / "index.html").read_text()
    mpiaudit("history", "accept", pages, "b")
    assert verdict(6) == "pass"


def test_a_toolchain_package_that_changed_is_named(night, pages):
    night("--night=1", "--only=a")
    saved = pages / "nights/1/a/audit.json"
    audit = json.loads(saved.read_text())
    packages = audit["provenance"]["toolchain"]["packages"]
    installed, packages["gcc-12"] = packages["gcc-12"], "12.1.0-1"
    saved.write_text(json.dumps(audit))
    assert night("--night=2", "--only=a").cells["a"]["baseline"]["inputs"] == [
        {"kind": "toolchain", "name": "gcc-12", "old": "12.1.0-1", "new": installed}
    ]
    assert "toolchain gcc-12: 12.1.0-1 →" in (pages / "index.html").read_text()


def test_a_missing_night_cell_or_audit_is_named(mpiaudit, night):
    assert "contains no nights" in mpiaudit("history", "report", ".").err
    night("--only=a")
    for arguments, message in (
        (["accept", "out/m", "b"], "b has no audit to accept"),
        (["accept", "out/m", "c"], "there is no cell c"),
        (["report", "out/m", "--night=never"], "has no night never"),
        (["report", "out/m", "--night=../x"], "is not a name"),
    ):
        outcome = mpiaudit("history", *arguments)
        assert (outcome.code, message in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("sizes", "marked"),
    [([10, 66, 50], {}), ([10, 400], {"1": 40}), ([10, 2000, 50], {"1": 40}), ([10], {})],
)
def test_only_a_library_far_over_the_median_is_marked(sizes, marked):
    cells = [
        SimpleNamespace(cell=str(number), measures=SimpleNamespace(library_bytes=size))
        for number, size in enumerate(sizes)
    ]
    assert outliers(cells) == marked
