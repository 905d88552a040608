import pytest

from tests.support.binaries import run

WITH_DEBUG_INFO = (
    "mkdir /opt/mpich/lib; gcc -g -fPIC -c mpi.c; ar rc /opt/mpich/lib/liba.a mpi.o; "
    "gcc -shared mpi.o -o '/opt/mpich/lib/lib a.so.1'"
)
WRAPPERS = (
    "mkdir /opt/mpich/bin; cd /opt/mpich/bin; "
    "echo 'CC=\"gcc-12 -std=gnu99\"' > mpicc; echo 'FC=\"gfortran\"' > mpifort"
)


@pytest.mark.parametrize(
    ("setting", "with_debug_info"),
    [("keep", {"lib a.so.1", "liba.a"}), ("split", {"liba.a"}), ("drop", set())],
)
def test_debug_information_is_kept_split_off_or_dropped(setting, with_debug_info, build, runs):
    for is_cached in (False, True):
        outcome = build(f"--set=debug_info={setting}", before=WITH_DEBUG_INFO)
        assert outcome.json["provenance"]["cached"] == is_cached
        library = runs / "latest/install/lib/lib a.so.1"
        files = (path for path in library.parent.iterdir() if not path.is_symlink())
        assert {
            p.name for p in files if ".debug_info" in run("readelf", "-SW", p)
        } == with_debug_info
        assert ".symtab" in run("readelf", "-SW", library)
        assert (runs / "latest/debug").exists() == (setting == "split")
    if setting == "split":
        debug_file = runs / "latest/debug/opt/mpich/lib/lib a.so.1.debug"
        assert "MPII_Version_string" in run("readelf", "--debug-dump=info", debug_file)
        assert debug_file.name.encode() in library.read_bytes()


@pytest.mark.parametrize(
    ("toolchain", "settings", "expected"),
    [
        ("compilers: {cc: gcc-12}", [], ("gcc", "gfortran")),
        ("compilers: {cc: /usr/bin/gcc-12}", ["--set=wrappers.fc=/sw/f95"], ("gcc", "/sw/f95")),
        ("compilers: {cc: /sw/gcc-12}\nmounts: {/sw: mpich-4.1.1}", [], ("gcc-12", "gfortran")),
    ],
)
def test_wrappers_name_compilers_that_users_have(toolchain, settings, expected, build, write, runs):
    write(f"extends: cpu\n{toolchain}", "site.yaml")
    build("--set=toolchain=site.yaml", *settings, before=WRAPPERS)
    wrappers = [(runs / "latest/install/bin" / name).read_text() for name in ("mpicc", "mpifort")]
    assert wrappers == [f'CC="{expected[0]} -std=gnu99"\n', f'FC="{expected[1]}"\n']
