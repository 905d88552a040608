import json

import pytest

from auditor.build.plan import plan_for
from auditor.spec.load import load_variant

TOOLCHAIN = """\
extends: cpu
mounts: {/sw/ucx: ucx}
env: {PATH: "/sw/ucx/bin:$PATH", LD_LIBRARY_PATH: "/sw/ucx/lib:${LD_LIBRARY_PATH}", KEY: %s}
libraries: {ucx: /sw/ucx}
"""


@pytest.fixture
def site_build(build, write):
    write("#!/bin/sh\necho site tool ran\n", "ucx/bin/tool").chmod(0o755)
    write(TOOLCHAIN % "hunter2$ORIGIN", "site.yaml")
    return lambda *arguments, **options: build("--set=toolchain=site.yaml", *arguments, **options)


def test_a_build_sees_mounts_read_only_and_has_the_variables(site_build, runs):
    script = 'tool; touch /sw/ucx/new; echo "$LD_LIBRARY_PATH, ${KEY#hunter}"'
    outcome = site_build(before=script)
    assert outcome.code == 0, outcome.err
    log = (runs / "latest/logs/build.log").read_text()
    assert "\nsite tool ran\n" in log
    assert "Read-only file system\n/sw/ucx/lib, 2$ORIGIN\n" in log
    site = outcome.json["provenance"]["toolchain"]["site"]
    assert set(site) == {"/sw/ucx", "PATH", "LD_LIBRARY_PATH", "KEY"}
    assert "hunter2" not in json.dumps(outcome.json)


def test_contents_and_values_count_in_the_key(site_build, write):
    def is_cached():
        return site_build().json["provenance"]["cached"]

    assert [is_cached(), is_cached()] == [False, True]
    write("changed", "ucx/include/ucp.h")
    assert [is_cached(), is_cached()] == [False, True]
    write(TOOLCHAIN % "other", "site.yaml")
    assert not is_cached()
    for env in ("{A: $B, B: b}", "{B: b, A: $B}"):
        write(f"extends: cpu\nenv: {env}", "site.yaml")
        assert not is_cached()


def test_results_cannot_go_into_a_mount(site_build):
    assert "lies inside the mount" in site_build("--out=ucx/results").err


@pytest.mark.parametrize(("device", "has_run_path"), [("ch4:ucx", True), ("ch3", False)])
def test_a_site_library_that_is_linked_gets_a_run_path(device, has_run_path, write):
    write("", "ucx/lib64/libucp.so.0")
    settings = [f"toolchain={write(TOOLCHAIN % 1, 'site.yaml')}", f"mpich.device={device}"]
    commands = "\n".join(plan_for(load_variant("cpu-ucx", settings)).commands)
    assert ("LDFLAGS=-Wl,-rpath,/sw/ucx/lib64 " in commands) == has_run_path


def test_a_built_ucx_gets_a_run_path_to_the_sites_verbs(write):
    write("", "rdma/lib/libibverbs.so.1")
    site = write(
        "extends: cpu\nmounts: {/sw/rdma: rdma}\nlibraries: {verbs: /sw/rdma}", "site.yaml"
    )
    plan = plan_for(load_variant("cpu-ucx", [f"toolchain={site}", "ucx.provider=embedded"]))
    (ucx,) = (command for command in plan.commands if "--with-verbs=/sw/rdma" in command)
    assert ucx.endswith(" LDFLAGS=-Wl,-rpath,/sw/rdma/lib")
