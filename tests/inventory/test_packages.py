import os
import tarfile
import tempfile
from functools import partial

import pytest

from auditor import pipeline
from auditor.inventory import unpack
from tests.support import packages
from tests.support.audits import audit, findings, grave, subjects
from tests.support.binaries import library, named_library, program

KINDS = {
    **{
        f"deb-{each}": (partial(packages.deb, compression=each), "debian")
        for each in ("xz", "gzip", "zstd", "none")
    },
    **{
        f"rpm-{each}": (partial(packages.rpm, compression=each), "rpm")
        for each in ("zstdio", "xzdio", "gzdio")
    },
    **{each: (partial(packages.conda, suffix=each), "conda") for each in (".conda", ".tar.bz2")},
    **{
        f"tar{each}": (partial(packages.tarball, suffix=f".tar{each}"), "generic")
        for each in ("", ".gz", ".bz2", ".xz", ".zst")
    },
    "wheel": (packages.wheel, "wheel"),
}


@pytest.fixture
def root(tmp_path):
    library(tmp_path / "root/usr/lib/libmpi.so.12", "-Wl,-rpath,/build/x")
    return tmp_path / "root"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_package_gives_what_its_folder_does(kind, root, tmp_path):
    pack, profile = KINDS[kind]
    (root / "usr/lib/libmpi.so").symlink_to("libmpi.so.12")
    os.link(root / "usr/lib/libmpi.so.12", root / "usr/lib/libmpich é.so.12")
    result = audit(pack(root).rename(tmp_path / "no-suffix"))
    assert (result.profile, grave(result)) == (profile, {"rpath-build-dir"})
    digests = {file.path: file.sha256 for file in audit(root).files}
    if kind != "wheel":
        assert {file.path: file.sha256 for file in result.files} == digests
        assert [(link.path, link.inside) for link in result.links] == [
            ("usr/lib/libmpi.so", "usr/lib/libmpi.so.12")
        ]
    assert digests.items() <= {file.path: file.sha256 for file in result.files}.items()
    assert [package.name for package in result.packages] == ["mpi"] * (profile != "generic")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept", [0.1, 0.6, 0.9])
def test_a_package_that_is_cut_short_never_passes(kind, kept, root):
    library(root / "usr/lib/libmpi.so.12")
    (root / "usr/noise").write_bytes(os.urandom(200_000))
    path = KINDS[kind][0](root)
    os.truncate(path, int(path.stat().st_size * kept))
    result = audit(path)
    assert result.verdict == "incomplete"
    assert [each.path for each in findings(result, "unreadable-file")] == [path.name]


def test_a_library_and_its_dev_package(tmp_path, mpiaudit):
    libmpi = named_library(tmp_path / "lib/usr/lib/libmpi.so.12")
    program(tmp_path / "dev/usr/bin/mpivars", libmpi)
    (tmp_path / "dev/usr/lib").mkdir()
    (tmp_path / "dev/usr/lib/libmpi.so").symlink_to(libmpi.name)
    debs = [packages.deb(tmp_path / name, f"mpi-{name}") for name in ("dev", "lib")]
    assert subjects(audit(debs[0]), "dangling-symlink") == ["libmpi.so.12"]
    result = pipeline.audit(debs)
    assert result.findings == []
    assert [file.package for file in result.files] == ["mpi-dev.deb", "mpi-lib.deb"]


def test_tarballs_with_top_folders_of_their_own(tmp_path):
    libmpi = named_library(tmp_path / "a/root/lib/libmpi.so.12")
    program(tmp_path / "b/root/bin/mpivars", libmpi, "-Wl,-rpath,$ORIGIN/../lib")
    both = [packages.tarball(tmp_path / name / "root", top=f"mpi-{name}") for name in "ab"]
    assert pipeline.audit(both).findings == []


@pytest.mark.parametrize("content", ["", "<html>404</html>"])
def test_a_download_that_failed_never_passes(content, root, write):
    library(root / "usr/lib/libmpi.so.12")
    assert pipeline.audit([packages.deb(root), write(content, "dev.deb")]).verdict == "incomplete"


def test_a_link_into_another_packages_folder(root):
    (root / "usr/lib/jquery.js").symlink_to("../share/javascript/jquery.js")
    (root / "usr/lib/README").symlink_to("README.md")
    assert subjects(audit(packages.deb(root)), "dangling-symlink") == ["README.md"]


def test_nothing_is_written_or_read_outside_the_scratch_folder(root, tmp_path, write):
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
    assert [each.path for each in findings(result, "unreadable-file")] == [
        "../../victim/climbed",
        "borrowed",
    ]
    assert "rpath-build-dir" in grave(result)


def test_the_limits(root, mpiaudit, monkeypatch):
    library(root / "usr/lib/libmpi.so.12")
    (root / "zeros").write_bytes(bytes(5_000_000))
    path = packages.tarball(root, ".tar.bz2")

    def refusal(*arguments):
        outcome = mpiaudit("audit", path, "--json", "-", *arguments)
        return outcome.code, " ".join(each["message"] for each in outcome.json["findings"])

    assert refusal() == (0, "")
    assert refusal("--max-unpacked", "1MB") == (
        4,
        "Could not be read: it unpacks to over 1.0 MB; see --max-unpacked.",
    )
    monkeypatch.setattr(unpack, "ALWAYS_ALLOWED", 0)
    assert refusal()[0] == 4
    assert refusal("--max-unpacked", "6MB") == (0, "")
    monkeypatch.setattr(unpack, "MOST_ENTRIES", 1)
    assert "entries" in refusal("--max-unpacked", "6MB")[1]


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
