"""Check which output paths are refused, and that no report is lost."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.binaries import library

INPUTS = {
    "base.yaml": "extends: cpu-ucx\n",
    "mine.yaml": "extends: base.yaml\n",
    "kept": "waivers: []\n",
    "signoff.json.sig": "a signature\n",
}


@pytest.fixture
def libx(tmp_path):
    return library(tmp_path / "libx.so")


@pytest.mark.parametrize(
    "command",
    [
        "audit libx.so --json libx.so",
        "audit libx.so --variant mine.yaml --markdown base.yaml",
        "audit libx.so --peer kept --sarif kept",
        "audit libx.so --baseline kept --html kept",
        "audit libx.so --build-log kept --junit kept",
        "build --variant mine.yaml --waivers kept --json kept",
        "diff libx.so kept --json kept",
        "evidence libx.so --waivers kept --html kept",
        "forecast --variant mine.yaml --json mine.yaml",
        "matrix kept --json kept",
        "measure --prefix . --baseline kept --html kept",
        "signoff check . --checklist kept --junit kept",
        "signoff approve . --checklist release --by me --key kept --json kept",
        "signoff verify --html signoff.json.sig",
    ],
)
def test_a_report_replaces_no_input(command, mpiaudit, libx, write):
    files = [libx, *(write(text, name) for name, text in INPUTS.items())]
    before = [file.read_bytes() for file in files]
    outcome = mpiaudit(*shlex.split(command))
    assert (outcome.code, "would replace the input" in outcome.err) == (2, True)
    assert [file.read_bytes() for file in files] == before


def test_a_saved_baseline_can_be_renewed(mpiaudit, libx):
    mpiaudit("audit", libx, "--json", "last.json")
    assert mpiaudit("audit", libx, "--baseline", "last.json", "--json", "last.json").code == 0


def test_two_spellings_of_one_file_are_refused(mpiaudit, libx, tmp_path):
    outcome = mpiaudit("audit", libx, "--json", "out", "--html", tmp_path / "out")
    assert (outcome.code, outcome.err) == (2, "mpiaudit: --json and --html name the same place\n")


@pytest.mark.parametrize("option", ["--json", "--waivers"])
def test_a_link_to_itself_is_bad_usage(option, mpiaudit, libx, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    outcome = mpiaudit("audit", libx, option, "loop")
    assert (outcome.code, "symbolic links" in outcome.err) == (2, True)


@pytest.mark.parametrize("options", [[], ["--json", "-"]])
def test_a_closed_pipe_affects_neither_the_report_nor_the_exit_code(options, libx, tmp_path):
    page = tmp_path / "report.html"
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        command = [sys.executable, "-m", "auditor", "audit", libx, "--html", page, *options]
        outcome = subprocess.run(command, stdout=pipe, check=False)
    assert (outcome.returncode, page.exists()) == (0, True)
