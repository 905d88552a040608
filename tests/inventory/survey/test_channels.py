"""conda environments, and directories of packages."""

import shutil

import pytest

from tests.support import packages, trees
from tests.support.audits import audit, findings, subjects
from tests.support.binaries import CALLER, named_library, run
from tests.support.targets import image_archive, system_root

NEEDS_NEW_GLIBC = "#include <pthread.h>\nvoid *p = pthread_create;\nint f(void) { return 1; }\n"
LEAKY = "Name: x\nVersion: 1\nCflags: -O3 -march=native\n"


@pytest.fixture
def environment(tmp_path, write):
    old = ["__glibc >=2.17"]
    hwloc = named_library(tmp_path / "hwloc/lib/libhwloc.so.15", source=NEEDS_NEW_GLIBC)
    named_library(tmp_path / "curses/lib/libcurses.so.6", source=NEEDS_NEW_GLIBC)
    named_library(tmp_path / "honest/lib/libhonest.so.1", source=NEEDS_NEW_GLIBC)
    source = CALLER + "#include <pthread.h>\nvoid *q = pthread_create;"
    trees.mpi_prefix(tmp_path / "mpich", "-Wl,--no-as-needed,-rpath,$ORIGIN", hwloc, source=source)
    for name in "curses", "mpich":
        write(LEAKY, f"{name}/lib/pkgconfig/{name}.pc")
    for name in "curses", "hwloc", "mpich", "honest":
        depends = ["__glibc >=2.34"] if name == "honest" else old
        trees.conda_install(tmp_path / "env", name, tmp_path / name, depends)
    return tmp_path / "env"


def test_each_packages_promise_is_checked_and_mpi_comes_first(environment, mpiaudit):
    result = audit(environment)
    assert [(f.package, f.relation) for f in findings(result, "glibc-too-new")] == [
        ("mpich", "mpi"),
        ("hwloc", "loaded"),
        ("curses", "unrelated"),
    ]
    assert {finding.package for finding in findings(result, "wrapper-flag-leak")} == {"mpich"}
    assert "lib/libmpi.so.12 (mpich)" in mpiaudit("audit", environment).out


def test_a_damaged_record_is_not_a_pass(environment):
    for record in environment.glob("conda-meta/*.json"):
        record.write_text("{")
    assert audit(environment, "policy.severity.wrapper-flag-leak=off").verdict == "incomplete"


def test_a_base_environment_has_the_others_and_a_cache(environment, tmp_path):
    base = trees.conda_install(tmp_path / "base", "honest", tmp_path / "honest")
    shutil.copytree(tmp_path / "mpich", base / "pkgs/mpich-1.0-0")
    assert audit(base).identity.implementation is None
    shutil.copytree(environment, base / "envs/mpi")
    verdicts = [(install.label, install.verdict) for install in audit(base).installs]
    assert verdicts == [("base", "pass"), ("envs/mpi", "fail")]


def test_a_channel_gives_one_audit_for_each_package(tmp_path, write):
    good = trees.mpi_prefix(tmp_path / "good")
    bad = trees.mpi_prefix(tmp_path / "bad", "-Wl,-rpath,/build/x")
    empty = write("", "empty/share/readme").parents[1]
    for name, root in {"linux-64/a": good, "linux-64/b": bad, "noarch/c": empty}.items():
        write(packages.conda(root).read_bytes(), f"channel/{name}.conda")
    write("{}", "channel/linux-64/repodata.json")
    write("<html>", "channel/linux-64/d.conda")
    result = audit(tmp_path / "channel")
    assert [install.verdict for install in result.installs] == ["pass", "fail", "incomplete"]
    assert findings(result, "rpath-build-dir")[0].path == "linux-64/b.conda/lib/libmpi.so.12"
    assert [(s.spec, s.is_a_gap) for s in result.unaudited] == [("noarch/c.conda", False)]


def test_the_packages_of_one_debian_build_are_one_install(tmp_path, write):
    def deb(name, source, version, machine):
        control = f"Package: {name}\nSource: {source}\nVersion: {version}\n"
        control += f"Architecture: {machine}\nMaintainer: none\nDescription: test\n"
        root = write(control, f"{name}/DEBIAN/control").parents[1]
        named_library(root / f"usr/lib/lib{name}.so.1")
        (tmp_path / "pool").mkdir(exist_ok=True)
        run("dpkg-deb", "--build", root, tmp_path / f"pool/{name}.deb")

    machine = run("dpkg", "--print-architecture").strip()
    deb("mpi", "mpich (4.0-3)", "4.0-3+b1", machine)
    deb("extra", "mpich", "4.0-3", "all")
    deb("other", "ucx", "1.0", machine)
    installs = audit(tmp_path / "pool").installs
    assert {install.label: len(install.packages) for install in installs} == {
        f"mpich_4.0-3_{machine}": 2,
        "other.deb": 1,
    }


def test_a_package_beside_other_code_is_an_ordinary_file(tmp_path, write):
    write(packages.conda(trees.mpi_prefix(tmp_path / "mpi")).read_bytes(), "mixed/a.conda")
    named_library(tmp_path / "mixed/tools/helper", "-Wl,-rpath,/build/x")
    assert subjects(audit(tmp_path / "mixed"), "rpath-build-dir") == ["/build/x"]


def test_no_package_of_a_directory_is_passed_over(tmp_path, write):
    content = packages.conda(prefix := trees.mpi_prefix(tmp_path / "mpi")).read_bytes()
    for name in "channel/linux-64/a.conda", "elsewhere/b.conda":
        write(content, name)
    for link, target in {"arm": "../elsewhere", "alias": "linux-64", "c.conda": "gone"}.items():
        (tmp_path / "channel" / link).symlink_to(target)
    image_archive(tmp_path / "channel/image.tar", {".": system_root(tmp_path / "r"), "mpi": prefix})
    result = audit(tmp_path / "channel")
    assert [install.label for install in result.installs] == ["arm/b.conda", "linux-64/a.conda"]
    assert [s.spec for s in result.unaudited if s.is_a_gap] == ["c.conda", "image.tar"]
