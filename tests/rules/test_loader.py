"""Library resolution, checked against glibc's loader wherever the program can be run."""

import os
import struct
import subprocess

import pytest

from auditor.pipeline.audit import audit_install
from tests.support import packages
from tests.support.audits import audit, findings, severe_rules, subjects
from tests.support.binaries import CALLER, library, mpich_record, named_library, program

RULE = "needed-unresolved"
RPATH, RUNPATH = "-Wl,--disable-new-dtags,-rpath,", "-Wl,--enable-new-dtags,-rpath,"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def chain(root, program_flags, library_flags):
    """bin/app needs lib/libg.so, which needs lib/deep/libf.so."""
    f = named_library(root / "lib/deep/libf.so")
    g = named_library(root / "lib/libg.so", f, *library_flags.split(), source=CALLER)
    return program(
        root / "bin/app", g, f"-Wl,-rpath-link,{f.parent}", *program_flags.split(), calls="g"
    )


def starts(app):
    return subprocess.run([app], env={}, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("program_flags", "library_flags", "missed"),
    [
        (f"{RPATH}$ORIGIN/../lib:$ORIGIN/../lib/deep", "", None),
        (f"{RUNPATH}$ORIGIN/../lib:$ORIGIN/../lib/deep", "", "libf.so"),
        (f"{RPATH}$ORIGIN/../lib:$ORIGIN/../lib/deep", f"{RUNPATH}$ORIGIN", "libf.so"),
        (f"{RPATH}$ORIGIN/../lib:$ORIGIN/../lib/deep", f"{RPATH}$ORIGIN", None),
        (f"{RPATH}$ORIGIN/../lib:$ORIGIN/../lib/deep", "-Wl,--enable-new-dtags,-rpath=", "libf.so"),
        (f"{RPATH}$ORIGIN/../lib:$ORIGIN/../lib/deep", "-Wl,--disable-new-dtags,-rpath=", None),
        (f"{RUNPATH}$ORIGIN/../lib", f"{RUNPATH}${{ORIGIN}}/./deep/", None),
        (f"{RUNPATH}$ORIGIN/../lib64", f"{RUNPATH}$ORIGIN/deep", None),
        (f"{RUNPATH}$ORIGIN/../links", f"{RUNPATH}$ORIGIN/deep", "libf.so"),
        (f"{RUNPATH}ROOT/lib", f"{RUNPATH}ROOT/lib/deep", None),
        (f"{RUNPATH}$ORIGIN/lib", f"{RUNPATH}$ORIGIN/deep", "libg.so"),
        (
            f"{RUNPATH}$ORIGIN/../lib:ROOT/lib/deep -Wl,--no-as-needed ROOT/lib/deep/libf.so",
            "",
            None,
        ),
    ],
)
def test_a_library_is_found_when_glibc_finds_it(program_flags, library_flags, missed, root):
    app = chain(
        root, *(flags.replace("ROOT", str(root)) for flags in (program_flags, library_flags))
    )
    (root / "lib64").symlink_to("lib")
    (root / "links").mkdir()
    (root / "links/libg.so").symlink_to("../lib/libg.so")
    assert starts(app) == (missed is None)
    assert subjects(audit(root), RULE) == ([missed] if missed else [])


def test_a_library_for_another_machine_is_skipped(root):
    f = named_library(root / "right/libf.so")
    foreign = bytearray(f.read_bytes())
    struct.pack_into("<H", foreign, 18, 183)
    (root / "lib").mkdir()
    (root / "lib/libf.so").write_bytes(foreign)
    assert starts(program(root / "bin/app", f, f"{RPATH}$ORIGIN/../lib:$ORIGIN/../right"))
    assert subjects(audit(root), RULE) == []
    assert not starts(program(root / "bin/app", f, f"{RPATH}$ORIGIN/../lib"))
    assert [finding.severity for finding in findings(audit(root), RULE)] == ["error"]
    f.unlink()
    (found,) = findings(audit(root), RULE)
    assert (found.severity, found.evidence) == ("warning", "lib/libf.so is for 64-bit aarch64")


def test_a_link_that_became_text_ends_the_search(root, write):
    f = named_library(root / "right/libf.so")
    app = program(root / "bin/app", f, f"{RPATH}$ORIGIN/../lib:$ORIGIN/../right")
    write("../right/libf.so", "root/lib/libf.so")
    assert not starts(app)
    (found,) = findings(audit(root), RULE)
    assert (found.severity, "which is lib/libf.so;" in found.evidence) == ("error", True)


@pytest.mark.parametrize("settings", [[], ["policy.library_path=lib"]])
def test_a_glibc_hwcaps_library_is_found_and_not_reported(settings, root):
    f = named_library(root / "lib/glibc-hwcaps/x86-64-v2/libf.so", "-g", "-O2", "-march=x86-64-v2")
    app = program(root / "bin/app", f, *([] if settings else [f"{RPATH}$ORIGIN/../lib"]))
    assert settings or starts(app)
    assert severe_rules(audit(root, "policy.cpu=x86_64", *settings)) == set()


def test_the_soname_needs_a_link_except_in_a_system_directory(root):
    f = library(root / "lib/libf.so.1.2", "-Wl,-soname,libf.so.1")
    assert not starts(program(root / "bin/app", f, f"{RPATH}$ORIGIN/../lib"))
    assert subjects(audit(root), RULE) == ["libf.so.1"]
    assert subjects(audit(root, prefix="/usr"), RULE) == []


def test_the_finding_names_the_program_that_fails(root):
    chain(root, f"{RUNPATH}$ORIGIN/../lib", "")
    (found,) = findings(audit(root), RULE)
    assert found.path == "lib/libg.so"
    assert found.evidence.endswith("is lib/deep/libf.so; has no search path, when bin/app loads it")


@pytest.mark.parametrize("top", [".", "mpich-4.1", "opt/mpich", "/opt/mpich"])
def test_the_prefix_is_followed_into_a_tarball(top, root):
    libmpi = named_library(
        root / "lib/libmpi.so.12", source=mpich_record("--prefix=/opt/mpich") + "int f;"
    )
    program(root / "bin/good", libmpi, f"{RUNPATH}/opt/mpich/lib")
    program(root / "bin/bad", libmpi, f"{RUNPATH}/opt/other/lib")
    (found,) = findings(audit(packages.tarball(root, top=top)), RULE)
    assert found.path.endswith("bin/bad")


def test_an_absolute_path_may_be_right_if_the_prefix_is_unknown(root):
    program(root / "bin/app", named_library(root / "lib/libf.so"), f"{RUNPATH}/sw/x/lib")
    assert subjects(audit(root), RULE) == []
    assert subjects(audit(root, prefix="/sw/y"), RULE) == ["libf.so"]


def test_two_prefixes_reach_each_other(tmp_path):
    ucp = named_library(tmp_path / "ucx/lib64/libucp.so.0")
    named_library(tmp_path / "mpich/lib/libmpi.so.12", ucp, f"{RPATH}{ucp.parent}", source=CALLER)
    roots = [tmp_path / "mpich", tmp_path / "ucx"]
    assert subjects(audit_install(roots, prefix=str(roots[0])), RULE) == []
    assert (
        severe_rules(audit_install([ucp, roots[0] / "lib/libmpi.so.12"], prefix=str(roots[0])))
        == set()
    )


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("etc/ld.so.conf.d/mpi.conf", "# MPI\n/usr/lib64/mpich/lib\n"),
        ("usr/share/modulefiles/mpi/x", "prepend-path LD_LIBRARY_PATH /usr/lib64/mpich/lib\n"),
        ("usr/share/modulefiles/x.lua", 'prepend_path("LD_LIBRARY_PATH", pathJoin(top, "lib"))\n'),
        ("usr/lib64/mpich/env/vars.sh", 'export LD_LIBRARY_PATH="${TOP}/lib:$LD_LIBRARY_PATH"\n'),
    ],
)
def test_a_package_may_set_the_library_path(path, content, root, write):
    program(root / "usr/lib64/mpich/bin/app", named_library(root / "usr/lib64/mpich/lib/libf.so"))
    assert subjects(audit(root), RULE) == ["libf.so"]
    assert subjects(audit(root, "policy.library_path=/usr/lib64/mpich/lib"), RULE) == []
    write(content, f"root/{path}")
    assert subjects(audit(root), RULE) == []


@pytest.mark.parametrize(
    ("path", "content", "missing"),
    [
        ("etc/ld.so.conf.d/other.conf", "/usr/lib64/other\n", []),
        ("usr/share/modulefiles/other", "prepend-path LD_LIBRARY_PATH /usr/lib64/other\n", ["f"]),
    ],
)
def test_runpath_is_after_the_library_path_and_before_ld_so_conf(
    path, content, missing, root, write
):
    private = named_library(root / "usr/lib64/own/libf.so")
    named_library(root / "usr/lib64/other/libf.so", source="int other;")
    program(root / "usr/bin/app", private, f"{RUNPATH}/usr/lib64/own")
    write(content, f"root/{path}")
    assert subjects(audit(root), "symbol-undefined") == missing


def test_ldconfig_links_the_soname_in_a_directory_of_ld_so_conf(root, write):
    f = library(root / "usr/lib64/mpi/libf.so.1.2", "-Wl,-soname,libf.so.1")
    program(root / "usr/bin/app", f)
    write("/usr/lib64/mpi/\n", "root/etc/ld.so.conf.d/mpi.conf")
    assert subjects(audit(root), RULE) == []


@pytest.mark.parametrize(
    "plugin", ["lib/openmpi/mca_btl_self.so", "lib/x/net.so", "lib/ucx/libuct_ib.so"]
)
def test_a_plugin_has_what_its_host_has_loaded(plugin, root):
    host = named_library(root / "lib/libhost.so.1")
    source = "int f(void), from_host(void); int open(void) { return f() + from_host(); }"
    named_library(root / plugin, host, source=source)
    assert severe_rules(audit(root)) == set()
    named_library(root / "lib/libordinary.so", host, source=source)
    assert severe_rules(audit(root)) == {RULE, "symbol-undefined"}


def test_python_loads_nothing_for_an_extension(root):
    vendored = named_library(root / "mpi.libs/libf-1a2b3c4d.so.1")
    source = CALLER + "int PyLong_FromLong(long); int h(void) { return PyLong_FromLong(1); }"
    library(root / "mpi/MPI.cpython-311.so", vendored, source=source)
    assert severe_rules(audit(packages.wheel(root))) == {RULE}
    library(root / "mpi/MPI.cpython-311.so", vendored, f"{RPATH}$ORIGIN/../mpi.libs", source=source)
    assert severe_rules(audit(packages.wheel(root))) == set()


@pytest.mark.parametrize(
    ("path", "flags"),
    [("lib/sub/_x.abi3.so", []), ("lib/g.so", []), ("lib/torch/libg.so", [f"{RPATH}$ORIGIN"])],
)
def test_a_library_without_a_host_must_find_its_dependencies(path, flags, root):
    library(root / path, named_library(root / "lib/libf.so.1"), *flags, source=CALLER)
    assert subjects(audit(root), RULE) == ["libf.so.1"]


def test_the_platforms_directory(root):
    f = named_library(root / "lib/x86_64/libf.so")
    program(root / "bin/app", f, f"{RPATH}$ORIGIN/../lib/$PLATFORM")
    assert severe_rules(audit(root)) == set()


def test_a_library_that_is_needed_by_its_build_path(root, tmp_path):
    f = library(tmp_path / "build/libf.so")
    program(root / "bin/app", f)
    assert subjects(audit(root), RULE) == [str(f)]


def test_a_directory_called_usr_is_a_system_prefix(root):
    program(root / "usr/bin/app", named_library(root / "usr/lib/x86_64-linux-gnu/libf.so.1"))
    assert severe_rules(audit(root / "usr")) == set()


def test_a_wheels_data_goes_to_the_prefix(root):
    f = named_library(root / "mpi-1.0.data/data/lib/libf.so")
    program(root / "mpi-1.0.data/scripts/app", f, f"{RPATH}$ORIGIN/../lib")
    library(root / "mpi/ext.so", f, f"{RPATH}$ORIGIN/../../..", source=CALLER)
    result = audit(packages.wheel(root))
    assert severe_rules(result) == set()
    assert {p.inside for file in result.files for p in file.search_paths} == {
        "mpi-1.0.data/data/lib"
    }


def test_a_stub_is_not_the_library(root):
    program(root / "bin/app", named_library(root / "lib/stubs/libcuda.so.1"))
    assert severe_rules(audit(root)) == set()


def test_dangling_links(root):
    named_library(root / "usr/lib/libf.so.1")
    targets = {"a": "libf.so.1", "b": "/usr/lib/a", "c": "libf.so.2", "d": "d", "e": "../lib"}
    for name, target in (targets | {"f": "/etc/alternatives/mpi"}).items():
        (root / "usr/lib" / name).symlink_to(target)
    assert subjects(audit(root), "dangling-symlink") == ["libf.so.2", "d"]


def test_the_hosts_libraries_do_not_affect_the_result(root, tmp_path, monkeypatch):
    host = tmp_path / "host"
    f = named_library(host / "libf.so.1")
    named_library(root / "lib/libg.so", f, "-lm", f"{RPATH}{host}", source=CALLER)
    (root / "lib/libf.so").symlink_to(f)

    def dump_audit():
        return audit(root, prefix=str(tmp_path / "home")).model_dump(exclude={"created"})

    monkeypatch.setenv("LD_LIBRARY_PATH", str(host))
    expected = dump_audit()
    named_library(f, source="int other;")
    assert dump_audit() == expected
    f.unlink()
    monkeypatch.setenv("PATH", os.devnull)
    assert dump_audit() == expected


@pytest.mark.parametrize(("flags", "verdict"), [([], "pass"), (["-Wl,-z,nodefaultlib"], "fail")])
def test_nodefaultlib_skips_system_directories(tmp_path, flags, verdict):
    needed = named_library(tmp_path / "usr/lib/libf.so.1")
    library(tmp_path / "usr/lib/libg.so.1", needed, *flags, source=CALLER)
    assert audit(tmp_path, prefix="/usr").verdict == verdict


def test_an_assumption_about_a_run_path_is_reported(tmp_path):
    needed = named_library(tmp_path / "lib/libf.so.1")
    library(tmp_path / "lib/libg.so.1", needed, "-Wl,-rpath,/sw/x/lib", source=CALLER)
    reasons = [
        next(
            c.reason for c in audit(tmp_path, prefix=prefix).checks if c.rule == "needed-unresolved"
        )
        for prefix in (None, "/sw/x")
    ]
    assert reasons == ["/sw/x/lib was assumed to point into this install; pass --prefix", None]
