import subprocess

import pytest

from auditor.pipeline.audit import audit_install
from tests.support import packages
from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import CALLER, compile_c, library, named_library, program

HERE = "-Wl,-rpath,$ORIGIN/../lib"
NEW_GLIBC = "int arc4random(void); int f(void) { return arc4random(); }"


@pytest.fixture
def lib(tmp_path):
    return tmp_path / "root/lib"


@pytest.mark.parametrize(
    ("script", "missing"),
    [
        ("V2 { f; };", []),
        ("V1 { f; };", ["f@V2"]),
        ("V1 { f; }; V2 { h; };", ["f@V2"]),
        ("V2 { h; };", []),
    ],
)
def test_versions_are_matched_as_glibc_does(script, missing, lib, write):
    def libf(versions):
        flag = f"-Wl,--version-script,{write(versions, 'map')}"
        return named_library(lib / "libf.so.1", flag, source="int f(void) {return 0;} int h;")

    app = program(lib.parent / "bin/app", libf("V2 { f; };"), HERE)
    libf(script)
    assert (subprocess.run([app], capture_output=True).returncode != 0) == bool(missing)
    assert subjects(audit(lib.parent), "symbol-undefined") == missing


@pytest.mark.parametrize(("script", "missing"), [("{ global: *; };", "h"), ("V1 { *; };", "h@V1")])
def test_a_variable_that_a_program_copies_is_taken_from_its_library(script, missing, lib, write):
    versions = f"-Wl,--version-script,{write(script, 'map')}"
    libh = named_library(lib / "libh.so", versions, source="int h, other;")
    source = "extern int h; int main(void) { return h; }"
    app = compile_c(lib.parent / "bin/app", libh, HERE, "-no-pie", "-fno-pie", source=source)
    assert subjects(audit(lib.parent), "needed-unused") == []
    assert subjects(audit(lib.parent), "symbol-undefined") == []
    named_library(libh, versions, source="int other;")
    assert subprocess.run([app], capture_output=True).returncode == 127
    assert subjects(audit(lib.parent), "symbol-undefined") == [missing]


def test_a_library_outside_the_audit_may_define_anything(lib, tmp_path):
    source = CALLER + "int h(void); int i(void) { return h(); }"
    named_library(lib / "libg.so", named_library(tmp_path / "libf.so"), source=source)
    assert status(audit(lib), "symbol-undefined") == "unknown"
    named_library(lib / "libother.so")
    (check,) = (check for check in audit(lib).checks if check.rule == "symbol-undefined")
    assert (check.status, check.reason[:10]) == ("passed", "in 1 file,")
    named_library(lib / "libf.so")
    assert subjects(audit(lib), "symbol-undefined") == ["h"]


@pytest.mark.parametrize(
    "source",
    [
        "int f(void) __attribute__((weak)); int g(void) { return f ? f() : 0; }",
        "int PMPI_Init(void); int MPI_Init(void) { return PMPI_Init(); }",
        "int PyLong_FromLong(long); int g(void) { return PyLong_FromLong(1); }",
    ],
)
def test_intentionally_undefined_symbols_pass(source, lib):
    assert severe_rules(audit(named_library(lib / "libtool.so", source=source))) == set()


@pytest.mark.parametrize(("name", "missing"), [("libucm.so.0", []), ("libmpifort.so.12", ["f"])])
def test_only_a_private_library_may_call_back(name, missing, lib):
    inner = named_library(lib / name, source=CALLER)
    named_library(lib / "libucs.so.0", inner, HERE, source="int g(void); int f(void) {return g();}")
    assert subjects(audit(lib.parent), "symbol-undefined") == missing


@pytest.mark.parametrize(("path", "named"), [("g.so", "g.so"), ("lib/release/libg.so.1", ".")])
def test_ordinary_libraries_are_not_treated_as_plugins(path, named, lib):
    library(lib / path, source=CALLER + "int hwloc_topology_init;")
    assert severe_rules(audit(lib / named)) == {"symbol-undefined", "leaked-symbols"}


def test_a_library_that_lost_all_its_versions(lib, write):
    f = named_library(lib / "libf.so.1", f"-Wl,--version-script,{write('V2 { f; };', 'map')}")
    program(lib.parent / "bin/app", f, HERE)
    named_library(f)
    assert subjects(audit(lib.parent), "symbol-undefined") == ["f@V2"]


def test_a_runtime_that_another_library_brings(lib):
    source = CALLER + "double cos(double); double h(double x) { return cos(x); }"
    named_library(lib / "libg.so", named_library(lib / "libf.so"), HERE, source=source)
    assert subjects(audit(lib.parent), "symbol-undefined") == ["cos"]
    named_library(lib / "libf.so", "-Wl,--no-as-needed", "-lm")
    assert subjects(audit(lib.parent), "symbol-undefined") == []


def test_an_unused_library(lib, tmp_path):
    flags = ["-Wl,--no-as-needed", "-lm", named_library(tmp_path / "libf.so")]
    assert subjects(audit(library(lib / "liba.so", *flags)), "needed-unused") == [
        "libm.so.6",
        "libf.so",
    ]
    source = CALLER + "double cos(double); double h(double x) { return cos(x); }"
    assert subjects(audit(library(lib / "liba.so", *flags, source=source)), "needed-unused") == []


def test_two_mpis_are_reported_where_they_meet(lib, tmp_path):
    def needing(name, *others):
        return named_library(lib / name, "-Wl,--no-as-needed", *others, HERE)

    hdf5 = needing("libhdf5.so", named_library(tmp_path / "libmpi.so.40"))
    needing("libtop.so", needing("libapp.so", hdf5, named_library(tmp_path / "libmpich.so.12")))
    assert [finding.path for finding in findings(audit(lib), "mixed-mpi")] == ["libapp.so"]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("libhwloc-1a2b3c4d.so.15", "int hwloc_topology_init;"),
        ("libjansson.so.4", "int json_loads;"),
        ("libaudit.so.1", "int json_add_address, json_free, json_new_object;"),
        ("libmpi.so.12", "int MPIR_x, ofi_init, ompi_x, opal_hwloc201_hwloc_init, fi_idx;"),
        ("libmpi.so.12", "int hwloc_get(void) __attribute__((weak)); void *f = hwloc_get;"),
    ],
)
def test_exports_that_are_not_leaks(name, source, lib):
    assert severe_rules(audit(named_library(lib / name, source=source))) == set()


def test_an_empty_library(lib):
    assert severe_rules(audit(named_library(lib / "liba.so", "-fvisibility=hidden"))) == {
        "empty-library"
    }
    preloaded = "__attribute__((constructor)) static void f(void) {}"
    assert severe_rules(audit(named_library(lib / "liba.so", source=preloaded))) == set()


@pytest.mark.parametrize(
    "pack",
    [
        lambda root, glibc: packages.deb(root, glibc, f"libx (>= 9.9), libc6 (>= {glibc})"),
        lambda root, glibc: packages.conda(root, depends=[f"__glibc >={glibc},<3.0.a0"]),
        lambda root, glibc: packages.wheel(root, f"manylinux_{glibc.replace('.', '_')}_x86_64"),
    ],
)
def test_a_package_is_checked_against_its_declared_glibc(pack, lib):
    library(lib / "liba.so", source=NEW_GLIBC)
    (found,) = findings(audit(pack(lib.parent, "2.8")), "glibc-too-new")
    assert found.evidence == "arc4random@GLIBC_2.36"
    assert status(audit(pack(lib.parent, "2.36")), "glibc-too-new") == "passed"
    assert status(audit(lib), "glibc-too-new") == "not-applicable"


def test_one_packages_glibc_does_not_apply_to_another(tmp_path):
    library(tmp_path / "old/old/liba.so")
    library(tmp_path / "new/new/libb.so", source=NEW_GLIBC)
    wheels = [
        packages.wheel(tmp_path / "old", "manylinux2014_x86_64", "old"),
        packages.wheel(tmp_path / "new"),
    ]
    result = audit_install(wheels)
    assert [package.glibc for package in result.packages] == ["2.17", None]
    assert status(result, "glibc-too-new") == "passed"


def test_the_document_keeps_an_mpi_librarys_exports(lib):
    library(lib / "libmpi.so.12", source=NEW_GLIBC)
    library(lib / "libother.so")
    libmpi, other = audit(lib).files
    assert (libmpi.exports, libmpi.glibc, other.exports) == (["f"], "2.36", None)
