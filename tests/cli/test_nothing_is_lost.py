"""Check that no command destroys a user's file, even when it fails."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from auditor.core.files import write_text
from auditor.spec.waivers import load_waivers
from tests.support.binaries import library
from tests.support.results import imb
from tests.support.runs import audited_run, small_mpi

BLOAT = "const char table[%d] = {1};"
COMMAND = [sys.executable, "-m", "auditor"]


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "audit r/install --json r/install/lib/libmpi.so.12",
        "audit r/install --html link",
        "audit r --json r/audit.json",
        "audit r/install --baseline last --html last/audit.json",
        "audit r/install --build-log logs --json logs/make.log",
        "audit r/install --variant v.yaml --json toolchain.yaml",
        "build --variant v.yaml --html fix.patch",
        "diff last r --json last/audit.json",
        "matrix m.yaml --json w.yaml",
        "matrix m.yaml --html v.yaml",
        "signoff check r --checklist c.yaml --json w.yaml",
        "signoff check r --checklist c.yaml --html imb.txt",
        "signoff check r --checklist c.yaml --junit last/audit.json",
        "signoff check r --checklist c.yaml --sarif r/audit.json",
        "signoff approve r --checklist c.yaml --by me --markdown r/install/bin/mpiexec",
    ],
)
def test_no_report_replaces_an_indirect_input(command, mpiaudit, write, tmp_path):
    audited_run(mpiaudit, "r")
    audited_run(mpiaudit, "last", source="int other;")
    (tmp_path / "link").symlink_to("r/install/lib/libmpi.so")
    for name, text in {
        "logs/make.log": "gcc -c a.c\n",
        "toolchain.yaml": "extends: cpu",
        "fix.patch": "a patch",
        "v.yaml": "toolchain: toolchain.yaml\nmpich: {patches: fix.patch}",
        "w.yaml": "waivers: []",
        "m.yaml": "matrix: {variant: v.yaml}\nwaivers: w.yaml",
        "imb.txt": imb(),
        "c.yaml": "variants: a\nwaivers: w.yaml\nbaseline: last\nevidence: {x: {files: imb.txt}}",
    }.items():
        write(text, name)
    before = contents(tmp_path)
    outcome = mpiaudit(*command.split())
    assert (outcome.code, "would replace" in outcome.err) == (2, True), outcome.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("option", ["--json", "--html", "--markdown", "--junit", "--sarif"])
def test_an_earlier_report_in_the_audited_directory_is_replaced(option, mpiaudit, tmp_path):
    small_mpi(tmp_path)
    assert [mpiaudit("audit", ".", option, "report").code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["audit.json", "variant.yaml", "logs/build.log", "install/new"])
def test_no_command_writes_over_a_runs_files(name, mpiaudit, variant, tmp_path):
    mpiaudit("build", "--variant", variant, "--out=out")
    before = contents(tmp_path / "out")
    outcome = mpiaudit("audit", library(tmp_path / "x.so"), f"--json=out/tiny/latest/{name}")
    assert (outcome.code, "the run's file" in outcome.err) == (2, True)
    assert contents(tmp_path / "out") == before


def test_a_users_file_named_latest_is_kept(mpiaudit, variant, write):
    notes = write("mine", "out/tiny/latest")
    assert mpiaudit("build", "--variant", variant, "--out=out").code == 2
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("spelling", ["last.json", "./link.json"])
def test_a_failing_audit_keeps_its_baseline(spelling, mpiaudit, tmp_path):
    small_mpi("old")
    small_mpi("new", source=BLOAT % 3_000_000)
    mpiaudit("audit", "old", "--json=last.json")
    (tmp_path / "link.json").symlink_to("last.json")
    good = (tmp_path / "last.json").read_bytes()
    for _ in range(2):
        outcome = mpiaudit("audit", "new", "--baseline=last.json", f"--json={spelling}")
        assert (outcome.code, "Baseline not renewed" in outcome.out) == (1, True)
    assert (tmp_path / "last.json").read_bytes() == good


def test_small_increases_add_up_against_a_renewed_baseline(mpiaudit):
    codes = []
    for step, size in enumerate((20_000_000, 21_800_000, 23_700_000)):
        small_mpi("mpi", source=BLOAT % size)
        baseline = ["--baseline=last.json"] if step else []
        codes.append(mpiaudit("audit", "mpi", *baseline, "--json=last.json").code)
    assert codes == [0, 0, 1]
    assert mpiaudit("audit", "mpi", "--baseline=last.json").code == 0


def test_a_failed_write_through_a_link_leaves_the_old_file(tmp_path):
    small_mpi(tmp_path / "mpi")
    (target := tmp_path / "kept.html").write_text("old")
    target.chmod(0o600)
    (tmp_path / "link").symlink_to(target)
    argv = [*COMMAND, "audit", tmp_path / "mpi", "--html", tmp_path / "link"]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    failed = subprocess.run(argv, capture_output=True, check=False, preexec_fn=limit)
    assert (failed.returncode, target.read_text()) == (2, "old")
    subprocess.run(argv, capture_output=True, check=True)
    assert (tmp_path / "link").is_symlink()
    assert ("PASS" in target.read_text(), target.stat().st_mode & 0o777) == (True, 0o600)


def test_one_output_that_fails_leaves_the_others_as_they_were(mpiaudit, write):
    small_mpi("mpi")
    old = write("old", "old.json")
    assert mpiaudit("audit", "mpi", "--json=old.json", "--html=/dev/full").code == 2
    assert old.read_text() == "old"


def test_standard_output_by_name_is_written_to_and_not_replaced(tmp_path):
    small_mpi(tmp_path / "mpi")
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as stream:
        argv = [*COMMAND, "audit", tmp_path / "mpi", "--markdown=/dev/stdout"]
        subprocess.run(argv, stdout=stream, check=True)
    assert log.read_text().startswith("earlier\n## PASS")


def test_a_file_is_synced_before_it_is_renamed_and_its_directory_after(tmp_path, monkeypatch):
    synced, target = [], tmp_path / "result"

    def fsync(descriptor):
        synced.append((Path(f"/proc/self/fd/{descriptor}").is_dir(), target.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    write_text(target, "text")
    assert synced == [(False, False), (True, True)]


def test_a_runs_install_is_synced_before_it_is_published(mpiaudit, variant, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append(Path(f"/proc/self/fd/{fd}").readlink())
    )
    assert mpiaudit("build", "--variant", variant, "--out=out").code == 0
    assert any(path.match("out/tiny/.*.partial/install/lib/libmpi.so.12") for path in synced)


def test_concurrent_writers_of_waivers_lose_nothing(mpiaudit, tmp_path):
    for number in range(4):
        library(tmp_path / f"{number}/lib{number}.so", "-Wl,-z,execstack")
    options = ["--owner=me", "--reason=known", f"--to={tmp_path}/w.yaml"]
    # Without a lock, the delay would make every writer read the file before any writes it.
    slow = (
        "import time, auditor.pipeline.waivers as a; add = a._append;"
        "a._append = lambda *args: (time.sleep(0.5), add(*args));"
        "from auditor.cli.main import main; main()"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", slow, "waivers", "write", str(number), *options])
        for number in range(4)
    ]
    assert [writer.wait() for writer in writers] == [0] * 4
    waived = {waiver.path for waiver in load_waivers(tmp_path / "w.yaml")}
    assert waived == {f"lib{number}.so" for number in range(4)}
    assert not list(tmp_path.glob(".*"))


def test_findings_are_split_over_waivers_when_there_are_too_many(mpiaudit, tmp_path):
    small_mpi("mpi", "-Wl,-z,execstack")
    saved = mpiaudit("audit", "mpi", "--json=-").json
    (finding,) = (f for f in saved["findings"] if f["rule"] == "exec-stack")
    saved["findings"] = [finding | {"subject": f"s{number}"} for number in range(10_002)]
    (tmp_path / "a.json").write_text(json.dumps(saved))
    assert mpiaudit("waivers", "write", "a.json", "--owner=me", "--reason=known").code == 0
    assert len(load_waivers(tmp_path / "waivers.yaml")) == 10_002


def test_a_build_that_regressed_does_not_become_the_baseline(mpiaudit, variant):
    def code(*options):
        return mpiaudit("build", "--variant", variant, "--out=out", *options).code

    grow = f"""--set=mpich.configure_args=['BEFORE=echo "{BLOAT % 3_000_000}" >> mpi.c']"""
    assert code() == 0
    assert [code(grow, "--baseline=out/tiny/latest") for _ in range(2)] == [1, 1]


def test_auditing_a_run_again_keeps_its_first_baseline(mpiaudit, variant):
    mpiaudit("build", "--variant", variant, "--out=out")
    built = mpiaudit(
        "build", "--variant", variant, "--out=out", "--baseline=out/tiny/latest", "--json=-"
    )
    again = mpiaudit("audit", "out/tiny/latest", "--json=-")
    assert json.loads(again.out)["reference"] == json.loads(built.out)["reference"] is not None


@pytest.mark.parametrize("command", ["cache list", "doctor"])
def test_commands_that_audit_nothing_replace_no_record(command, mpiaudit, write, cache):
    audited_run(mpiaudit, "r")
    write("variants: a", "c.yaml")
    mpiaudit("signoff", "approve", "r", "--checklist=c.yaml", "--by=me")
    record = Path("signoff.json").read_bytes()
    outcome = mpiaudit(*command.split(), "--json=signoff.json")
    assert (outcome.code, Path("signoff.json").read_bytes()) == (2, record)
