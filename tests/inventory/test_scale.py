"""Work is counted in calls, which do not depend on the machine's load."""

import cProfile
import os
import pstats
import signal
import subprocess
import sys

import pytest

from auditor.inventory import parallel
from auditor.inventory.install import scan_install
from auditor.inventory.source import Source
from auditor.pipeline import audit
from tests.support.binaries import CALLER, named_library, program

CALLS_BACK = "int host(void); int f(void) { return host(); }"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("package")
    f = named_library(root / "lib/libfNNNN.so.1", "-g", source=CALLS_BACK)
    absent = named_library(tmp_path_factory.mktemp("elsewhere") / "libabsentNNNN.so.1")
    named_library(root / "lib/libgNNNN.so", absent, "-Wl,-rpath,/tmp/build/NNNN", source=CALLER)
    program(root / "bin/appNNNN", f, "-g", "-Wl,--allow-shlib-undefined")
    (root / "modulefiles").mkdir()
    (root / "modulefiles/NNNN").write_text("prepend-path LD_LIBRARY_PATH $top/lib\n")
    return {str(path.relative_to(root)): path.read_bytes() for path in root.glob("*/*")}


def site(root, package, copies, *, are_alike=False):
    for number in range(copies):
        tag = "NNNN" if are_alike else f"{number:04}"
        for name, content in package.items():
            path = root / f"{number}" / name.replace("NNNN", tag)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.replace(b"NNNN", tag.encode()))
    return root


@pytest.mark.parametrize("are_alike", [False, True])
def test_rules_take_no_more_work_per_file_in_a_larger_tree(
    are_alike, package, tmp_path, monkeypatch
):
    calls = []
    for copies in (2, 15, 90):
        root = site(tmp_path / f"site{copies}", package, copies, are_alike=are_alike)
        install = scan_install(Source([root]), None, None)
        monkeypatch.setattr(audit, "scan_install", lambda *_, known=install, **__: known)
        profile = cProfile.Profile()
        assert len(profile.runcall(audit.audit_install, [root]).findings) > copies
        calls.append(pstats.Stats(profile).total_calls / copies)
    # The first run only fills caches.
    assert calls[2] <= calls[1]


def test_any_number_of_processes_gives_the_same_audit(package, tmp_path, mpiaudit):
    root = site(tmp_path / "site", package, 20)
    (root / "0/lib/libagain.so").hardlink_to(root / "0/lib/libg0000.so")
    (root / "1/lib/libg0001.so").write_bytes(b"\x7fELF")
    one, three = (mpiaudit("audit", root, "--json=-", f"--jobs={n}").json for n in (1, 3))
    assert one | {"created": None} == three | {"created": None}
    assert len(one["files"]) == 81


def test_a_scanner_that_is_killed_is_incomplete(package, tmp_path, mpiaudit, monkeypatch):
    parent = os.getpid()

    def die(*_, **__):
        assert os.getpid() != parent
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(parallel, "scan_file", die)
    outcome = mpiaudit("audit", site(tmp_path / "site", package, 20), "--jobs=2")
    assert (outcome.code, "was killed" in outcome.err) == (4, True)


def test_no_scanner_outlives_its_parent(package, tmp_path):
    script = """
import os, signal, sys, auditor
from auditor.inventory import parallel
parallel.scan_file = lambda *_, **__: (os.write(1, b"!"), signal.pause())
auditor.audit(sys.argv[1], jobs=2)
"""
    argv = [sys.executable, "-c", script, site(tmp_path / "site", package, 20)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"!!"
        parent.kill()
        # The pipe ends when the last process that holds it does.
        assert parent.communicate(timeout=60)[0] == b""
