import pytest

from auditor.formats.flags import canonical_flags
from tests.support import packages
from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import run
from tests.support.wrappers import wrapper

LEAK = "wrapper-flag-leak"
PADDED = "/home/conda/feedstock_root/build_artifacts/mpi_1/_h_env_placehold_placehold_pl"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.mark.parametrize(
    "extra",
    [
        "",
        'if test -z "$MPICH_CC" -a "$linking" != no; then CC=cc; else CC=@CC@; fi',
        'tag="-Wl,--as-needed"; [ -n "$UNSET" ] && final_ldflags=$tag',
        'final_cflags="${MPICH_FLAGS:--g} $final_cflags"; final_cflags+=" -DX"',
        'spec="-Wl,-rpath -Wl,\\$libdir/x"; eval final_ldflags=\\"$spec\\"',
        'case "$1" in -v) ;; -E | -s*x) final_ldflags=-s ;; *) final_ldflags=-flto ;; esac',
        'more() { final_cflags="$final_cflags -g"; }; never() { CC=cc; }; more',
        "command -v gcc >/dev/null && final_ldflags=-s",
        "if [ $static = yes ]; then :; elif [ $linking = yes ]; then final_ldflags=-s; fi",
    ],
)
def test_the_flags_are_those_that_the_script_shows(extra, root):
    script = wrapper(root, cflags="-O2 \\\n -I/opt/x", ldflags="-Wl,-z,relro,-z,now", extra=extra)
    shown = canonical_flags(run("bash", script, "-show", env={"PATH": "/usr/bin:/bin"}).split())
    shown.remove("-show")
    flags = audit(root).files[0].wrapper_flags
    assert [flag.text for flag in flags if flag.role != "folder"] == shown


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_leak_has_its_line(newline, root):
    script = wrapper(root, cflags="-O2 -ffile-prefix-map=/build/x=.", ldflags="-Wl,-O2,--as-needed")
    script.write_text(script.read_text(), newline=newline)
    found = [(finding.rule, finding.subject, finding.line) for finding in audit(root).findings]
    assert found == [
        ("wrapper-build-path", "/build/x", 6),
        (LEAK, "-O2", 6),
        (LEAK, "-Wl,--as-needed", 7),
    ]


def test_normal_wrapper_flags_pass(root):
    wrapper(root, cflags="-pthread -fPIC -m64 -I/opt/x@1/y", ldflags="-Wl,--enable-new-dtags -lrt")
    wrapper(root, "mpif77", cflags="-fallow-argument-mismatch")
    assert severe_rules(audit(root)) == set()
    assert severe_rules(audit(root, profile="spack")) == {"rpath-style"}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("#!/usr/bin/perl\nexec(@ARGV);", "unknown"),
        ('#!/bin/csh\nset flags = "-flto"\ngcc $flags $*', "unknown"),
        ("prefix=/opt/x; a() { a; a; }; a", "unknown"),
        ('main() { exec gcc -flto "$@"; }; main "$@"', "failed"),
        ('if [ -z "$DEBUG" ]; then exec gcc "$@"; fi; exec gcc -O0 "$@"', "passed"),
    ],
)
def test_scripts_of_other_shapes(script, expected, write):
    assert status(audit(write(script, "mpicc")), LEAK) == expected


@pytest.mark.parametrize(
    ("name", "text", "subject"),
    [
        ("mpicc", 'prefix=@prefix@\nexec gcc "$@"', "@prefix@"),
        ("mpicc", 'exec gcc -Wl,-rpath,lib "$@"', "lib"),
        ("mpich.pc", "Requires: @PC_REQUIRES@\nLibs: -lmpi", "@PC_REQUIRES@"),
        ("mpicc-wrapper-data.txt", "libdir=/tmp/build/lib\n", "/tmp/build/lib"),
        (
            "libmpi.la",
            "dependency_libs='-L/home/me/mpich/mpl -L/home/me/lib'",
            "/home/me/mpich/mpl",
        ),
    ],
)
def test_placeholders_and_bad_paths(name, text, subject, write):
    found = audit(write(text, name)).findings
    assert [finding.subject for finding in found if finding.severity != "note"] == [subject]


def test_run_paths_that_users_inherit(root):
    wrapper(root, ldflags="-Wl,-rpath,/usr/lib64 -Xlinker -rpath -Xlinker /cuda/lib64/stubs")
    found = {(finding.rule, finding.subject, finding.line) for finding in audit(root).findings}
    assert found == {
        ("rpath-system-first", "/usr/lib64", 7),
        ("rpath-stubs", "/cuda/lib64/stubs", 7),
    }


def test_open_mpis_wrapper_data(write):
    text = (
        "# -O3\ncompiler=gcc\ncompiler_flags=-pthread -O3\n"
        "linker_flags=-Wl,-rpath -Wl,@{libdir} -L${libdir}\nlibs_static=-L/build/x\n"
        "compiler_args=-m32\ncompiler_flags=-march=i686\n"
    )
    (found,) = audit(write(text, "mpicc-wrapper-data.txt")).findings
    assert (found.subject, found.line, found.evidence) == ("-O3", 3, "-O3 in compiler_flags")


def test_a_pc_file_gives_only_its_public_flags(write):
    text = (
        "# @VERSION@\nextra=-Wl,--gc-sections\nfflags=-O2\nName: mpich\n"
        "Libs: -lmpi ${extra} # -O3\nLibs.private: -flto\nCflags: -I${pcfiledir}/../include\n"
    )
    (found,) = audit(write(text, "mpich.pc")).findings
    assert (found.subject, found.line) == ("-Wl,--gc-sections", 2)


@pytest.mark.parametrize("suffix", [".conda", ".tar.bz2"])
def test_condas_prefix_is_fine_only_where_it_is_declared(suffix, root, write):
    for name in ("declared", "forgotten"):
        write(f"prefix={PADDED}\nLibs: -L${{prefix}}/lib -L{PADDED}/lib\n", f"root/lib/{name}.pc")
    result = audit(packages.conda(root, suffix, declared={"lib/declared.pc": PADDED}))
    assert [finding.path for finding in findings(result, "wrapper-build-path")] == [
        "lib/forgotten.pc"
    ]
    assert subjects(result, "wrapper-build-path") == [PADDED]
