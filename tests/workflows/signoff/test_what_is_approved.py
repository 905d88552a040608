"""A sign-off approves exactly what was checked. These runs need no container."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from auditor.core.files import file_digest
from auditor.workflows.run import pack
from tests.support.binaries import library
from tests.support.results import imb, osu
from tests.support.runs import audited_run


@pytest.fixture
def run(mpiaudit):
    return audited_run(mpiaudit, "r")


@pytest.fixture
def check(signoff):
    def run_check(*arguments, **options):
        return signoff(*arguments, **{"variants": "a", "runs": "r"} | options)

    return run_check


@pytest.fixture
def approve(check):
    return lambda *arguments, **options: check("--by=me", *arguments, command="approve", **options)


def repack(tarball, edit):
    with tarfile.open(tarball) as old:
        members = [(m, old.extractfile(m).read() if m.isfile() else b"") for m in old]
    with tarfile.open(tarball, "w:gz") as new:
        for member, content in edit(members):
            new.addfile(member, io.BytesIO(content))


def with_mode(name, mode):
    def edit(members):
        return [(m.replace(mode=mode) if m.name.endswith(name) else m, c) for m, c in members]

    return lambda tarball: repack(tarball, edit)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-6]),
        lambda path: path.write_bytes(path.read_bytes()[:-8] + bytes(8)),
        lambda path: path.write_bytes(path.read_bytes() * 2),
        lambda path: repack(path, lambda members: members[:-1]),
        lambda path: repack(path, lambda members: [*members, members[-1]]),
        lambda path: path.rename(path.with_name("a.tar.xz")).write_text("no tarball"),
        with_mode("mpiexec", 0o644),
        with_mode("libmpi.so.12", 0o4755),
        with_mode("opt/mpich", 0o777),
        with_mode("opt/mpich", 0o700),
        lambda path: path.rename(path.with_name("a.txz")).write_text("no tarball"),
    ],
)
def test_a_tarball_is_read_to_its_end_and_must_match(run, check, damage):
    pack(run / "install", "/opt/mpich", run / "a.tar.gz")
    assert check().code == 0
    damage(run / "a.tar.gz")
    assert list(check().unmet) == ["a: unchanged since its audit"]


def test_a_mode_that_changes_after_the_audit_or_the_approval(run, check, approve):
    launcher = run / "install/bin/mpiexec"
    launcher.chmod(0o600)
    assert check().unmet == {
        "a: unchanged since its audit": "bin/mpiexec has the mode 0600, not 0755"
    }
    launcher.chmod(0o755)
    approve()
    shutil.copytree(run / "install", "deployed", symlinks=True)
    for root, options in ((Path("deployed"), ["--install=a=deployed"]), (run / "install", [])):
        assert check(*options, command="verify").code == 0
        (root / "lib").chmod(0o777)
        assert check(*options, command="verify").code == 1


def test_a_copy_may_have_the_tarballs_modes(mpiaudit, check, approve):
    umask = os.umask(0o077)
    try:
        run = audited_run(mpiaudit, "r")
    finally:
        os.umask(umask)
    pack(run / "install", "/opt/mpich", run / "a.tar.gz")
    assert approve().code == 0
    subprocess.run(["tar", "-xpf", run / "a.tar.gz"], check=True)
    assert check("--install=a=opt/mpich", command="verify").code == 0


@pytest.mark.parametrize("name", ["variant.yaml", "provenance.json"])
def test_the_variant_and_provenance_are_part_of_the_record(name, mpiaudit, variant, signoff):
    mpiaudit("build", "--variant", variant, "--out=out")
    options = {"variants": "tiny", "runs": "out"}
    (build,) = signoff("--by=me", command="approve", **options).json["builds"]
    assert (build["spec"]["toolchain"], build["provenance"]["engine"]) == ("cpu", "bwrap")
    path = Path("out/tiny/latest", name)
    path.write_text(path.read_text().replace("4.1.1", "4.1.2"))
    assert list(signoff(command="verify", **options).unmet) == ["tiny: as approved"]
    assert list(signoff(**options).unmet) == ["tiny: unchanged since its audit"]


def test_an_approval_is_recorded_only_if_its_reports_were_written(run, approve):
    assert approve("--html=/dev/full").code == 2
    assert sorted(path.name for path in (*Path().iterdir(), *run.iterdir())) == [
        *("audit.json", "install", "r", "release.yaml")
    ]


@pytest.mark.parametrize("command", ["signoff check r --checklist=release.yaml", "audit r/install"])
def test_no_report_replaces_a_record(run, approve, mpiaudit, command):
    approve()
    record = Path("signoff.json").read_bytes()
    outcome = mpiaudit(*command.split(), "--html=signoff.json")
    assert (outcome.code, Path("signoff.json").read_bytes()) == (2, record)


def test_only_one_concurrent_approval_succeeds(run, write):
    write("variants: a", "c.yaml")
    # The delay lets every approver see that the path is free before any of them writes it.
    slow = (
        "import time, auditor.workflows.signoff.record as r; real = r.with_approval;"
        "r.with_approval = lambda *a, **k: (time.sleep(2), real(*a, **k))[1];"
        "from auditor.cli.main import main; main()"
    )
    argv = [sys.executable, "-c", slow, "signoff", "approve", "r", "--checklist=c.yaml", "--by"]
    approvers = {name: subprocess.Popen([*argv, name]) for name in ("one", "two", "three")}
    winners = [name for name, process in approvers.items() if process.wait() == 0]
    assert winners == [json.loads(Path("signoff.json").read_text())["approval"]["by"]]


def test_verify_says_first_that_a_record_is_unsigned(run, approve, mpiaudit):
    approve()
    outcome = mpiaudit("signoff", "verify")
    assert (outcome.code, "The record is unsigned" in outcome.out.split("\npassed")[0]) == (0, True)


@pytest.mark.parametrize("level", ["off", "note"])
def test_a_rule_that_was_weakened_must_be_confirmed(mpiaudit, approve, level):
    setting = f"--set=policy.severity={{exec-stack: {level}, debug-info: off}}"
    audited_run(mpiaudit, "r", setting, flags=["-Wl,-z,execstack"])
    assert list(approve().unmet) == ["By hand: a.rules"]
    record = approve("--confirm=a.rules")
    notices = " ".join(record.json["notices"])
    assert (record.code, f"exec-stack: {level}" in notices, "debug-info" in notices) == (
        0,
        True,
        True,
    )


def test_an_experiment_must_be_confirmed(night, signoff):
    night("", "--set=mpich.version=4.1.1", "--set=policy.max_file_size=9MB")
    outcome = signoff(variants="a")
    assert outcome.json["notices"] == ["a was built with --set policy.max_file_size=9000000."]
    night("", "--set=mpich.fortran=false")
    assert signoff(variants="a").unmet == {
        "By hand: a.set": "a was built with --set mpich.fortran=false."
    }
    assert (outcome.code, signoff("--confirm=a.set", variants="a").code) == (0, 0)


def test_killed_newer_and_other_runs_are_shown_first(night, signoff, mpiaudit):
    night("--refuse", "--night=1")
    outcome = signoff("--by=me", variants="a", command="approve")
    assert "b is not in the checklist, and did not pass" in outcome.json["notices"][0]
    night("", "--night=2")
    assert "a has a newer run" in signoff("--night=1", variants="a").json["notices"][0]
    assert "a has a newer run" in mpiaudit("signoff", "verify").out
    Path("out/m/runs/a/.20000101T000000Z.partial").mkdir()
    assert signoff().code == 0
    Path("out/m/runs/a/.29990101T000000Z.partial").mkdir()
    assert list(signoff().unmet) == ["By hand: a.unfinished"]


def test_an_audit_that_is_incomplete_is_not_approved(mpiaudit, check):
    run = audited_run(mpiaudit, "r", "--set=policy.max_size_of={libmpi: 1 kB}")
    assert check().statuses["a: audit"] == "unknown"
    saved = json.loads((run / "audit.json").read_text())
    saved["verdict"] = "pass"
    for saved_check in saved["checks"]:
        del saved_check["asked_by"]
    (run / "audit.json").write_text(json.dumps(saved))
    assert check().statuses["a: audit"] == "unknown"


def dated_imb(days, machine="x86_64"):
    date = time.asctime(time.gmtime(time.time() + days * 86400))
    return f"#    Intel(R) MPI Benchmarks 2021.11\n# Date : {date}\n# Machine : {machine}\n{imb()}"


@pytest.mark.parametrize("variant", ["", ", variant: a"])
@pytest.mark.parametrize(
    ("text", "age", "message"),
    [
        (lambda: dated_imb(0), 0, None),
        (lambda: dated_imb(-0.4), 0, None),
        (lambda: dated_imb(-2), 0, "before this build"),
        (lambda: dated_imb(0, "ppc64le"), 0, "ran on ppc64le"),
        (osu, 3600, "before this build"),
    ],
)
def test_evidence_must_be_from_this_build(run, check, write, text, age, message, variant):
    os.utime(write(text(), "run.txt"), (time.time() - age,) * 2)
    unmet = check(checklist=f"evidence: {{x: {{files: run.txt{variant}}}}}").unmet
    assert message in unmet["Evidence: x"] if message else not unmet


@pytest.mark.parametrize(
    ("libraries", "message"),
    [
        (lambda digests: digests, None),
        (lambda digests: digests | {"/usr/lib/libc.so.6": "c" * 64}, None),
        (
            lambda digests: digests | {"/usr/lib/libucp.so.0.1": "0" * 64},
            "a different libucp.so.0.1",
        ),
        (
            lambda digests: {"libmpi.so.12": digests["libmpi.so.12"]},
            "lacked this build's lib/libucp",
        ),
        (lambda digests: None, "does not record which other libraries"),
    ],
)
def test_a_measurement_must_have_used_this_builds_libraries(
    mpiaudit, check, write, libraries, message
):
    library(Path("r/install/lib/libucp.so.0"))
    lib = audited_run(mpiaudit, "r") / "install/lib"
    digests = {name: file_digest(lib / name) for name in ("libmpi.so.12", "libucp.so.0")}
    measurement = {
        "name": "x",
        "where": "host",
        "machine": "x86_64",
        "cores": 2,
        "library": "libmpi",
    }
    measurement |= {"library_sha256": digests["libmpi.so.12"], "libraries": libraries(digests)}
    measurement["probes"] = [{"name": "datatypes", "status": "passed"}]
    saved = mpiaudit("evidence", write(imb(), "imb.txt"), "--json=-").json
    write(json.dumps(saved | {"measurements": [measurement]}), "m.json")
    unmet = check(checklist="evidence: {x: {files: m.json, variant: a}}").unmet
    assert message in unmet["Evidence: x"] if message else not unmet


@pytest.mark.parametrize("copy", [str, lambda text: "On Monday:\r\n" + text.replace("\n", "\r\n")])
def test_evidence_is_not_its_own_baseline(run, check, write, copy):
    write(imb(), "before.txt")
    write(copy(imb()), "now.txt")
    outcome = check(checklist="evidence: {x: {files: now.txt, baseline: before.txt}}")
    assert "a copy" in outcome.unmet["Evidence: x"]


def test_a_copy_of_the_release_is_not_a_baseline(run, check):
    shutil.copytree(run, "last", symlinks=True)
    outcome = check("--baseline=last")
    assert (outcome.code, "is the run itself" in outcome.err) == (2, True)


def test_measuring_an_approved_run_leaves_it_as_it_was(mpiaudit, variant, signoff):
    mpiaudit("build", "--variant", variant, "--out=out")
    signoff("--by=me", command="approve", variants="tiny", runs="out")
    mpiaudit("measure", "out/tiny/latest", "--out=out")
    assert len(list(Path("out/measurements").glob("*/measurement.json"))) == 1
    assert signoff(command="verify", variants="tiny").code == 0


def test_a_later_audit_of_the_release_is_not_a_baseline(run, check, mpiaudit):
    Path("link").symlink_to("r")
    mpiaudit("audit", "link/install", "--set=name=a", "--json=again.json")
    assert "is the run itself" in check("--baseline=again.json").err


def test_a_build_that_was_interrupted_must_be_confirmed(mpiaudit, variant, signoff, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    build = "build", "--variant", variant, "--out=out"
    mpiaudit(*build)
    with monkeypatch.context() as patch:
        patch.setattr("auditor.core.run_directory.RunDirectory.publish", interrupt)
        assert mpiaudit(*build).code != 0
    assert list(signoff(variants="tiny", runs="out").unmet) == ["By hand: tiny.unfinished"]
    mpiaudit(*build)
    assert signoff(variants="tiny", runs="out").code == 0


def test_raised_limits_are_shown_to_the_approver(mpiaudit, check):
    audited_run(mpiaudit, "r", "--set=policy={max_growth: 500%, limits: {debug-info: 9 GB}}")
    notices = " ".join(check().json["notices"])
    assert ("size-regression: from 500%" in notices, "debug-info: from" in notices) == (True, True)


def test_empty_and_world_writable_directories_are_checked(run, check, approve):
    (empty := run / "install/etc").mkdir()
    empty.chmod(0o777)
    assert "anyone can write" in check().unmet["a: unchanged since its audit"]
    empty.chmod(0o755)
    assert approve().code == 0
    empty.rmdir()
    assert "etc is missing" in check(command="verify").unmet["a: as approved"]


def test_saving_old_evidence_does_not_make_it_new(run, check, write, mpiaudit):
    os.utime(write(osu(), "run.txt"), (time.time() - 3600,) * 2)
    mpiaudit("evidence", "run.txt", "--json=saved.json")
    unmet = check(checklist="evidence: {x: {files: saved.json}}").unmet
    assert "before this build" in unmet["Evidence: x"]
