"""Fingerprints stay stable across builds, and a waiver covers only its own finding."""

import shutil
import tarfile

import pytest

from tests.support.audits import audit, findings, subjects
from tests.support.binaries import compile_c, library, mpich_record, run
from tests.support.results import imb
from tests.support.runs import small_mpi
from tests.support.waivers import waiver, waiver_file


def test_fingerprints_survive_a_move_a_staging_tree_and_a_tarball(tmp_path, write):
    def fingerprints(root, prefix):
        small_mpi(root, f"-Wl,-z,execstack,-rpath,{prefix}/lib/stubs")
        write(
            f"prefix={prefix}\nLibs: -Wl,-rpath,{prefix}/stubs -Wl,--dynamic-list={prefix}/x -O2\n",
            root / "lib/pkgconfig/mpich.pc",
        )
        shutil.copy(root / "lib/libmpi.so.12", root / "lib/libcopy.so")
        return {finding.fingerprint for finding in audit(root).findings}

    first = fingerprints(tmp_path / "here", "/opt/mpich")
    assert len(first) > 4
    assert fingerprints(tmp_path / "stage/sw/mpi", "/sw/mpi") == first
    with tarfile.open(tmp_path / "mpi.tar", "w") as tar:
        tar.add(tmp_path / "here", "mpich-4.1.1")
    for moved in ("stage", "mpi.tar"):
        assert {finding.fingerprint for finding in audit(tmp_path / moved).findings} == first


def test_a_waiver_covers_only_the_value_that_it_was_written_for(mpiaudit, write):
    def code(installed, asked="4.1.2", waivers="waivers.yaml"):
        small_mpi("mpi", version=installed)
        return mpiaudit("audit", "mpi", f"--set=mpich.version={asked}", f"--waivers={waivers}").code

    def write_waivers(file):
        small_mpi("mpi")
        options = "--set=mpich.version=4.1.2", "--owner=me", "--reason=known", f"--to={file}"
        mpiaudit("waivers", "write", "mpi", *options)

    write_waivers("waivers.yaml")
    assert [code("4.1.1"), code("3.2"), code("4.1.1", "5.0")] == [0, 1, 1]
    write(waiver_file(waiver("spec-mismatch", "lib/libmpi.so", "mpich.version")), "any.yaml")
    assert code("4.1.1", waivers="any.yaml") == 1
    write_waivers("any.yaml")
    assert code("4.1.1", waivers="any.yaml") == 0


@pytest.mark.parametrize("empty", [[], ""])
def test_a_waiver_for_no_variant_is_an_error(mpiaudit, write, empty):
    write(waiver_file(waiver("exec-stack", "x", "y", variants=empty)), "w.yaml")
    outcome = mpiaudit("audit", small_mpi("mpi"), "--waivers=w.yaml")
    assert (outcome.code, "variants: is empty" in outcome.err) == (2, True)


def test_an_archive_that_defines_a_sanitizers_symbols_is_not_built_with_it(tmp_path):
    defines = compile_c(tmp_path / "a.o", "-c", source="void __ubsan_handle_add_overflow(void) {}")
    source = "int f(int a) { return a + 1; }"
    calls = compile_c(tmp_path / "b.o", "-c", "-fsanitize=signed-integer-overflow", source=source)
    for name, members in {"own": [defines], "both": [calls, defines], "user": [calls]}.items():
        run("ar", "rc", tmp_path / f"lib{name}.a", *members)
    flags = [
        subjects(audit(tmp_path / f"lib{name}.a"), "sanitizer") for name in ("own", "both", "user")
    ]
    assert flags == [[], [], ["-fsanitize=undefined"]]


def test_mpichs_warning_about_its_modules_options_is_no_finding(tmp_path, write):
    options = "--with-hip-sm=gfx942 --with-hydra-bss=ssh --with-xpmem=/opt/xpmem"
    names = ", ".join(option.partition("=")[0] for option in options.split())
    log = f"./configure --with-device=ch4 {options}\n"
    log += f"configure: WARNING: unrecognized options: {names}\n"
    result = audit(small_mpi(tmp_path), build_logs=[write(log, "make.log")])
    assert subjects(result, "configure-option-ignored") == ["--with-xpmem"]


def test_the_yaksa_depth_is_advised_as_autogen_takes_it(tmp_path):
    path = library(tmp_path / "libmpi.so.12", source=mpich_record("--with-yaksa-depth=2"))
    (finding,) = findings(audit(path), "configure-option-ignored")
    assert "./autogen.sh -yaksa-depth=N" in finding.remedy


def test_diff_names_a_retargeted_link_but_not_a_new_version(mpiaudit, tmp_path):
    def install(name, version, target):
        lib = small_mpi(tmp_path / name).parent
        (lib / "libmpi.so.12").rename(lib / f"libmpi.so.{version}")
        library(lib / "libother.so.1")
        (lib / "libmpi.so.12").symlink_to(target)

    install("old", "12.0", "libmpi.so.12.0")
    install("bumped", "12.1", "libmpi.so.12.1")
    install("moved", "12.0", "libother.so.1")
    assert mpiaudit("diff", "old", "bumped", "--json=-").json["retargeted_links"] == []
    outcome = mpiaudit("diff", "old", "moved", "--fail-on=error", "--json=-", "--html=d.html")
    change = {"name": "lib/libmpi.so.12", "old": "lib/libmpi.so.12.0", "new": "lib/libother.so.1"}
    assert (outcome.code, change in outcome.json["retargeted_links"]) == (1, True)
    assert "now points to lib/libother.so.1" in (tmp_path / "d.html").read_text()


def test_fingerprints_survive_a_tarball_when_no_file_names_the_prefix(tmp_path):
    library(tmp_path / "x/lib/libx.so.1", "-Wl,-z,execstack")
    with tarfile.open(tmp_path / "x.tar", "w") as tar:
        tar.add(tmp_path / "x", "x-1.0")
    plain, packed = (findings(audit(tmp_path / name), "exec-stack") for name in ("x", "x.tar"))
    assert plain[0].fingerprint == packed[0].fingerprint


def test_fingerprints_survive_a_rename_of_the_logs_directory(tmp_path, write):
    def fingerprint(directory):
        log = write("gcc -shared -Wl,-z,muldefs a.o -o libmpi.so.12\n", f"{directory}/make.log")
        result = audit(small_mpi(tmp_path / "mpi"), build_logs=[log.parent])
        return findings(result, "suspicious-link-flag")[0].fingerprint

    assert fingerprint("monday") == fingerprint("tuesday")


@pytest.mark.parametrize(("value", "code"), [(None, 0), ("60%", 0), ("40%", 1), ("slow", 1)])
def test_a_benchmarks_waiver_covers_no_more_than_its_value(mpiaudit, write, value, code):
    files = write(imb(sizes=[4], factor=1.5), "now.txt").name, "--baseline=before.txt"
    write(imb(sizes=[4]), "before.txt")
    (finding,) = mpiaudit("evidence", *files, "--json=-").json["findings"]
    limit = {"value": value} if value else {}
    write(
        waiver_file(waiver(finding["rule"], finding["path"], finding["subject"], **limit)), "w.yaml"
    )
    assert mpiaudit("evidence", *files, "--waivers=w.yaml").code == code
