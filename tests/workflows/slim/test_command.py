import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

from auditor.core.files import tree_digest
from auditor.formats.layout import Layout
from auditor.workflows.slim.plan import FilePlan
from tests.support import packages
from tests.support.binaries import library
from tests.support.gpu_libraries import cuda, gpu_library, loaded_images


@pytest.fixture
def prefix(tmp_path):
    root = tmp_path / "prefix"
    gpu_library(root / "lib/libgpu.so.1", [cuda(70, 80, 90)] * 2).chmod(0o555)
    library(root / "lib/libcpu.so")
    (root / "lib/libgpu.so").symlink_to("libgpu.so.1")
    (root / "lib/twin.so").hardlink_to(root / "lib/libgpu.so.1")
    (root / "lib64").symlink_to("./lib/")
    (root / "broken").symlink_to("/nowhere")
    (root / "share/empty").mkdir(parents=True, mode=0o750)
    (root / os.fsdecode(b"share/caf\xe9 [x]")).write_text("text")
    os.utime(root / "lib/libcpu.so", (1e9, 1e9))
    (root / "lib").chmod(0o2755)
    return root


def metadata(root):
    stats = {path.relative_to(root): path.lstat() for path in (root, *root.rglob("*"))}
    return {
        path: (s.st_mode, s.st_nlink, s.st_mtime_ns, stat.S_ISLNK(s.st_mode) and s.st_size)
        for path, s in stats.items()
    }


def test_a_prefix_keeps_its_links_modes_and_other_files(prefix, mpiaudit):
    before = tree_digest(prefix)
    report = mpiaudit("slim", prefix, "--keep=sm_80", "--to=new/copy", "--json=-").json
    copy = Path("new/copy")
    assert (metadata(copy), tree_digest(prefix)) == (metadata(prefix), before)
    slimmed = {"libgpu.so.1", "twin.so"}
    assert tree_digest(copy, exclude=slimmed) == tree_digest(prefix, exclude=slimmed)
    assert {Path(f["path"]).name for f in report["files"] if f["status"] == "slimmed"} == slimmed
    assert list(map(list, loaded_images(copy / "lib64/libgpu.so"))) == [["sm_80"]] * 2
    assert os.listdir("new") == ["copy"]  # noqa: PTH208


def test_a_refused_file_in_a_prefix_is_copied_unchanged(prefix, mpiaudit):
    (prefix / "lib/libcut.so").write_bytes(cut := (prefix / "lib/libgpu.so").read_bytes()[:9000])
    outcome = mpiaudit("slim", prefix, "--keep=sm_80", "--to=out")
    assert (outcome.code, Path("out/lib/libcut.so").read_bytes()) == (0, cut)
    assert "lib/libcut.so: 9.0 kB, refused: " in outcome.out
    assert "lib/libcut.so would serve could not be checked" in outcome.out


@pytest.mark.parametrize(("name", "code"), [("libother.so", 1), ("ucc/libucc_tl_cuda.so", 0)])
def test_every_library_but_a_plugin_must_serve_the_gpu(name, code, prefix, mpiaudit):
    gpu_library(prefix / "lib" / name, [cuda(90)])
    assert mpiaudit("slim", prefix, "--keep=sm_80", "--to=a/b/out").code == code
    assert len(list(Path().iterdir())) == 2 - code


@pytest.mark.parametrize("codec", ["lz4", "zstd", "none"])
def test_a_dry_run_gives_the_exact_sizes(codec, prefix, mpiaudit):
    command = ("slim", prefix, "--keep=sm_80", f"--codec={codec}", "--json=-")
    predicted = mpiaudit(*command, "--dry-run").json["files"]
    assert list(Path().absolute().iterdir()) == [prefix]
    written = mpiaudit(*command, "--to=out").json["files"]
    assert [f["bytes_after"] for f in predicted] == [f["bytes_after"] for f in written]


def test_the_screen_and_the_page_show_what_is_kept_and_lost(mpiaudit, write, tmp_path):
    vendors = gpu_library(tmp_path / "libcublas.so.12", [cuda(70, 80, 90)])
    variant = write("gpu: {archs: [sm_80]}")
    screen = mpiaudit("slim", vendors, "--variant", variant, "--to=out", "--html=page.html").out
    for text in (screen, Path("page.html").read_text()):
        for phrase in ("A100, A40, L40S", "V100, T4, H100/H200", "licence", "measure --prefix"):
            assert phrase in " ".join(text.split())


def test_audit_and_diff_show_the_origin(prefix, slim, mpiaudit):
    original = prefix / "lib/libgpu.so.1"
    _, file = slim(original, "--keep=sm_80", to="slim/libgpu.so.1")
    screen = mpiaudit("audit", "slim", "--set=gpu.archs=[sm_80]", "--fail-on=warning")
    assert screen.code == 0
    assert f"with sha256 {file['sha256_before'][:12]}" in " ".join(screen.out.split())
    assert "from slimming the old version" in mpiaudit("diff", original, "slim/libgpu.so.1").out
    other = gpu_library(Path("other/libgpu.so.1"), [cuda(80)])
    assert "from slimming another file" in mpiaudit("diff", other, "slim/libgpu.so.1").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to=prefix", "exists"),
        ("--to=prefix/broken", "exists"),
        ("--to=prefix/lib64/new", "is inside"),
        ("--to=out --json=out/report.json", "must be outside"),
        ("--to=out --json=prefix/lib/libcpu.so", "must be outside"),
        ("--to=prefix/new/../../prefix", "exists"),
        ("--to=out --keep=80", "Did you mean sm_80?"),
        ("--to=out --keep=", "--keep is empty"),
        ("--to=out --variant=cpu-ucx", "has no gpu.archs"),
        ("--to=", "a path is empty"),
        ("", "--to PATH"),
    ],
)
def test_mistakes_change_nothing(options, message, prefix, mpiaudit, tmp_path):
    before = tree_digest(tmp_path)
    outcome = mpiaudit("slim", "prefix", *options.split())
    assert (outcome.code, tree_digest(tmp_path)) == (2, before)
    assert message in outcome.err


def test_a_package_must_be_unpacked(mpiaudit, tmp_path):
    package = packages.deb(library(tmp_path / "prefix/lib/libmpi.so").parents[1])
    assert "unpack it" in mpiaudit("slim", package, "--to=out").err


@pytest.mark.parametrize("source", ["prefix", "prefix/lib/libgpu.so"])
def test_what_appears_meanwhile_is_not_replaced(source, prefix, mpiaudit, monkeypatch):
    monkeypatch.setattr(FilePlan, "verify", lambda *_: Path("out").write_text("theirs"))
    assert mpiaudit("slim", source, "--to=out").code == 2
    assert (Path("out").read_text(), len(list(Path().iterdir()))) == ("theirs", 2)


def test_an_input_that_changes_meanwhile_is_not_published(prefix, mpiaudit, monkeypatch):
    source = shutil.copy(prefix / "lib/libgpu.so", "libgpu.so")
    monkeypatch.setattr(FilePlan, "verify", lambda *_: os.utime(source, (1, 1)))
    assert "changed while it was read" in mpiaudit("slim", source, "--to=out").err
    assert not Path("out").exists()


def test_a_full_disk_leaves_nothing(prefix, mpiaudit, monkeypatch, tmp_path):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Layout, "write", fail)
    outcome = mpiaudit("slim", prefix, "--to=out")
    assert (outcome.code, list(tmp_path.iterdir())) == (2, [prefix])
    assert f"No space left on device: '{tmp_path}/out'" in outcome.err
