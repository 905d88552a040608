import json

import pytest

from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import (
    archive,
    compile_c,
    library,
    mpich_record,
    named_library,
    program,
    run,
)

BULK = "".join(f"int f{n}(int x) {{ return x * {n} + x / 7; }}\n" for n in range(400))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "root/lib/libmpi.so.12"


@pytest.mark.parametrize(
    "recording",
    [
        "-g",
        "-gdwarf-4",
        "-gdwarf-2",
        "-g -gdwarf64",
        "-g -gz",
        "-g -flto",
        "-frecord-gcc-switches -s",
    ],
)
@pytest.mark.parametrize(
    ("levels", "expected"),
    [("-O3 -O0", "failed"), ("", "failed"), ("-O0 -O2", "passed"), ("-Os", "passed")],
)
def test_the_last_level_wins(recording, levels, expected, path):
    library(path, *recording.split(), *levels.split())
    assert status(audit(path), "unoptimized") == expected


@pytest.mark.parametrize("flags", ["-O0", "-g -gno-record-gcc-switches -O0"])
def test_flag_rules_are_unknown_without_recorded_flags(flags, path):
    result = audit(library(path, "-march=native", *flags.split()))
    assert {status(result, rule) for rule in ("unoptimized", "host-specific-isa", "fast-math")} == {
        "unknown"
    }


def test_a_small_part_with_different_flags(path, tmp_path):
    def small_object(name, *flags):
        return compile_c(
            tmp_path / name, "-c", "-fPIC", "-g", *flags, source=f"int {name}(void) {{ return 1; }}"
        )

    library(
        path,
        "-g",
        "-O2",
        small_object("slow", "-O0"),
        small_object("wide", "-O2", "-mavx2"),
        source=BULK,
    )
    result = audit(path)
    assert [finding.severity for finding in findings(result, "unoptimized")] == ["note"]
    assert severe_rules(result) == set()
    library(path, "-O0", small_object("fast", "-O2"), source=BULK)
    assert status(audit(path), "unoptimized") == "unknown"


def test_an_mpis_launcher_may_be_slow_but_not_its_benchmark(path, tmp_path):
    named_library(path)
    compile_c(tmp_path / "root/bin/mpiexec", "-g", source="int main(void) {}")
    program(tmp_path / "root/bin/latency", "-g", path)
    found = findings(audit(tmp_path / "root"), "unoptimized")
    assert {finding.path: finding.severity for finding in found} == {"bin/latency": "warning"}


def test_flags_are_read_from_archive_members(tmp_path):
    (found,) = findings(audit(archive(tmp_path / "liba.a", "-g", "-O3", "-O0")), "unoptimized")
    assert found.evidence == "-O3 -O0 in DW_AT_producer of member.o"


def test_flags_are_read_from_a_detached_debug_file(path):
    library(path, "-g", "-Wl,--build-id")
    run("objcopy", "--only-keep-debug", path, path.with_name("x.debug"))
    run("strip", path)
    assert [finding.path for finding in findings(audit(path.parent), "unoptimized")] == [path.name]


@pytest.mark.parametrize(
    ("record", "rules"),
    [
        ({"CC": "gcc -O2"}, set()),
        ({"CC": "gcc -O2 -O0 -march=native"}, {"unoptimized", "host-specific-isa"}),
        ({"CC": "gcc -O2 -I/build/x -ffast-math"}, {"fast-math"}),
        ({"CC": "gcc", "configure": "--enable-fast=ndebug,O0"}, {"unoptimized"}),
        (
            {"CC": "gcc", "configure": "CFLAGS=-O0 -march=znver3 FFLAGS=-Ofast"},
            {"host-specific-isa"},
        ),
    ],
)
def test_flags_are_read_from_the_build_record(record, rules, path):
    assert severe_rules(audit(library(path, "-s", source=mpich_record(**record)))) == rules


@pytest.mark.parametrize(
    ("flags", "cpu", "found"),
    [
        ("-g -march=nocona -mtune=haswell", None, []),
        ("-g -march=x86-64-v2 -maes", None, []),
        ("-g -march=haswell -march=x86-64", None, []),
        ("-g -mavx2 -mno-avx2", None, []),
        ("-g -march=skylake-avx512", None, ["-march=skylake-avx512"]),
        ("-g -mavx2", None, ["-mavx2"]),
        ("-march=x86-64-v3 -mneeded", None, ["-march=x86-64-v3"]),
        ("-march=x86-64-v3 -mneeded", "zen2", []),
        ("-g -march=haswell", "x86-64-v3", []),
        ("-g -march=znver2 -mavx512f", "zen3", ["-mavx512f"]),
        ("-g -march=x86-64-v2", "x86_64", ["-march=x86-64-v2"]),
    ],
)
def test_flags_that_need_a_newer_processor(flags, cpu, found, path):
    result = audit(library(path, "-O2", *flags.split()), *([f"policy.cpu={cpu}"] if cpu else []))
    assert subjects(result, "host-specific-isa") == found


def test_a_module_that_is_named_for_its_instructions(tmp_path):
    assert (
        severe_rules(audit(library(tmp_path / "mca_op_avx.so", "-g", "-O2", "-mavx512f"))) == set()
    )


@pytest.mark.parametrize(("target", "found"), [("zen3", []), ("sandybridge", ["-march=znver3"])])
def test_spacks_target_is_the_baseline(target, found, path, write, tmp_path):
    library(path, "-g", "-O2", "-march=znver3")
    node = {"name": "mpich", "version": "4.1", "arch": {"target": {"name": target}}}
    write(json.dumps({"spec": {"nodes": [node]}}), "root/.spack/spec.json")
    assert subjects(audit(tmp_path / "root"), "host-specific-isa") == found


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ("-Ofast", ["-Ofast"]),
        ("-O2 -ffast-math", ["-ffast-math"]),
        ("-Ofast -O3", []),
        ("-O2 -ffast-math -fno-fast-math", []),
    ],
)
def test_fast_math(flags, found, tmp_path):
    assert (
        subjects(audit(compile_c(tmp_path / "a.o", "-c", "-g", *flags.split())), "fast-math")
        == found
    )


def test_fast_math_on_the_link_line_alone(path):
    constructor = run("gcc", "-print-file-name=crtfastmath.o").strip()
    (found,) = findings(audit(library(path, constructor)), "fast-math")
    assert "denormals" in found.message


@pytest.mark.parametrize("kind", ["address", "thread", "undefined"])
def test_a_sanitizer_shows_without_debug_information(kind, path):
    flag, source = f"-fsanitize={kind}", "int f(int *p) { return *p + 1; }"
    assert subjects(audit(library(path, "-s", flag, source=source)), "sanitizer") == [flag]
    assert subjects(audit(archive(path.with_name("liba.a"), flag, source=source)), "sanitizer") == [
        flag
    ]


def test_a_weak_reference_to_a_sanitizer_passes(path):
    source = "void __asan_init(void) __attribute__((weak)); int f(void) { return !!__asan_init; }"
    assert status(audit(library(path, source=source)), "sanitizer") == "passed"


@pytest.mark.parametrize(
    ("flags", "profile", "missing"),
    [
        ("-pie", "generic", []),
        ("-no-pie -Wl,-z,norelro", "generic", ["PIE", "RELRO"]),
        ("-pie", "rpm", ["BIND_NOW"]),
        ("-pie -Wl,-z,now", "rpm", []),
    ],
)
def test_hardening(flags, profile, missing, tmp_path):
    app = compile_c(tmp_path / "app", *flags.split(), source="int main(void) {}")
    assert subjects(audit(app, profile=profile), "hardening-missing") == missing
