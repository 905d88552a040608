"""The tiny project's matrix, submitted by a user to a real Slurm."""

import signal
from contextlib import contextmanager

import pytest

from tests.support.slurm import slurm
from tests.support.workplace import MPIAUDIT, sleeping, until

pytestmark = pytest.mark.engines
OUT = "the nights' directory"
MATRIX = ("matrix", "m.yaml", "--scheduler=slurm", "--out", OUT, "--json=-")
SLEEP_ARGUMENT = "BEFORE=sleep {} || true"


@pytest.fixture(scope="module")
def scheduler(site):
    with slurm(site) as env:
        yield env


@pytest.fixture
def here(workplace, scheduler):
    place = workplace("bwrap-user")
    place.env |= scheduler
    yield place
    place.run("scancel", "--me")


def write_matrix(here, *entries, scheduler="", rest=""):
    listed = "".join(f"    - {{variant: tiny.yaml, {entry}}}\n" for entry in entries)
    here.write(
        "m.yaml", f"matrix:\n  include:\n{listed}scheduler: {{poll: 1s, {scheduler}}}\n{rest}"
    )


def slow(marker):
    return f"name: slow, mpich.configure_args: ['{SLEEP_ARGUMENT.format(marker)}']"


def jobs(here, *states):
    return here.run("squeue", "--noheader", "--format=%i", *states).out.split()


@contextmanager
def submitted(here, marker):
    with here.start(MPIAUDIT, *MATRIX) as process:
        try:
            until(lambda: sleeping(marker) or process.poll() is not None)
            assert process.poll() is None, process.communicate()
            yield process
        finally:
            process.kill()


def test_each_cell_is_a_job_with_what_the_file_asks_for(here):
    write_matrix(
        here,
        "name: default",
        "name: large, mpich.romio: false, resources: {cores: 3, memory: 2 GiB}",
        "name: refused, scheduler.queue: absent",
        "name: broken, mpich.configure_args: --refuse",
        scheduler="queue: builds, account: mpi, time: '1:30:00', options: {comment: nightly}",
    )
    outcome = here.mpiaudit(*MATRIX)
    cells = {cell["cell"]: cell for cell in outcome.json["cells"]}
    assert [cell["verdict"] for cell in cells.values()] == ["pass", "pass", "error", "error"]
    assert outcome.code == 3
    assert "invalid partition" in cells["refused"]["reasons"][0].lower()
    assert "refused as asked" in cells["broken"]["reasons"][0]
    job_fields = here.run("scontrol", "show", "job", cells["large"]["job"]).out.split()
    requested = ["Partition=builds", "Account=mpi", "TimeLimit=01:30:00", "Comment=nightly"]
    assert {*requested, "CPUs/Task=3", "MinMemoryNode=2G", "JobName=mpiaudit-large"} <= set(
        job_fields
    )
    provenance = (here.directory / OUT / "m/runs/large/latest/provenance.json").read_text()
    assert '"jobs": 3' in provenance


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGHUP])
def test_it_reattaches_to_the_job_of_a_submitter_that_died(here, sleeper, death):
    marker, _ = sleeper
    write_matrix(here, slow(marker))
    with submitted(here, marker) as first:
        first.send_signal(death)
        first.wait()
    (job,) = jobs(here, "--states=running")
    refused = here.mpiaudit("matrix", "m.yaml", "--out", OUT)
    assert (refused.code, f"as job {job}" in refused.err) == (2, True)
    with here.start(MPIAUDIT, *MATRIX) as second:
        next(line for line in second.stderr if f"reattached to job {job}" in line)
        here.run("kill", *sleeping(marker))
        out, _ = second.communicate(timeout=120)
    assert second.returncode == 0
    assert f'"job": "{job}"' in out


def test_ctrl_c_cancels_the_running_and_the_queued(here, sleeper):
    marker, _ = sleeper
    write_matrix(here, "name: queued, scheduler.queue: closed", slow(marker))
    with submitted(here, marker) as process:
        job_ids = jobs(here, "--states=running,pending")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    until(lambda: not jobs(here) and not sleeping(marker))
    assert len(job_ids) == 2
    assert set(job_ids) <= set(jobs(here, "--states=cancelled"))


def test_a_job_that_someone_cancels_is_an_error(here, sleeper):
    marker, _ = sleeper
    write_matrix(here, slow(marker))
    with submitted(here, marker) as process:
        here.run("scancel", "--me")
        out, _ = process.communicate(timeout=120)
    assert process.returncode == 3
    assert "ended as canceled" in out


def test_a_job_that_was_lost_while_nobody_watched_is_submitted_again(here, sleeper):
    marker, _ = sleeper
    write_matrix(here, slow(marker))
    with submitted(here, marker):
        (lost,) = jobs(here, "--states=running")
    here.run("scancel", lost)
    until(lambda: not jobs(here) and not sleeping(marker))
    with submitted(here, marker) as second:
        here.run("kill", *sleeping(marker))
        _, err = second.communicate(timeout=120)
    assert second.returncode == 0
    assert f"job {lost} left no result; submitted as job" in err
