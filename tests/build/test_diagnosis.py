import pytest

from auditor.build.diagnosis import Diagnosis

NOISE = [
    "checking for error_at_line... yes",
    "./configure: line 99: doxygen: command not found",
    "libtool: compile:  gcc -Werror=format -DMSG=error: -c src/error.c -o error.o",
    "src/a.c:3:5: warning: 'error:' directive output may be truncated",
    '    3 |     puts("fatal error: out of memory");',
    "/usr/bin/ld: a.o: in function `main':",
    "/usr/bin/ld: NOTE: This behaviour is deprecated",
    "FileNotFoundError: [Errno 2] No such file or directory: '/dev/kfd'",
    "make[2]: [Makefile:12: install-exec-hook] Error 1 (ignored)",
]


def explain(lines, status=2):
    diagnosis = Diagnosis()
    for line in lines:
        diagnosis.read(line)
    return diagnosis.explain(status)


@pytest.mark.parametrize(
    "cause",
    [
        "src/ud_ep.c:736:13: error: redefinition of 'drop_packet'",
        "a.c:1:10: fatal error: ucp/api/ucp.h: No such file or directory",
        'pup.cu(12): error: identifier "x" is undefined',
        "nvcc fatal   : Unsupported gpu architecture 'compute_90'",
        "Error: Type mismatch between actual argument at (1) and actual argument at (2)",
        "/usr/bin/ld: cannot find -lcuda",
        "/usr/bin/ld: unrecognized option '--bogus'",
        "init.c:(.text+0x5): undefined reference to `g'",
        "configure: error: CUDA was requested but it is not functional",
        "Hunk #1 FAILED at 12.",
        "E: Unable to locate package hipcc",
    ],
)
def test_the_first_real_error_is_quoted(cause):
    later = ["collect2: error: ld returned 1 exit status", "make: *** [Makefile:5: all] Error 2"]
    assert explain([*NOISE, cause, *later]) == f"the first error is\n    {cause}"


def test_a_missing_program_is_the_cause_when_nothing_else_is():
    lines = [*NOISE, "/bin/sh: 1: bison: not found", "make: *** [Makefile:5: all] Error 127"]
    assert explain(lines).endswith("bison: not found")


def test_an_unknown_failure_shows_the_lines_before_make_stopped():
    lines = ["something odd", "make[1]: *** [x] Error 1", *["make: Leaving directory"] * 9]
    assert "something odd" in explain(lines)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("gcc: fatal error: Killed signal terminated program cc1", "out of memory"),
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", "out of memory"),
        ("cc1: out of memory allocating 65536 bytes", "out of memory"),
        ("a.c:9: fatal error: error writing to a.s: No space left on device", "disk is full"),
        ("cp: error writing 'x': Disk quota exceeded", "disk is full"),
    ],
)
def test_exhaustion_is_named_even_after_the_errors_that_it_caused(line, named):
    assert named in explain(["b.s:9: Error: unknown pseudo-op", line]).splitlines()[0]


def test_a_fortran_error_keeps_its_location():
    lines = [
        "old.f90:1:1:",
        "Warning: Unused",
        "a.f90:3:8:",
        "    3 | call (",
        "Error: Syntax error",
    ]
    assert explain(lines).endswith("a.f90:3:8: Error: Syntax error")
