import shutil
from pathlib import Path

import pytest


def finished_builds(cache):
    return [path for path in (cache / "builds").iterdir() if path.suffix != ".lock"]


def test_a_compile_error_is_quoted_and_its_log_kept(build, source, runs, cache):
    (source / "mpi.c").write_text("#warning error: not this\nint f(void) { return missing; }\n")
    outcome = build()
    assert (outcome.code, outcome.out) == (3, "")
    assert "failed in phase 'make'" in outcome.err
    assert "mpi.c:2:22: error: 'missing' undeclared" in outcome.err
    (failed,) = runs.iterdir()
    assert failed.name.endswith("-failed")
    assert {path.name for path in failed.iterdir()} == {"logs", "variant.yaml", "error.txt"}
    assert "undeclared" in Path(outcome.err.rpartition("Full log: ")[2].strip()).read_text()
    assert not finished_builds(cache)


def test_a_failed_configure_keeps_config_log_and_the_last_good_run(build, runs):
    build()
    good = (runs / "latest").resolve()
    outcome = build("--set", "mpich.configure_args=--refuse")
    assert "phase 'configure'" in outcome.err
    assert "refused as asked" in outcome.err
    assert list(runs.glob("*-failed/logs/mpich/config.log"))
    assert (runs / "latest").resolve() == good


def test_a_patch_that_does_not_apply_is_named(build, write):
    write("--- a/mpi.c\n+++ b/mpi.c\n@@ -1 +1 @@\n-other\n+text\n", "stale.patch")
    outcome = build("--set", "mpich.patches=stale.patch")
    assert "phase 'patch 1'" in outcome.err
    assert "Hunk #1 FAILED" in outcome.err


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("cat mpi.c > /dev/full", "the disk is full"),
        ("ulimit -v 200000; perl -e '$x = 1 x 1e9; print $x'", "out of memory"),
        ("kill -9 $$", "out of memory"),
    ],
)
def test_exhaustion_is_named(command, named, build):
    outcome = build(before=command)
    assert outcome.code == 3
    assert f"phase 'make': {named}" in outcome.err


def test_a_ucx_that_drops_the_gpu_fails_the_build(build, source, write):
    shutil.copytree(source, source.parent / "ucx")
    write("extends: cpu\ncuda: {version: 12.2, prefix: /usr}\n", "kit.yaml")
    settings = ["toolchain=kit.yaml", "gpu={backend: cuda, archs: [sm_80]}", "ucx.source=ucx"]
    outcome = build(*(f"--set={setting}" for setting in settings))
    assert outcome.code == 3
    assert "phase 'ucx check': UCX dropped CUDA support" in outcome.err


def test_a_build_that_installs_nothing_has_failed(build, source, cache):
    (source / "Makefile.in").write_text("all install:\n")
    outcome = build()
    assert outcome.code == 3
    assert "nothing was installed in /opt/mpich" in outcome.err
    assert not finished_builds(cache)
