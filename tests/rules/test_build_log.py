import gzip

import pytest

from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import library, mpich_record, named_library, rocm_code, run

LINK, OVERRIDDEN, IGNORED = "suspicious-link-flag", "flag-overridden", "configure-option-ignored"


@pytest.fixture
def libmpi(tmp_path):
    return library(tmp_path / "root/lib/libmpi.so.12")


@pytest.fixture
def logged(libmpi, write):
    def audit_with_log(text, *settings):
        return audit(libmpi, *settings, build_logs=[write(text, "build.log")])

    return audit_with_log


@pytest.mark.parametrize(
    ("written", "flag"),
    [
        ("-Wl,--allow-multiple-definition", "-Wl,--allow-multiple-definition"),
        ("-Xlinker -allow-multiple-definition", "-Wl,--allow-multiple-definition"),
        ("-Wl,--unresolved-symbols,ignore-all", "-Wl,--unresolved-symbols=ignore-all"),
        ("-Xlinker=-z,notext", "-Wl,-z,notext"),
        ("--linker-options -z,notext", "-Wl,-z,notext"),
        ("-z noexecstack -z execstack", "-Wl,-z,execstack"),
        ("'-Wl,-z,relro,-znotext'", "-Wl,-z,notext"),
        ("-Wl,-rpath -Wl,/cuda/lib64/stubs", "-Wl,-rpath,/cuda/lib64/stubs"),
        ("-Wl,--rpath=/a:::/b", "-Wl,-rpath,/a:::/b"),
    ],
)
def test_a_suspicious_link_flag_in_any_spelling(written, flag, logged):
    start = "2024-05-01T10:00:00Z \x1b[1m/usr/bin/gcc-12\x1b[0m"
    line = f"{start} -shared a.o \\\r\n {written} -o a.so\r\n"
    (found,) = findings(logged(f"make all\n{line}{line}"), LINK)
    assert (found.path, found.line, found.subject, found.evidence) == (
        "build.log",
        2,
        flag,
        "in 2 commands",
    )


@pytest.mark.parametrize(
    "line",
    [
        "gcc -o a a.o -Wl,-z,noexecstack -L/cuda/lib64/stubs -Wl,-rpath-link,/cuda/lib64/stubs",
        "libtool: link: gcc -o a a.o -Wl,-rpath -Wl,/build/lib/.libs -Wl,--allow-shlib-undefined",
        "checking whether gcc -shared accepts -Wl,-z,execstack... yes",
        "configure:4711: gcc -o conftest -Wl,--allow-multiple-definition conftest.c >&5",
        "gcc -c a.c -Wl,-z,notext",
        "gcc -o a a.o -Wl,-z,execstack -Wl,-z,noexecstack",
        ": && /usr/bin/cc CMakeFiles/a.dir/a.c.o -o a -Wl,-rpath,:::::: -Wl,-rpath,/b/lib: && :",
        "ld: note: link with -z execstack",
    ],
)
def test_harmless_link_commands_pass(line, logged):
    assert status(logged(f"{line}\ngcc -o b b.o\n"), LINK) == "passed"


@pytest.mark.parametrize(
    "line",
    [
        "libtool: link: (cd .libs && gcc -shared a.o -Wl,-z,notext)",
        "[12:00:01]h5pcc -o a a.o -Wl,-z,notext",
        "hipcc CMakeFiles/a.dir/a.o -o a -Wl,-rpath,/lib::::",
    ],
)
def test_other_shapes_of_a_link_command(line, logged):
    assert status(logged(line), LINK) == "failed"


def test_a_silent_build_is_unknown(logged, libmpi):
    result = logged("  CC       a.lo\n  CCLD     libmpi.la\n")
    assert (status(result, LINK), status(result, OVERRIDDEN)) == ("unknown", "unknown")
    assert status(audit(libmpi), LINK) == "not-applicable"


@pytest.mark.parametrize(("rule", "found"), [("$(CFLAGS) -O0", ["-O3 -O0"]), ("-O0 $(CFLAGS)", [])])
def test_a_makefile_that_overrides_the_users_flag(rule, found, logged, write, tmp_path):
    write("int main(void) {}", "imb.c")
    write(f"imb: imb.c\n\tgcc {rule} -c imb.c\n", "Makefile")
    assert subjects(logged(run("make", "CFLAGS=-O3", cwd=tmp_path)), OVERRIDDEN) == found


@pytest.mark.parametrize(
    ("given", "commands", "severity"),
    [
        ("./configure 'CFLAGS=-O3 -g'", ["-O3 -g -O2"], "warning"),
        (
            "==> [2024-05-01-10:00] '/x/configure' 'CFLAGS=-march=znver3'",
            ["-march=znver3 -march=x86-64"],
            "warning",
        ),
        (
            "cmake -DCMAKE_C_FLAGS=-fno-omit-frame-pointer ..",
            ["-fno-omit-frame-pointer -fomit-frame-pointer"],
            "warning",
        ),
        ("CFLAGS=-O2 make -j2", ["-O2 -O3"], "note"),
        ("make CFLAGS=-O3", ["-O3 -O0", *["-O3"] * 9], "note"),
        ('export CFLAGS="-O3"', ["-O3 -O1"], "warning"),
        ("+ CFLAGS='-O3 -g'", ["-O3 -O1"], "warning"),
        ("./configure CFLAGS=-O3 FFLAGS=-O0", ["-O3 -O0"], "warning"),
        ("make CFLAGS=-O3\nmake -C src CFLAGS='-O3 -O0'", ["-O3 -O0"], "warning"),
        ("setting CFLAGS=-O3", ["-O3 -O1"], None),
        ("make", ["-O2 -O3", "-O3 -O2"], None),
        ("./configure 'CFLAGS=-O2 -O0'", ["-O2 -O0"], None),
        (
            "configure: running /bin/sh ./configure CFLAGS=-O3 --srcdir=. --cache-file=x",
            ["-O3 -O2"],
            None,
        ),
    ],
)
def test_only_overrides_of_the_users_flags_are_reported(given, commands, severity, logged):
    result = logged("\n".join([given, *(f"cc {flags} -c a.c" for flags in commands)]))
    assert [finding.severity for finding in findings(result, OVERRIDDEN)] == (
        [severity] if severity else []
    )


def test_libtools_commands_count_once(logged):
    asked = "/bin/sh ./libtool --tag CC --mode=compile gcc -O3 -O0 -c a.c\n"
    for text in (asked, asked + "libtool: compile:  gcc -O3 -O0 -c a.c -fPIC\n"):
        assert [finding.evidence for finding in findings(logged(text), OVERRIDDEN)] == [
            "in 1 command"
        ]


def test_a_config_log(logged):
    result = logged(
        "It was created by MPICH configure 4.1.1, which was\n\n"
        "  $ ./configure --with-rocm=/opt/rocm\n"
        "configure:12: gcc -o conftest -Wl,-z,execstack conftest.c >&5\n| gcc -o x -z execstack\n"
        "LDFLAGS='-Wl,-z,muldefs'\nCFLAGS=' -O2'\n"
    )
    found = [(finding.subject, finding.line, finding.severity) for finding in result.findings]
    assert found == [("--with-rocm", 3, "error"), ("-Wl,-z,muldefs", 6, "warning")]


def test_spacks_own_log_is_read_from_its_prefix(libmpi, write, tmp_path):
    packed = gzip.compress(b"gcc -o a a.o -Wl,-z,muldefs\n")
    write(packed, "root/.spack/spack-build-out.txt.gz")
    result = audit(tmp_path / "root")
    assert (result.profile, severe_rules(result)) == ("spack", {LINK})
    assert audit(libmpi, build_logs=[write(packed[:-9], "cut.gz")]).verdict == "incomplete"


def test_with_rocm_is_an_error_only_without_hip(tmp_path):
    def severities(configure, **options):
        path = library(tmp_path / "libmpi.so", source=mpich_record(configure), **options)
        return [finding.severity for finding in findings(audit(path), IGNORED)]

    assert severities("--with-rocm=/opt/rocm") == ["error"]
    assert severities("'--with-rocm=/opt/rocm'", sections=rocm_code("gfx90a")) == ["note"]
    assert severities("--with-rocm=no --without-rocm --with-libfabric=/usr") == []
    assert severities("--without-yaksa") == ["note"]


def test_with_rocm_is_right_for_ucx(logged):
    text = "==> cd /build/ucx && ./configure --with-rocm=/usr\n./configure --with-device=ch4:ucx\n"
    assert status(logged(text), IGNORED) == "passed"
    assert status(logged("./configure --with-rocm=/usr\n"), IGNORED) == "failed"


def test_options_that_another_configure_did_not_recognise(logged, libmpi, tmp_path):
    library(libmpi, "-Wl,--no-as-needed", named_library(tmp_path / "libpmix.so.2"))
    options = "--with-xpmem, --with-pmix, --with-pic, --disable-silent-rules"
    found = findings(logged(f"configure: WARNING: unrecognized options: {options}\n"), IGNORED)
    assert {finding.subject: finding.severity for finding in found} == {
        "--with-xpmem": "error",
        "--with-pmix": "note",
        "--with-pic": "note",
    }
