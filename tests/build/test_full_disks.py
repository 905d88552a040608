"""A real disk that fills, under the cache, the work directory and --out."""

import pytest

from tests.support.faults import small_disk


@pytest.fixture
def cache_disk(cache):
    toolchains = (cache / "toolchains").readlink()
    with small_disk(cache) as disk:
        (disk.view / "toolchains").symlink_to(toolchains)
        yield disk


def assert_reports_full_disk(disk, outcome, place):
    assert outcome.code == 3, outcome.err
    _, is_named, details = outcome.err.partition("the disk is full")
    assert is_named, outcome.err
    assert place in details.partition("Full log")[0], outcome.err
    assert not [*disk.view.glob("*/*.partial*")]


def test_a_full_cache_is_named_and_still_serves_finished_builds(start, cache_disk, upstream):
    disk = cache_disk
    assert start(disk=disk).wait().code == 0
    disk.fill()
    for arguments in (["--rebuild"], ["--set=mpich.source=null"]):
        assert_reports_full_disk(disk, start(*arguments, disk=disk).wait(), str(disk.directory))
    (lock,) = (path for path in disk.view.glob("builds/*.lock") if path.with_suffix("").exists())
    # Free the lock file's block, which would otherwise have room for the description.
    lock.write_text("")
    disk.fill()
    assert start(disk=disk).wait().json["provenance"]["cached"]
    disk.free()
    assert start("--set=mpich.source=null", disk=disk).wait().code == 0


def test_a_cache_that_fills_as_the_build_is_stored(start, cache_disk):
    disk = cache_disk
    outcome = start(disk=disk, at=r"open \S+/builds/\S+provenance.json", fault=disk.fill).wait()
    assert_reports_full_disk(disk, outcome, str(disk.directory))
    disk.free()
    assert not start(disk=disk).wait().json["provenance"]["cached"]


@pytest.mark.parametrize(
    ("script", "place"),
    [
        ("cat /dev/zero > large", "cache/builds has"),
        ("cat /dev/zero > large 2>/dev/null || exit 1", "cache/builds has"),
        ("cat /dev/zero > large; rm large", "cat: write error"),
    ],
    ids=["reported", "silent", "ignored"],
)
def test_a_work_directory_that_fills_fails_the_build(script, place, start, cache_disk):
    outcome = start(f"--set=mpich.configure_args=['BEFORE={script}']", disk=cache_disk).wait()
    assert_reports_full_disk(cache_disk, outcome, place)
    assert "phase 'make'" in outcome.err
    assert not list(cache_disk.view.glob("builds/*/"))


def test_a_full_out_is_named_and_loses_neither_the_build_nor_an_earlier_run(start, tmp_path):
    with small_disk(tmp_path / "out") as disk:
        assert start("--tarball", disk=disk).wait().code == 0
        good = (disk.view / "tiny/latest").readlink()
        for moment, arguments in [
            (r"os.mkdir out/tiny ", []),
            (r"open out/\S+build.log w", ["--set=mpich.static=true"]),
            (r"shutil.copyfile .* out/\S+/install/", ["--set=mpich.romio=false"]),
            (r"open \S+report.html", []),
            (r"open out/\S+tar.gz", ["--tarball"]),
        ]:
            outcome = start(*arguments, disk=disk, at=moment, fault=disk.fill).wait()
            assert_reports_full_disk(disk, outcome, "out/tiny")
            assert list(disk.view.glob("tiny/2*[!d]")) == [disk.view / "tiny" / good]
            assert (disk.view / "tiny/latest").readlink() == good
            disk.free()
        assert start("--set=mpich.romio=false", disk=disk).wait().json["provenance"]["cached"]
