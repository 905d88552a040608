import os

import pytest

from auditor.core.errors import UsageError
from auditor.pipeline.audit import audit_install
from tests.support.audits import audit
from tests.support.binaries import library, mpich_record


def prefix_of(result):
    return result.location.prefix, result.location.prefix_from


def test_the_prefix_comes_from_the_most_reliable_source(tmp_path, write):
    library(tmp_path / "lib/libmpi.so")
    assert prefix_of(audit(tmp_path)) == (str(tmp_path), "assumed")
    write("prefix=/sw/pc\n", "lib/pkgconfig/mpich.pc")
    assert prefix_of(audit(tmp_path)) == ("/sw/pc", "pkg-config")
    library(
        tmp_path / "lib/libmpi.so", source=mpich_record("--with-hwloc-prefix=/no --prefix=/sw/c/")
    )
    assert prefix_of(audit(tmp_path, "toolchain=cpu")) == ("/sw/c", "configure")
    assert prefix_of(audit(tmp_path, "prefix=/sw/v")) == ("/sw/v", "variant")
    assert prefix_of(audit(tmp_path, "prefix=/sw/v", prefix="/sw/o")) == ("/sw/o", "option")


@pytest.mark.parametrize("staged", ["", "mpich/", "opt/mpich/"])
def test_search_paths_map_through_the_prefix(staged, tmp_path):
    entries = "/opt/mpich/lib/ucx:${ORIGIN}/../lib/.:$ORIGIN/../../../../../sw:/opt/mpich-4/lib"
    library(tmp_path / f"{staged}lib/libmpi.so", f"-Wl,-rpath,{entries}")
    inside = [path.inside for path in audit(tmp_path, prefix="/opt/mpich").files[0].search_paths]
    assert inside[:2] == [f"{staged}lib/ucx", f"{staged}lib"]
    if not staged:
        assert inside[2:] == [None, None]


def test_links_and_pipes_are_skipped_and_non_utf8_names_survive(tmp_path):
    outside = library(tmp_path / "outside/libother.so")
    root = tmp_path / "root"
    library(root / os.fsdecode(b"lib/caf\xe9.so"))
    (root / "file-link").symlink_to(outside)
    (root / "directory-link").symlink_to(outside.parent)
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    result = audit(root)
    assert [file.path for file in result.files] == [r"lib/caf\xe9.so"]
    assert "caf" in result.as_json()
    inside = {link.path: link.inside for link in result.links}
    assert inside == {"file-link": None, "directory-link": None, "loop": "loop"}


def test_several_paths_are_one_install(tmp_path):
    roots = [tmp_path / "runtime", tmp_path / "devel"]
    library(roots[0] / "lib/libmpi.so.12")
    library(roots[1] / "lib/libmpifort.so.12")
    paths = [file.path for file in audit_install(roots).files]
    assert paths == ["lib/libmpi.so.12", "lib/libmpifort.so.12"]
    library(roots[1] / "lib/libmpi.so.12", "-g")
    with pytest.raises(UsageError, match="different versions of lib/libmpi"):
        audit_install(roots)
