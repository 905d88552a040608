"""A matrix changes and removes only the files that it created, and keeps signed-off runs."""

import shutil
from pathlib import Path

import pytest

from auditor.core.run_directory import SIGNED_OFF

ONE_CELL = "matrix: {include: [{variant: other.yaml, name: b}]}"


@pytest.fixture
def one_cell(night, write):
    write(ONE_CELL, "m.yaml")
    write("variants: b", "c.yaml")
    return night


@pytest.fixture
def night_with_size(one_cell, edit_b):
    def run(size, name):
        edit_b(before=f'echo "const char table[{size}] = {{1}};" >> mpi.c')
        return one_cell(f"--night={name}")

    return run


def test_the_users_own_files_under_out_stay(one_cell, write, edit_b, tmp_path):
    mine = [write("mine", f"out/m/work/{name}") for name in ("patches/fix.patch", "old/b.output")]
    (empty := tmp_path / "out/m/work/empty").mkdir()
    assert one_cell("--night=n").code == 0
    mine += [write("mine", "out/m/site/nights/n/b/notes.txt"), write("mine", "out/m/work/n/notes")]
    edit_b(before="true")
    assert one_cell("--night=n").code == 0
    assert ({path.read_text() for path in mine}, empty.is_dir()) == ({"mine"}, True)
    assert one_cell().json["night"] != "n"


@pytest.mark.parametrize("name", ["work/n/fix.patch", "site/index.html"])
def test_a_path_that_the_user_created_is_refused(name, one_cell, mpiaudit, write):
    mine = write("mine", f"out/m/{name}")
    outcome = mpiaudit("matrix", "m.yaml", "--out=out", "--night=n")
    assert (outcome.code, mine.read_text()) == (2, "mine")
    assert "mpiaudit did not create" in outcome.err


def test_a_merge_keeps_the_users_front_page(one_cell, mpiaudit, write):
    one_cell()
    mine = write("<title>Our group</title>", "public/index.html")
    assert mpiaudit("history", "merge", "out", "--into=public").code == 2
    assert mine.read_text() == "<title>Our group</title>"


@pytest.mark.parametrize(
    ("record", "is_marked"), [("far/away/r.json", True), ("out/m/r.json", False)]
)
def test_pruning_keeps_what_was_signed_off(record, is_marked, one_cell, mpiaudit, tmp_path):
    one_cell("--night=1")
    options = "--checklist=c.yaml", "--by=me", f"--record={record}"
    assert mpiaudit("signoff", "approve", "out/m", *options).code == 0
    if not is_marked:
        (tmp_path / "out/m/runs/b/latest" / SIGNED_OFF).unlink()
    one_cell("--night=2")
    one_cell("--night=3")
    outcome = mpiaudit("history", "prune", "out/m", "--keep=1")
    assert ("Removed 1 run" in outcome.out, "was signed off" in outcome.out) == (True, True)
    assert mpiaudit("signoff", "verify", record).code == 0


@pytest.mark.parametrize("name", ["notes.txt", "logs/notes.txt", "install/lib/notes.txt"])
def test_pruning_keeps_what_the_user_put_among_the_runs(name, one_cell, mpiaudit, tmp_path):
    first = tmp_path / "out/m" / one_cell("--night=1").cells["b"]["run"]
    copy = shutil.copytree(first, f"{first}-backup", symlinks=True)
    (first / name).write_text("mine")
    one_cell("--night=2")
    assert name in mpiaudit("history", "prune", "out/m", "--keep=1").out
    assert [(tmp_path / run / "install").is_dir() for run in (first, copy)] == [True, True]


def test_growth_in_small_steps_fails_until_it_is_accepted(night_with_size, mpiaudit):
    assert [night_with_size(20_000_000, 1).code, night_with_size(21_800_000, 2).code] == [0, 0]
    third = night_with_size(23_700_000, 3)
    assert "since night 1 (the first good one)" in third.cells["b"]["reasons"][0]
    mpiaudit("history", "accept", "out/m", "b")
    assert (third.code, night_with_size(25_800_000, 4).code) == (1, 0)


def test_growth_counts_from_the_last_release(night_with_size, mpiaudit):
    night_with_size(20_000_000, 1)
    night_with_size(21_800_000, 2)
    assert mpiaudit("signoff", "approve", "out/m", "--checklist=c.yaml", "--by=me").code == 0
    assert night_with_size(23_700_000, 3).code == 0
    assert "since night 2 (signed off)" in night_with_size(25_800_000, 4).cells["b"]["reasons"][0]


def test_an_experiment_is_not_a_baseline_for_an_ordinary_night(one_cell):
    one_cell("--night=1")
    one_cell("--night=2", "--set=policy.max_growth=900%")
    assert one_cell("--night=3").cells["b"]["baseline"]["night"] == "1"


def test_an_edited_toolchain_reruns_its_cells(one_cell, mpiaudit, write):
    write("extends: cpu", "base.yaml")
    write("extends: base.yaml", "toolchain.yaml")
    write("extends: tiny.yaml\ntoolchain: toolchain.yaml", "other.yaml")
    one_cell("--night=n")

    def action():
        plan = mpiaudit("matrix", "m.yaml", "--out=out", "--night=n", "--dry-run", "--json=-")
        return plan.json["cells"][0]["action"]

    assert action() == "keep"
    write("extends: cpu\ncompilers: {cc: gcc-12}", "base.yaml")
    assert action() == "build"


def test_a_cell_that_was_signed_off_is_not_run_again(one_cell, mpiaudit, edit_b):
    one_cell("--night=n")
    mpiaudit("signoff", "approve", "out/m", "--checklist=c.yaml", "--by=me")
    edit_b(before="true")
    outcome = mpiaudit("matrix", "m.yaml", "--out=out", "--night=n")
    assert (outcome.code, "was signed off" in outcome.err) == (2, True)


def test_prepare_does_not_replace_the_users_log(one_cell, mpiaudit, write):
    one_cell("--prepare")
    logs = list(Path("out/m/preparation").iterdir())
    mine = write("mine", logs[0])
    assert mpiaudit("matrix", "m.yaml", "--out=out", "--prepare", "--night=n").code == 2
    assert mine.read_text() == "mine"
