"""Sockets, pipes, link loops and other unusual entries, as audited paths and inside them."""

import json
import os
import socket
import subprocess
import sys
import tarfile

import pytest

from tests.support import packages
from tests.support.audits import audit, findings
from tests.support.binaries import library, run

LATIN = os.fsdecode(b"caf\xe9")
REPORTS = [f"--{report}=out.{report}" for report in ("json", "html", "markdown", "junit", "sarif")]


@pytest.fixture
def root(tmp_path, monkeypatch):
    directory = library(tmp_path / "root/lib/libmpi.so").parent
    # A socket's whole path must be short.
    monkeypatch.chdir(directory)
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind("socket")
    monkeypatch.chdir(tmp_path)
    os.mkfifo(directory / "libpipe.so")
    (directory / "device").symlink_to(os.devnull)
    (directory / "loop").symlink_to("loop")
    (directory / "up").symlink_to("..")
    return directory.parent


@pytest.mark.parametrize("name", ["socket", "libpipe.so", "device", "loop", "loop/x", LATIN])
@pytest.mark.parametrize("option", [[], ["root", "--build-log"]])
def test_a_path_that_is_not_a_file_is_refused(name, option, root, mpiaudit):
    # The real stderr escapes undecodable names, but pytest's does not.
    sys.stderr.reconfigure(errors="backslashreplace")
    assert mpiaudit("audit", *option, root / "lib" / name).code == 2


@pytest.mark.parametrize("is_packed", [False, True])
def test_names_that_are_not_text_reach_every_report(is_packed, root, mpiaudit, tmp_path):
    name = f"{LATIN}\n\x1b<b>"
    library(root / name / f"lib{name}.so", f"-Wl,-rpath,/build/{LATIN},-soname,{LATIN}")
    (root / name / "libcut.so").write_bytes(b"\x7fELF")
    (root / "lib" / name).symlink_to(f"absent/{name}")
    path = (packages.tarball(root) if is_packed else root).rename(tmp_path / name)
    assert mpiaudit("audit", path, *REPORTS).code == 1
    files = json.loads((tmp_path / "out.json").read_text())["files"]
    assert [file["kind"] for file in files] == ["shared-library", "unreadable", "shared-library"]
    for report in ("html", "markdown", "junit", "sarif"):
        assert "xe9" in (tmp_path / f"out.{report}").read_text()


def test_a_tree_deeper_than_the_stack_and_than_a_path_may_be(root, mpiaudit, tmp_path):
    try:
        run("mkdir", "-p", "_/" * 2100, cwd=root)
        library(root / "libx.so").rename(root / ("_/" * 1500) / "libdeep.so")
        (root / "spack.yaml").touch()
        assert mpiaudit("audit", root, *REPORTS).code == 4
    finally:
        # shutil.rmtree recurses.
        run("rm", "-rf", root / "_")
    files = json.loads((tmp_path / "out.json").read_text())["files"]
    assert [file["error"] for file in files if file["error"]] == ["File name too long"]
    assert any(file["path"].endswith("/libdeep.so") for file in files)


def test_devices_and_loops_in_a_package(root, write):
    members = {
        "dev/zero": (tarfile.CHRTYPE, ""),
        "dev/disk": (tarfile.BLKTYPE, ""),
        "lib/liba.so": (tarfile.SYMTYPE, "libb.so"),
        "lib/libb.so": (tarfile.SYMTYPE, "liba.so"),
        "d/" * 2000 + "file": "x",
    }
    result = audit(write(packages.tar_bytes(members, root), "odd.tar"))
    assert [file.name for file in result.files] == ["file", "libmpi.so"]
    assert not findings(result, "unreadable-file")


def test_unreadable_paths_are_reported(root):
    library(root / "closed/liba.so").parent.chmod(0o000)
    library(root / "listed/libb.so").parent.chmod(0o444)
    library(root / "lib/libc.so").chmod(0o000)
    # Root can read everything, unless it drops these capabilities.
    setpriv = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    argv = [*setpriv, sys.executable, "-m", "auditor", "audit", root, "--json", "-"]
    done = subprocess.run(argv, capture_output=True)
    run("chmod", "-R", "u+rwX", root)
    errors = {file["path"]: file["error"] for file in json.loads(done.stdout)["files"]}
    denied = dict.fromkeys(["closed", "listed/libb.so", "lib/libc.so"], "Permission denied")
    assert errors == {"lib/libmpi.so": None, **denied}
    assert done.returncode == 4
