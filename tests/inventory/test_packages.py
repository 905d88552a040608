import errno
import os
import shutil
import signal
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from functools import partial

import pytest

from auditor.core.files import temporary_directory
from auditor.inventory import unpack
from auditor.pipeline.audit import audit_install
from tests.support import packages
from tests.support.audits import audit, findings, severe_rules, subjects
from tests.support.binaries import library, named_library, program, run

KINDS = {
    **{
        f"deb-{codec}": (partial(packages.deb, compression=codec), "debian")
        for codec in ("xz", "gzip", "zstd", "none")
    },
    **{
        f"rpm-{codec}": (partial(packages.rpm, compression=codec), "rpm")
        for codec in ("zstdio", "xzdio", "gzdio")
    },
    **{ext: (partial(packages.conda, suffix=ext), "conda") for ext in (".conda", ".tar.bz2")},
    **{
        f"tar{ext}": (partial(packages.tarball, suffix=f".tar{ext}"), "generic")
        for ext in ("", ".gz", ".bz2", ".xz", ".zst")
    },
    "wheel": (packages.wheel, "wheel"),
    "rpm-6": (lambda root: packages.with_numbered_members(packages.rpm(root, "ufdio")), "rpm"),
}


@pytest.fixture
def root(tmp_path):
    named_library(tmp_path / "root/usr/lib/libmpi.so.12", "-Wl,-rpath,/build/x")
    return tmp_path / "root"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (directory := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield directory
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_package_gives_what_its_directory_does(kind, root, tmp_path):
    pack, profile = KINDS[kind]
    (root / "usr/lib/libmpi.so").symlink_to("libmpi.so.12")
    os.link(root / "usr/lib/libmpi.so.12", root / "usr/lib/libmpich é.so.12")
    result = audit(pack(root).rename(tmp_path / "no-suffix"))
    assert (result.profile, severe_rules(result)) == (profile, {"rpath-build-dir"})
    digests = {file.path: file.sha256 for file in audit(root).files}
    if kind != "wheel":
        assert {file.path: file.sha256 for file in result.files} == digests
        assert [(link.path, link.inside) for link in result.links] == [
            ("usr/lib/libmpi.so", "usr/lib/libmpi.so.12")
        ]
    assert digests.items() <= {file.path: file.sha256 for file in result.files}.items()
    assert [package.name for package in result.packages] == (
        [] if profile == "generic" else ["mpi"]
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept", [0.1, 0.6, 0.9])
def test_a_package_that_is_cut_short_never_passes(kind, kept, root):
    library(root / "usr/lib/libmpi.so.12")
    (root / "usr/noise").write_bytes(os.urandom(200_000))
    path = KINDS[kind][0](root)
    os.truncate(path, int(path.stat().st_size * kept))
    result = audit(path)
    assert result.verdict == "incomplete"
    assert [finding.path for finding in findings(result, "unreadable-file")] == [path.name]


def test_a_library_and_its_dev_package(tmp_path, mpiaudit):
    libmpi = named_library(tmp_path / "lib/usr/lib/libmpi.so.12")
    program(tmp_path / "dev/usr/bin/mpivars", libmpi)
    (tmp_path / "dev/usr/lib").mkdir()
    (tmp_path / "dev/usr/lib/libmpi.so").symlink_to(libmpi.name)
    debs = [packages.deb(tmp_path / name, f"mpi-{name}") for name in ("dev", "lib")]
    assert subjects(audit(debs[0]), "dangling-symlink") == ["libmpi.so.12"]
    result = audit_install(debs)
    assert result.findings == []
    assert [file.package for file in result.files] == ["mpi-dev.deb", "mpi-lib.deb"]


def test_tarballs_with_top_directories_of_their_own(tmp_path):
    libmpi = named_library(tmp_path / "a/root/lib/libmpi.so.12")
    program(tmp_path / "b/root/bin/mpivars", libmpi, "-Wl,-rpath,$ORIGIN/../lib")
    both = [packages.tarball(tmp_path / name / "root", top=f"mpi-{name}") for name in "ab"]
    assert audit_install(both).findings == []


@pytest.mark.parametrize(
    ("record", "content", "helper"),
    [
        ("info/index.json", '{"name": "%s"}', "info/test/libprobe.so"),
        ("DEBIAN/control", "Package: %s", "DEBIAN/postinst"),
    ],
)
def test_unpacked_packages_form_one_install(record, content, helper, tmp_path, write):
    for name in "ab":
        library(tmp_path / name / f"lib/lib{name}.so")
        library(tmp_path / name / helper)
        write(content % name, f"{name}/{record}")
    result = audit_install([tmp_path / "a", tmp_path / "b"])
    assert [package.name for package in result.packages] == ["a", "b"]
    assert [file.path for file in result.files] == ["lib/liba.so", "lib/libb.so"]


def test_a_conda_package_keeps_its_only_directory(tmp_path):
    library(tmp_path / "a/root/nvvm/lib64/libnvvm.so")
    library(tmp_path / "b/root/lib/libmpi.so")
    both = [packages.conda(tmp_path / name / "root", ".tar.bz2") for name in "ab"]
    paths = [file.path for file in audit_install(both).files]
    assert paths == ["lib/libmpi.so", "nvvm/lib64/libnvvm.so"]


def test_pip_writes_a_wheels_link_as_text(tmp_path):
    root = tmp_path / "wheel"
    libf = library(root / "mpi/libf.so.1.0", "-Wl,-soname,libf.so.1")
    program(root / "mpi/app", libf, "-Wl,-rpath,$ORIGIN")
    link = zipfile.ZipInfo("mpi/libf.so.1")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    plain = shutil.make_archive(tmp_path / "plain", "zip", root)
    for path, unresolved in ((packages.wheel(root), ["libf.so.1"]), (tmp_path / plain, [])):
        with zipfile.ZipFile(path, "a") as packed:
            packed.writestr(link, libf.name)
        assert subjects(audit(path), "needed-unresolved") == unresolved


@pytest.mark.parametrize("content", ["", "<html>404</html>"])
def test_a_download_that_failed_never_passes(content, root, write):
    library(root / "usr/lib/libmpi.so.12")
    assert audit_install([packages.deb(root), write(content, "dev.deb")]).verdict == "incomplete"


def test_a_link_into_another_packages_directory(root):
    (root / "usr/lib/jquery.js").symlink_to("../share/javascript/jquery.js")
    (root / "usr/lib/README").symlink_to("README.md")
    assert subjects(audit(packages.deb(root)), "dangling-symlink") == ["README.md"]


def test_nothing_is_written_or_read_outside_the_scratch_directory(root, tmp_path, write):
    (victim := tmp_path / "victim").mkdir()
    secret = write("kept", "victim/secret")
    members = {
        "../../victim/climbed": "x",
        f"{victim}/absolute": "x",
        "door": (tarfile.SYMTYPE, str(victim)),
        "door/secret": "overwritten",
        "borrowed": (tarfile.LNKTYPE, str(secret)),
        "pipe": (tarfile.FIFOTYPE, ""),
    }
    result = audit(write(packages.tar_bytes(members, root), "odd.tar"))
    assert (list(victim.iterdir()), secret.read_text()) == ([secret], "kept")
    assert [finding.path for finding in findings(result, "unreadable-file")] == [
        "../../victim/climbed",
        "borrowed",
    ]
    assert "rpath-build-dir" in severe_rules(result)


def test_the_limits(root, mpiaudit, monkeypatch):
    library(root / "usr/lib/libmpi.so.12")
    (root / "zeros").write_bytes(bytes(5_000_000))
    path = packages.tarball(root, ".tar.bz2")

    def run_audit(*arguments):
        outcome = mpiaudit("audit", path, "--json", "-", *arguments)
        return outcome.code, " ".join(finding["message"] for finding in outcome.json["findings"])

    assert run_audit() == (0, "")
    assert run_audit("--max-unpacked", "1MB") == (
        4,
        "Could not be read: it unpacks to over 1.0 MB; see --max-unpacked.",
    )
    monkeypatch.setattr(unpack, "MIN_SIZE_LIMIT", 0)
    assert run_audit()[0] == 4
    assert run_audit("--max-unpacked", "6MB") == (0, "")
    monkeypatch.setattr(unpack, "MAX_ENTRIES", 1)
    assert "entries" in run_audit("--max-unpacked", "6MB")[1]


@pytest.mark.parametrize(
    ("path", "profile"),
    [
        ("info/index.json", "conda"),
        ("conda-meta/history", "conda"),
        ("mpi-1.0.dist-info/WHEEL", "wheel"),
        ("DEBIAN/control", "debian"),
        (".spack/spec.json", "spack"),
    ],
)
@pytest.mark.parametrize("content", ["", "[1]", '{"spec": 1, "depends": 2}'])
def test_an_unpacked_package_is_known_even_by_damaged_metadata(path, profile, content, root, write):
    write(content, f"root/{path}")
    assert audit(root).profile == profile
    if path == "info/index.json":
        assert errors(audit(root)) == ["it is not a valid conda index"]


def errors(result):
    return [file.error for file in result.files if file.error]


def test_a_changed_byte_in_an_rpm(root):
    (root / "usr/noise").write_bytes(noise := os.urandom(20_000))
    path = packages.rpm(root)
    path.write_bytes(path.read_bytes().replace(noise[9000:9016], bytes(16)))
    (error,) = errors(audit(path))
    assert "digest" in error or "damaged" in error


@pytest.mark.parametrize(
    ("name", "old", "new", "error"),
    [
        ("second", b"second".ljust(100, b"\0"), bytes(512), "is blank"),
        ("second", b"second", b"Second", "is damaged"),
        ("é", b"11 path=", b"00 path=", "is damaged"),
        ("x" * 200_000, b"", b"", "over 128 KiB"),
        ("x" * 5000, b"", b"", "over 4,096 characters"),
    ],
    ids=range(5),
)
def test_a_bad_tar_header_is_not_the_end(name, old, new, error, write):
    content = bytearray(packages.tar_bytes({"first": "1", name: "2", "third": "3"}))
    content[(at := content.index(old)) : at + len(new)] = new
    result = audit(write(bytes(content), "mpi.tar"))
    assert [file.path for file in result.files] == ["first", "mpi.tar"]
    assert error in errors(result)[0]
    assert "offset 0x" in errors(result)[0]


def test_the_oldest_tar_and_the_frame_that_pzstd_starts_with(root, tmp_path, write):
    run("tar", "--format=v7", "-cf", old := tmp_path / "old", "-C", root, ".")
    skipped = b"\x50\x2a\x4d\x18\4\0\0\0" + bytes(4)
    framed = write(skipped + packages.tarball(root, ".tar.zst").read_bytes(), "framed")
    assert [severe_rules(audit(path)) for path in (old, framed)] == [{"rpath-build-dir"}] * 2


def test_a_zip_that_could_expand_without_limit(root):
    with zipfile.ZipFile(path := packages.wheel(root), "a", zipfile.ZIP_BZIP2) as packed:
        packed.writestr("zeros", bytes(1000))
    assert "unsupported compression" in errors(audit(path))[0]


@pytest.mark.parametrize("suspect", ["SUSPECT_BYTES", "SUSPECT_ENTRIES"])
def test_many_small_members_are_measured_before_they_are_written(suspect, write, monkeypatch):
    members = {f"{n:03}": "x" * 10_000 for n in range(100)}
    path = write(packages.tar_bytes(members, mode="w:bz2"), "mpi.tar.bz2")
    monkeypatch.setattr(unpack, suspect, 3)
    result = audit(path, max_unpacked=900_000)
    assert "--max-unpacked" in errors(result)[0]
    assert len(result.files) < 10
    with temporary_directory() as directory:
        assert len(unpack.unpack(path, "tar", directory, 1_000_000).files) == 100


def test_directories_count_as_entries(write, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_ENTRIES", 5)
    directories = {f"{n}": (tarfile.DIRTYPE, "") for n in range(6)}
    assert "entries" in errors(audit(write(packages.tar_bytes(directories), "mpi.tar")))[0]


def test_a_full_disk(root, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(unpack, "_write_file", fill)
    assert "TMPDIR" in errors(audit(packages.tarball(root)))[0]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_scratch(stop, root, scratch):
    program = (
        "import os, signal; from auditor.cli.main import main; from auditor.inventory import unpack"
        "\nsignal.signal(signal.SIGINT, signal.default_int_handler); write = unpack._write_file"
        f"\nunpack._write_file = lambda *args: (write(*args), os.kill(os.getpid(), {stop:d}))[0]"
        "\nmain()"
    )
    argv = [sys.executable, "-c", program, "audit", packages.tarball(root)]
    done = subprocess.run(argv, env=os.environ | {"TMPDIR": str(scratch)}, capture_output=True)
    assert (done.returncode, list(scratch.iterdir())) == (130, [])


def test_ctrl_c_during_the_removal(scratch, monkeypatch):
    def interrupted(_):
        monkeypatch.setattr(shutil, "rmtree", remove)
        raise KeyboardInterrupt

    remove = shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", interrupted)
    with pytest.raises(KeyboardInterrupt), temporary_directory() as directory:
        (directory / "1").touch()
    assert list(scratch.iterdir()) == []
