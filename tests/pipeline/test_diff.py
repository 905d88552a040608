import pytest

from auditor.core.model.install import File
from auditor.rules.analysis.compare import pair_files
from tests.support.binaries import library, named_library
from tests.support.pages import Page
from tests.support.yaksa import libmpi

WRAPPER = '#!/bin/sh\nprefix={0}\nlibdir=$prefix/lib\ngcc "$@" -L$libdir {1} -lmpi\n'


@pytest.fixture
def diff(mpiaudit):
    return lambda *more: mpiaudit("diff", "old", "new", "--json=-", *more)


def test_a_new_release_is_explained(tmp_path, write, diff):
    old = libmpi(
        tmp_path / "old/lib/libmpi.so.12.4.3",
        "-Wl,-soname,libmpi.so.12,-rpath,/sw/a/lib:/build/x",
        configure="--prefix=/sw/a --enable-g CFLAGS=-O2 -g",
    )
    needed = named_library(tmp_path / "new/lib/libmpi_abi.so.1")
    new = libmpi(
        tmp_path / "new/lib/libmpi.so.12.6.2",
        "-Wl,-soname,libmpi.so.12,-rpath,/sw/b/lib/,--no-as-needed",
        needed,
        depth=2,
        version="5.0.1",
        configure="--prefix=/sw/b CFLAGS=-O2 -g",
    )
    write(WRAPPER.format("/sw/a", "-Wl,-rpath,$libdir"), "old/bin/mpicc")
    write(WRAPPER.format("/sw/b", ""), "new/bin/mpicc")
    outcome = diff("--html=page.html")
    result, shrank = outcome.json, old.stat().st_size - new.stat().st_size
    first = result["files"][0]
    assert outcome.code == 0
    assert (first["old"], first["new"]) == ("lib/libmpi.so.12.4.3", "lib/libmpi.so.12.6.2")
    assert sum(first["components"].values()) == first["delta_bytes"] == -shrank
    assert "libmpi_abi.so.1" in first["needed"]["added"]
    assert first["search_paths"] == {
        "added": [],
        "removed": ["RUNPATH /build/x"],
        "reordered": False,
    }
    assert (result["configure"]["added"], result["configure"]["removed"]) == ([], ["--enable-g"])
    assert {"name": "version", "old": "4.1.1", "new": "5.0.1"} in result["identity"]
    assert "rpath-build-dir" in [finding["rule"] for finding in result["fixed_findings"]]
    page = Page((tmp_path / "page.html").read_text()).text
    for phrase in (
        f"shrank by {shrank:,} bytes",
        "yaksa's depth fell from 3 to 2",
        "libmpi_abi.so.1 is new",
        "mpicc lost the rpath -Wl,-rpath,$PREFIX/lib.",
    ):
        assert phrase in " ".join(result["summary"])
        assert phrase in page


def test_gpu_code_is_compared_by_architecture(tmp_path, diff):
    libmpi(tmp_path / "old/lib/libmpi.so", depth=2, sms=[70, 80], codec="lz4")
    libmpi(tmp_path / "new/lib/libmpi.so", depth=2, sms=[80, 90])
    result = diff().json
    change = next(file for file in result["files"] if file["new"] == "lib/libmpi.so")
    assert change["gpu"]["sm_70"] < 0 < change["gpu"]["sm_80"] < change["gpu"]["sm_90"]
    assert "sm_90 is new; sm_70 is gone; it is no longer compressed" in " ".join(result["summary"])


def test_soname_exports_and_the_glibc_floor(tmp_path, diff):
    calls = "void *reallocarray(void *, unsigned long, unsigned long);"
    old = 'int puts(const char *); void MPI_Gone(void) { puts(""); }'
    new = calls + "void *MPI_New(void *p) { return reallocarray(p, 1, 1); }"
    library(tmp_path / "old/libmpi.so.12", "-Wl,-soname,libmpi.so.12", source=old)
    library(tmp_path / "new/libmpi.so.13", "-Wl,-soname,libmpi.so.13", source=new)
    result = diff().json
    assert result["files"][0]["exports"]["added"] == ["MPI_New"]
    assert result["files"][0]["exports"]["removed"] == ["MPI_Gone"]
    assert result["glibc"]["new"] == "2.26"
    assert "changed SONAME from libmpi.so.12 to libmpi.so.13" in " ".join(result["summary"])


def test_a_diff_fails_only_when_asked_and_only_on_what_is_new(tmp_path, diff):
    library(tmp_path / "old/libmpi.so.12.1", "-Wl,-rpath,/build/x")
    library(tmp_path / "new/libmpi.so.12.2", "-Wl,-rpath,/build/x")
    assert diff("--fail-on=note").code == 0
    library(tmp_path / "new/libmpi.so.12.2", "-Wl,-rpath,/build/x:/build/<b>")
    assert (diff().code, diff("--fail-on=error", "--html=page.html").code) == (0, 1)
    assert [finding["subject"] for finding in diff().json["new_findings"]] == ["/build/<b>"]
    assert "<b>" in Page((tmp_path / "page.html").read_text()).text
    (tmp_path / "new/libmpi.so.12.2").write_bytes(b"\x7fELF")
    damaged = diff()
    assert (damaged.code, damaged.json["fixed_findings"]) == (4, [])


def test_a_finding_that_has_become_more_severe_is_new(tmp_path, mpiaudit, diff):
    needed = named_library(tmp_path / "new/elsewhere/libucp.so.0")
    named_library(tmp_path / "old/lib/libucp.so.1")
    for side in ("old", "new"):
        library(tmp_path / side / "lib/libmpi.so", "-Wl,--no-as-needed", needed)
    assert [mpiaudit("audit", side).code for side in ("old", "new")] == [0, 1]
    outcome = diff("--fail-on=error")
    result = [(finding["rule"], finding["severity"]) for finding in outcome.json["new_findings"]]
    assert (outcome.code, result) == (1, [("needed-unresolved", "error")])
    assert outcome.json["fixed_findings"] == []
    assert mpiaudit("diff", "new", "old", "--fail-on=warning").code == 0


def test_a_saved_audit_is_as_good_as_its_install(tmp_path, mpiaudit, write):
    library(tmp_path / "old/libmpi.so")
    mpiaudit("audit", "old", "--json=old.json")
    assert "Every file is the same." in mpiaudit("diff", "old.json", "old").out
    saved = (tmp_path / "old.json").read_text()
    for text, phrase in (
        (saved[:200], "cannot be read as JSON"),
        ("[]", "is not an audit"),
        (saved.replace('"schema": 1', '"schema": 2'), "a newer mpiaudit wrote it"),
    ):
        outcome = mpiaudit("diff", write(text, "bad.json"), "old")
        assert (outcome.code, phrase in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lib/libucp.so.0.0.0", "lib/libucp.so.0.1.0"),
        ("mpich.libs/libucp-1a2b3c4d.so.0", "mpich.libs/libucp-99aabbcc.so.0"),
        ("mpich-4.2.3/lib/mpich.pc", "mpich-5.0.0rc1/lib/mpich.pc"),
        ("usr/lib/x86_64-linux-gnu/libucp.so.0", "lib64/libucp.so.0"),
    ],
)
def test_files_are_matched_across_versions_and_layouts(old, new):
    sides = ([File(path=p, bytes=1) for p in paths] for paths in ([old, "gone"], [new, "come"]))
    pairs = [tuple(file and file.path for file in pair) for pair in pair_files(*sides)]
    assert pairs == [(old, new), ("gone", None), (None, "come")]
