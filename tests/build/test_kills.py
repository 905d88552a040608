"""A build that is killed at any point, and the run after it."""

import os
import shutil
import signal
from functools import partial

import pytest

from tests.support.faults import DEATHS, Gate, ending_as
from tests.support.workplace import until

RUN_FILES = {"install", "logs", "variant.yaml", "provenance.json", "audit.json", "report.html"}
STORING = r"os.rename \S+/builds/\w+.partial "
AFTER_THE_BUILD = {
    "collect": r"shutil.copyfile .*/install/",
    "audit": r"open \S+.partial/install/lib/libmpi.so.12 (r|None)",
    "report": r"os.rename \S+report.html",
    "tarball": r"open \S+tiny.tar.gz",
    "publish": r"os.rename \S+.partial out/tiny/\d",
    "latest": r"os.rename \S+ out/tiny/latest",
}


def with_signals(*names):
    """SIGINT and SIGTERM have one handler, so each test takes one of them."""
    return pytest.mark.parametrize("death", [DEATHS[name] for name in names], ids=names)


def names_in(directory):
    return {path.name for path in directory.iterdir()}


def leftovers(cache, runs):
    paths = (path for kind in ("builds", "sources") for path in cache.glob(f"{kind}/*.*"))
    return [*(path for path in paths if path.suffix != ".lock"), *runs.glob(".*")]


def kill(command, death):
    command.send(death)
    assert_died(command, death)


def assert_died(command, death):
    outcome = command.wait()
    assert outcome.code == ending_as(death), outcome.err
    assert death == signal.SIGKILL or outcome.err.endswith("mpiaudit: interrupted\n")


@pytest.fixture
def gates(source):
    gates = {phase: Gate() for phase in ("configure", "make", "install")}
    with (source / "configure").open("a") as configure:
        configure.write(f"{gates['configure'].line}\necho '{gates['make'].line}' > before.sh\n")
    with (source / "Makefile.in").open("a") as makefile:
        makefile.write(f"\t{gates['install'].line}\n")
    return gates


def pass_through(command, gates):
    for gate in gates:
        command.until(gate.is_reached)
        gate.open()


@with_signals("KILL", "INT")
def test_in_the_container(death, start, gates, cache, runs):
    in_order = list(gates.values())
    for passed, gate in enumerate(in_order):
        command = start()
        pass_through(command, in_order[:passed])
        command.until(gate.is_reached)
        kill(command, death)
        until(lambda gate=gate: not gate.is_reached())
        assert not list(runs.glob("[!.]*"))
        assert bool(leftovers(cache, runs)) == (death == signal.SIGKILL)
    # Use another cache key, so that only the sweep can remove the leftovers.
    pass_through(command := start("--set=mpich.romio=false"), in_order)
    assert command.wait().code == 0
    assert not leftovers(cache, runs)


@with_signals("KILL", "TERM")
def test_while_it_downloads_or_unpacks(
    death, start, upstream, cache, runs, write, is_logged, monkeypatch
):
    complete, upstream.body = upstream.body, upstream.body[:100]
    upstream.may_hang_up.clear()
    command = start("--set=mpich.source=null")
    command.until(lambda: upstream.requests)
    kill(command, death)
    upstream.body = complete
    upstream.may_hang_up.set()

    gate = Gate()
    script = f'#!/bin/sh\n{shutil.which("tar")} "$@"\necho unpacked\n{gate.line}\n'
    write(script, "bin/tar").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{cache.parent}/bin", prepend=":")
        command = start("--set=mpich.source=null")
    command.until(lambda: gate.is_reached() and is_logged("unpacked"))
    kill(command, death)
    until(lambda: not gate.is_reached())

    assert start("--set=mpich.source=null").wait().code == 0
    assert upstream.requests == 2
    assert not leftovers(cache, runs)


@with_signals("KILL", "TERM")
def test_while_it_stores_audits_or_publishes(death, start, cache, runs):
    def die_at(moment, *arguments):
        fault = partial(signal.raise_signal, death)
        assert_died(start("--tarball", *arguments, at=moment, fault=fault), death)

    die_at(STORING)
    assert not list(runs.glob("[!.]*"))
    first = start("--tarball").wait().json
    assert not first["provenance"]["cached"]
    # Between the two renames there is no entry, so the next run builds it again.
    die_at(STORING, "--rebuild")
    assert not start("--tarball", "--jobs=7").wait().json["provenance"]["cached"]
    for moment in AFTER_THE_BUILD.values():
        die_at(moment)
        assert all(names_in(run) == RUN_FILES | {"tiny.tar.gz"} for run in runs.glob("[!.]*"))
    last = start().wait().json
    assert (last["provenance"]["cached"], last["provenance"]["jobs"]) == (True, 7)
    assert last["files"] == first["files"]
    assert len(list(runs.glob("2*"))) == len(["first", "rebuilt", "killed once named", "last"])
    assert names_in(runs / "latest") == RUN_FILES
    assert not leftovers(cache, runs)


def test_two_builds_at_once_compile_once_and_each_has_its_run(start, gates, runs):
    first = start()
    first.until(gates["configure"].is_reached)
    second = start()
    second.until(lambda: "waiting for another mpiaudit" in second.err)
    pass_through(first, gates.values())
    outcomes = [first.wait().json, second.wait().json]
    assert [outcome["provenance"]["cached"] for outcome in outcomes] == [False, True]
    assert [names_in(run) for run in runs.glob("2*")] == [RUN_FILES, RUN_FILES]


def test_a_build_that_waits_takes_over_from_one_that_is_killed(start, gates):
    first = start()
    pass_through(first, [gates["configure"]])
    first.until(gates["make"].is_reached)
    second = start()
    second.until(lambda: "waiting for another mpiaudit" in second.err)
    kill(first, signal.SIGKILL)
    until(lambda: not gates["make"].is_reached())
    pass_through(second, gates.values())
    assert second.wait().code == 0


def test_a_source_that_is_edited_after_it_was_hashed_is_not_built(start, source, cache):
    edit = partial(os.truncate, source / "mpi.c", 0)
    outcome = start(at=r"shutil.copytree \S+mpich-4.1.1", fault=edit).wait()
    assert (outcome.code, f"{source} changed as the build began" in outcome.err) == (3, True)
    assert not list(cache.glob("builds/*/"))
