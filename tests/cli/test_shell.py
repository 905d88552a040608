import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from tests.support.binaries import library
from tests.support.workplace import MPIAUDIT

COLOUR = re.compile(r"\x1b\[(\d+;)*([349][0-8]|10[0-7])[;m]")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("mpiaudit si", ["signoff"]),
        ("mpiaudit audit --fail", ["--fail-on"]),
        ("mpiaudit audit --fail-on w", ["warning"]),
        (
            "mpiaudit build --variant cuda11.2",
            ["cuda11.2", "cuda11.2-bloated", "cuda11.2-glibc2.17"],
        ),
        ("mpiaudit variants show cpu", ["cpu-ucx"]),
        ("mpiaudit rules rpath-stu", ["rpath-stubs"]),
    ],
)
def test_bash_completes(line, offered):
    script = f"""
        source <(_MPIAUDIT_COMPLETE=source_bash mpiaudit)
        COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        _mpiaudit_completion mpiaudit && echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{MPIAUDIT.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert sorted(printed.split()) == offered


def run_on_terminal(*arguments, **env):
    reader, writer = pty.openpty()
    plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    env = plain | {"TERM": "xterm-256color"} | env
    shown = b""
    with subprocess.Popen([MPIAUDIT, *arguments], stdout=writer, stderr=writer, env=env):
        os.close(writer)
        # Reading a terminal raises EIO once the command has closed it.
        with suppress(OSError), os.fdopen(reader, "rb", buffering=0) as screen:
            while part := screen.read(4096):
                shown += part
    return shown.decode()


def test_no_color(tmp_path):
    faulty = library(tmp_path / "libf.so", "-Wl,-z,execstack")
    assert COLOUR.search(run_on_terminal("audit", faulty))
    shown = run_on_terminal("audit", faulty, NO_COLOR="1")
    assert "FAIL" in shown
    assert not COLOUR.search(shown)


@pytest.mark.parametrize(
    "line",
    ["audit libf.so", "rules", "rules rpath-stubs", "variants list", "matrix nightly --dry-run"],
)
def test_no_line_ends_in_spaces(line, mpiaudit, tmp_path):
    library(tmp_path / "libf.so", "-Wl,-z,execstack")
    lines = mpiaudit(*line.split()).out.splitlines()
    assert len(lines) > 3
    assert [text for text in lines if text.endswith(" ")] == []
