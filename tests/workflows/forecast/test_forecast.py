"""Forecast a project whose makefiles are shaped like MPICH's, then build it to compare."""

import random
import re

import pytest

from auditor.build.cache import cache_directory
from tests.support.yaksa import routine_names

RULES = """
%.lo: %.c
\t@mkdir -p $(@D)/.libs
\tgcc -O1 -fPIC -fvisibility=hidden $(FLAGS) -c `test -f '$<' || echo './'`$< -o $(@D)/.libs/$(*F).o
\t@touch $@
"""
TOP = """
MPILIBNAME = mpi
lib_libmpi_la_OBJECTS = $(patsubst %.c,%.lo,$(wildcard src/*.c))
lib_libmpi_la_LIBADD = -lm /usr/lib/libucp.la modules/yaksa/libyaksa.la
FLAGS = $(LDFLAGS)
# MPICH's configure writes the flags into each makefile.
$(file > modules/yaksa/flags.mk,FLAGS = $(FLAGS))
libmpi.so.12: $(lib_libmpi_la_OBJECTS)
\t$(MAKE) -C modules/yaksa
\tgcc -shared src/.libs/*.o modules/yaksa/seq/pup/.libs/*.o -o $@
install:
\tinstall -D libmpi.so.12 $(prefix)/lib/libmpi.so.12
"""
YAKSA = """
include flags.mk
libyaksa_la_OBJECTS = $(patsubst %.c,%.lo,$(wildcard seq/pup/*.c))
libyaksa.la: $(libyaksa_la_OBJECTS)
"""


def function(name, steps):
    body = "".join(f"p[{n}] ^= p[{n + 1}] * {n + 3};" for n in range(steps))
    return f'int puts(const char *); void {name}(volatile int *p) {{ puts("same"); {body} }}\n'


@pytest.fixture
def forecast(mpiaudit, variant, source, write):
    rng = random.Random(0)
    write(TOP + RULES, source / "Makefile.in")
    write(YAKSA + RULES, source / "modules/yaksa/Makefile")
    for n in range(30):
        write(function(f"MPIR_{n}", rng.randint(200, 400)), source / f"src/core{n}.c")
    names = routine_names("seqi_pack", 3)
    for n in range(21):
        text = "".join(function(name, 150 + 9 * n) for name in names[n::21])
        write(text, source / f"modules/yaksa/seq/pup/yaksuri_seqi_pup_{n}.c")

    def run(*arguments):
        return mpiaudit(
            "forecast", "--variant", variant, "--sample", "3", "--out", "out", *arguments
        )

    return run


@pytest.mark.parametrize("flags", ["", "-g"])
def test_a_sample_predicts_the_real_build(forecast, mpiaudit, variant, tmp_path, flags):
    setting = ("--set", f"mpich.ldflags=[{flags}]")
    outcome = forecast("--json", "-", *setting)
    report = outcome.json
    build = mpiaudit("build", "--variant", variant, "--out=out", "--json=-", *setting)
    (real,) = (file["bytes"] for file in build.json["files"])
    assert (outcome.code, report["schema"], report["verdict"]) == (0, 1, "pass")
    assert report["library_bytes"] == pytest.approx(real, rel=0.1)
    assert report["low"] < report["library_bytes"] < report["high"]
    assert [(group["sampled"], group["files"]) for group in report["groups"]] == [(3, 21), (24, 30)]
    compiled = (tmp_path / "out/tiny/forecast.log").read_text().partition("==> [compile]")[2]
    assert len(re.findall(r"took [\d.]+ \+", compiled)) == 27
    assert report["compile_seconds"] * report["jobs"] == pytest.approx(report["cpu_seconds"], abs=1)
    assert report["cpu_seconds"] > 0
    assert not any((cache_directory() / "forecasts").iterdir())


def test_headers_that_make_generates_are_there_for_the_sample(forecast, source):
    with (source / "Makefile.in").open("a") as makefile:
        makefile.write("BUILT_SOURCES = mpio.h mpi_f08.mod\nmpio.h:\n\ttouch $@\n")
    for file in (source / "modules/yaksa/seq/pup").iterdir():
        file.write_text('#include "../../../../mpio.h"\n' + file.read_text())
    assert forecast().code == 0


def test_a_forecast_over_budget_fails_and_names_the_fix(forecast, tmp_path):
    budget = (
        "--set",
        "policy.max_size_of={libmpi.so.12.3.1: 400 kB}",
        "--set",
        "mpich.static=true",
    )
    outcome = forecast(*budget, "--suggest", "slim.yaml", "--html", "forecast.html")
    assert outcome.code == 1
    assert re.search(r"libmpi.so.12 would be .*Fix 1: Generate yaksa's code", outcome.out, re.S)
    assert "libmpi.a: " in outcome.out
    assert "Build no static libraries: leaves libraries of " in outcome.out
    assert re.search("static: false.*yaksa_depth: 2", (tmp_path / "slim.yaml").read_text(), re.S)
    assert "3 of 21" in (tmp_path / "forecast.html").read_text()


def test_a_suggestion_contains_only_the_final_edits(forecast, tmp_path):
    forecast("--set", "policy.max_file_size=200 kB", "--suggest", "slim.yaml")
    assert re.findall(r"depth:? (\d)", (tmp_path / "slim.yaml").read_text()) == ["1", "1"]


@pytest.mark.parametrize(
    ("setting", "phase", "cause"),
    [
        ("configure_args=[--refuse]", "configure", "refused as asked"),
        ("ldflags=[-fno-such-flag]", "compile", "-fno-such-flag"),
        ("ldflags=[-flto]", "compile", "with -flto"),
    ],
)
def test_a_failure_names_its_cause_and_its_log(forecast, setting, phase, cause):
    outcome = forecast("--set", f"mpich.{setting}")
    assert outcome.code == 3
    assert re.search(f"phase '{phase}'.*{cause}.*out/tiny/forecast.log", outcome.err, re.S)
    assert not any((cache_directory() / "forecasts").iterdir())


def test_makefiles_of_another_shape_are_refused(mpiaudit, variant):
    outcome = mpiaudit("forecast", "--variant", variant)
    assert (outcome.code, "list no objects" in outcome.err) == (3, True)
