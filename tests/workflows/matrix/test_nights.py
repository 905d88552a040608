import json
import os
import pty
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from tests.support.pages import Page, reached_from
from tests.support.workplace import MPIAUDIT, sleeping, until


@pytest.fixture
def marker():
    return f"600.{time.time_ns()}"


@contextmanager
def running(*arguments, **streams):
    argv = ["env", "--default-signal", MPIAUDIT, "matrix", "m.yaml", "--out=out", *arguments]
    with subprocess.Popen(argv, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_regression_is_named_with_its_input_until_it_is_accepted(night, bloat_b, pages, mpiaudit):
    first = night()
    assert (first.code, first.verdicts) == (0, ["pass", "pass"])
    assert "a: started on" in first.err
    bloat_b()
    second, good = night(), first.json["night"]
    assert (second.code, second.verdicts) == (1, ["pass", "fail"])
    assert [cell["measures"]["cached"] for cell in second.cells.values()] == [True, False]
    assert second.cells["b"]["reasons"][0].startswith("size-regression in lib/libmpi.so.12: Grew")
    assert [change["name"] for change in second.cells["b"]["baseline"]["inputs"]] == [
        "mpich.configure_args"
    ]
    text = Page((pages / "index.html").read_text()).text
    for phrase in ("Now fails.", f"Changed since {good}: spec mpich.configure_args", "the median"):
        assert phrase in text
    audit = json.loads((pages.parent / "runs/b/latest/audit.json").read_text())
    assert (audit["verdict"], audit["baseline"]) == ("fail", good)

    third = night("--html=latest.html")
    assert (third.code, third.cells["b"]["baseline"]["night"]) == (1, good)
    assert "New since last night Nothing." in " ".join(
        Page((pages / "index.html").read_text()).text.split()
    )
    reached = reached_from(pages / "index.html")
    assert reached == {path for path in pages.rglob("*") if path.suffix in (".html", ".txt")}
    assert reached <= reached_from(pages.parents[2] / "latest.html")
    assert len(list(pages.glob("logs/*"))) == 3

    assert mpiaudit("history", "accept", "out/m", "b").code == 0
    fourth = night()
    assert (fourth.code, fourth.cells["b"]["baseline"]["night"]) == (0, third.json["night"])
    assert "Passes again." in fourth.err


def test_one_failure_stops_nothing_and_names_the_source_that_changed(night, source, write, pages):
    night("--only=a")
    write("not C <script>\n", f"{source.name}/mpi.c")
    write("toolchain: cpu\nmpich: {patches: gone.patch}", "other.yaml")
    outcome = night("--html=page.html")
    assert (outcome.code, outcome.verdicts) == (3, ["error", "error"])
    broken = outcome.cells["a"]
    assert "failed in phase 'make'" in broken["reasons"][0]
    assert [(e["kind"], e["name"]) for e in broken["baseline"]["inputs"]] == [("source", "mpich")]
    assert "not C <script>" in (pages / broken["log"]).read_text()
    page = Page((pages / "index.html").read_text())
    assert "No longer builds." in page.text
    assert "script" not in page.tags


def test_a_cell_that_runs_too_long_is_stopped_alone(night, edit_b, marker):
    night("--only=a")
    edit_b(before=f"sleep {marker}")
    outcome = night("--timeout=4s")
    assert outcome.verdicts == ["pass", "error"]
    assert "timed out after 4 s" in outcome.cells["b"]["reasons"][0]
    assert not sleeping(marker)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_after_a_signal_only_unfinished_cells_are_run(night, edit_b, marker, pages, signal_number):
    edit_b(before=f"sleep {marker} || true")
    with running("--jobs=2") as first:
        until(lambda: sleeping(marker) and any(pages.glob("nights/*/a/result.json")))
        first.send_signal(signal_number)
        assert first.wait() == {signal.SIGKILL: -9, signal.SIGINT: 130}[signal_number]
    until(lambda: not sleeping(marker))
    with running("--json=-", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as second:
        until(lambda: sleeping(marker))
        os.kill(int(*sleeping(marker)), signal.SIGTERM)
        _, err = second.communicate()
    assert second.returncode == 0
    assert "1 to run; 1 done before" in err
    assert len(list(pages.glob("nights/*"))) == 1
    for cell in "ab":
        assert len(list((pages.parent / "runs" / cell).iterdir())) == len(["its run", "latest"])
    assert not any((pages.parent / "work").iterdir())


def test_an_unfinished_night_reruns_edited_cells_and_is_abandoned_the_next_day(
    night, edit_b, marker, pages, mpiaudit
):
    edit_b(before=f"sleep {marker}")
    with running("--jobs=2"):
        until(lambda: sleeping(marker) and any(pages.glob("nights/*/a/result.json")))
        refused = mpiaudit("matrix", "m.yaml", "--out=out")
        assert (refused.code, "another mpiaudit is running" in refused.err) == (2, True)

    def actions(*arguments):
        listed = mpiaudit("matrix", "m.yaml", "--out=out", "--dry-run", "--json=-", *arguments)
        return [cell["action"] for cell in listed.json["cells"]]

    assert actions() == ["keep", "build"]
    night("--night=aside", "--only=a")
    assert actions() == ["keep", "build"]
    assert actions("--set=mpich.static=true") == ["build", "build"]
    (record,) = pages.glob("nights/2*/night.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"started": "2020-01-01T00:00Z"}))
    assert actions() == ["build", "build"]
    edit_b()
    assert night().json["night"] != record.parent.name
    assert not any((pages.parent / "work").iterdir())


def test_a_worker_that_is_killed_leaves_an_error_and_its_log(night, edit_b, marker, pages):
    edit_b(before=f"sleep {marker}")
    with running("--only=b", "--json=-", stdout=subprocess.PIPE, text=True) as process:
        until(lambda: sleeping(marker))
        worker = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(process.pid)])
        os.kill(int(worker), signal.SIGKILL)
        (cell,) = json.loads(process.communicate()[0])["cells"]
    assert (process.returncode, "was killed" in cell["reasons"][0]) == (3, True)
    assert "==> [make]" in (pages / cell["log"]).read_text()
    until(lambda: not sleeping(marker))


def test_a_terminal_gets_a_live_table(night, edit_b, marker):
    edit_b(before=f"sleep {marker}")
    terminal, child_end = pty.openpty()
    shown = b""
    with (
        running("--only=b", stderr=child_end, env=os.environ | {"TERM": "xterm"}),
        suppress(OSError),
    ):
        os.close(child_end)
        while b"make" not in shown.partition(b"0 of 1 done")[2]:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    assert b"\x1b[2K" in shown
    assert b"b: make" not in shown


def test_partial_runs_share_a_night_and_a_named_night_retries_its_errors(night, source, pages):
    assert night("--only=a").json["night"] == night("--only=b").json["night"]
    failed = night("--night=run-7", "--only=b", "--engine=docker", "--prepare")
    assert "no container engine" in failed.cells["b"]["reasons"][0]
    assert night("--night=run-7", "--prepare").verdicts == ["pass", "pass"]
    assert "0 to run; 2 done before" in night("--night=run-7").err


def test_an_error_in_an_unfinished_night_is_retried_only_if_its_job_changed(
    night, edit_b, marker, write, pages, mpiaudit
):
    edit_b(before=f"sleep {marker}")
    broken = "{variant: tiny.yaml, name: a, mpich.configure_args: --refuse}"
    write(f"matrix:\n  include: [{broken}, {{variant: other.yaml}}]", "m.yaml")
    with running("--jobs=2"):
        until(lambda: any(pages.glob("nights/*/a/result.json")))
    for more, action in (([], "keep"), (["--timeout=1h"], "build")):
        listed = mpiaudit("matrix", "m.yaml", "--out=out", "--dry-run", "--json=-", *more)
        assert listed.json["cells"][0]["action"] == action
