"""Resuming a night after a full disk, a lost worker or damaged files."""

import json
import os
import signal
import subprocess
from functools import partial

import pytest

from tests.support.faults import Gate, commands, small_disk
from tests.support.workplace import until

CLOSING = r"os.remove out/m/work/\S+\.(request|output|lock)"
# A lost worker's request is removed earlier, before its error is reported.
CLOSING_WITHOUT_REQUEST = r"os.remove out/m/work/\S+\.(output|lock)"
ONE_CELL = "matrix: {include: [{variant: tiny.yaml, name: a}]}"
kill = partial(signal.raise_signal, signal.SIGKILL)


@pytest.fixture
def start(variant, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(ONE_CELL, "m.yaml")
    with commands() as start_command:
        yield partial(start_command, "matrix", "m.yaml", "--out=out", "--json=-")


def test_a_full_output_disk_stops_the_night_and_a_rerun_finishes_it(start, tmp_path):
    with small_disk(tmp_path / "out") as disk:
        for moment in (r"open \S+night.json\S+partial", r"open \S+/a.output w"):
            outcome = start(disk=disk, at=moment, fault=disk.fill).wait()
            assert outcome.code == 3
            assert "cannot write the night: the disk is full" in outcome.err
            assert "No space left on device: 'out/m" in outcome.err
            disk.free()
        assert start(disk=disk).wait().code == 0
        assert len(list(disk.view.glob("m/site/nights/*"))) == 1


def test_a_cell_that_hit_a_full_cache_is_retried(start, cache, pages):
    toolchains = (cache / "toolchains").readlink()
    with small_disk(cache) as disk:
        (disk.view / "toolchains").symlink_to(toolchains)
        disk.fill()
        assert "the disk is full" in start(disk=disk, at=CLOSING, fault=kill).wait().err
        (saved,) = pages.glob("nights/*/a/result.json")
        assert json.loads(saved.read_text())["transient"]
        disk.free()
        assert start(disk=disk).wait().code == 0
    assert len(list(pages.glob("nights/*"))) == 1


@pytest.mark.parametrize(
    ("edit", "is_retried"),
    [
        ({}, False),
        ({"reasons": ["the disk is full: No space left on device", "cannot download"]}, False),
        ({"transient": True}, True),
    ],
    ids=["compile error", "message that sounds transient", "transient flag"],
)
def test_a_resumed_night_retries_only_transient_errors(start, source, pages, edit, is_retried):
    (source / "mpi.c").write_text("not C\n")
    assert start(at=CLOSING, fault=kill).wait().code == -signal.SIGKILL
    (saved,) = pages.glob("nights/*/a/result.json")
    first = json.loads(saved.read_text())
    assert (first["verdict"], first["transient"]) == ("error", False)
    assert "phase 'make'" in first["reasons"][0]
    saved.write_text(json.dumps(first | edit))

    outcome = start().wait()
    assert (outcome.code, outcome.json["night"]) == (3, saved.parents[1].name)
    assert ("a: started on" in outcome.err) == is_retried
    assert (outcome.json["cells"][0]["finished"] != first["finished"]) == is_retried


def test_a_cell_whose_worker_was_killed_is_retried(start, source, pages):
    gate = Gate()
    with (source / "configure").open("a") as configure:
        configure.write(f"{gate.line}\n")
    first = start(at=CLOSING_WITHOUT_REQUEST, fault=kill)
    first.until(gate.is_reached)
    os.kill(int(subprocess.check_output(["pgrep", "--parent", str(first.pid)])), signal.SIGKILL)
    assert "its process was killed" in first.wait().err
    until(lambda: not gate.is_reached())
    second = start()
    second.until(gate.is_reached)
    gate.open()
    assert second.wait().code == 0
    assert len(list(pages.glob("nights/*"))) == 1
    assert not list(pages.parent.glob("runs/a/.*"))


def test_a_result_survives_a_kill_and_a_damaged_spool(start, pages):
    assert start(at=CLOSING, fault=kill).wait().code == -signal.SIGKILL
    (result,) = pages.glob("nights/*/a/result.json")
    (spool,) = pages.parent.glob("work/*")
    for kind in ("request", "ticket", "status"):
        (spool / f"a.{kind}").write_text("{")
    outcome = start().wait()
    assert (outcome.code, "0 to run; 1 done before" in outcome.err) == (0, True)
    assert outcome.json["cells"][0]["finished"] == json.loads(result.read_text())["finished"]
    assert (pages / "index.html").exists()
    assert not spool.exists()


def test_a_flag_that_is_refused_breaks_only_its_cell(start, write):
    write("matrix: {variant: tiny.yaml, mpich.cflags: [[-O2], ['-D$(id)']]}", "m.yaml")
    cells = start("--dry-run").wait().json["cells"]
    assert [cell["action"] for cell in cells] == ["build", "fail"]
