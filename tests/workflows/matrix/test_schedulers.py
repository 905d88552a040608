"""PSI/J's real scripts, submitted to fake scheduler commands."""

import json
import os

import pytest
from psij import JobExecutorConfig, JobState

from auditor.workflows.matrix.psij_fixes import executor_for
from tests.support.faults import commands

OUT = "-a \"b\" 'c' $(touch ran) `touch ran`; d\ntouch ran #"
# Each fake saves the script, and runs it at once from another directory. bsub reads only stdin.
SUBMIT = """#!/bin/sh
cat {script} > {directory}/script
cd {directory}/bin && SLURM_JOB_ID=7 PBS_JOBID=7.head LSB_JOBID=7 bash {directory}/script >&2
echo '{answer}'
"""
SUBMITTERS = {
    "sbatch": ('"$1"', "Submitted batch job 7"),
    "qsub": ('"$1"', "7.head"),
    "bsub": ("", "Job <7> is submitted to queue <builds>."),
}
MATRIX = """\
matrix: {variant: tiny.yaml, description: ["$(touch ran) 'a'\\n#SBATCH --exclusive"]}
resources: {cores: 3}
scheduler: {queue: builds, time: 90m, options: {x: y}}
"""


@pytest.fixture
def fake_commands(write, tmp_path, monkeypatch):
    for name, (script, answer) in SUBMITTERS.items():
        text = SUBMIT.format(script=script, answer=answer, directory=tmp_path)
        write(text, f"bin/{name}").chmod(0o755)
    for name in ("scontrol", "squeue", "scancel", "qstat", "qdel", "bjobs", "bkill"):
        (tmp_path / "bin" / name).symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(JobExecutorConfig, "DEFAULT_WORK_DIRECTORY", tmp_path / "psij")


@pytest.mark.parametrize(
    ("scheduler", "directives"),
    [
        ("slurm", ["--cpus-per-task=3", "--time=1:30:0", '--partition="builds"', '--x="y"']),
        ("pbs", ["-l select=1:ncpus=3:mpiprocs=3", "-l walltime=1:30:0", "-q builds", '-x "y"']),
        ("lsf", ['-R "span[hosts=1]"', "-n 3", "-W 1:30", '-q "builds"', '-x "y"']),
    ],
)
def test_a_job_gets_its_options_and_its_paths_as_text(
    scheduler, directives, fake_commands, variant, write, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPIAUDIT_CACHE", "cache")
    write(MATRIX, "m.yaml")
    with commands() as start:
        arguments = (f"--scheduler={scheduler}", f"--out={OUT}", "--json=-")
        outcome = start("matrix", "m.yaml", *arguments).wait()
    assert outcome.code == 0, outcome.err
    lines = (tmp_path / "script").read_text().splitlines()
    written = [line.partition(" ")[2] for line in lines if line.startswith(("#SB", "#PB", "#BS"))]
    assert [option for option in written if option in directives] == directives
    assert not {"--exclusive", "-nnodes 1"} & set(written)
    assert not list(tmp_path.rglob("ran"))
    assert list(tmp_path.glob("cache/builds/*/"))


def states(scheduler, exit_code, out):
    statuses = executor_for(scheduler, 30).parse_status_output(exit_code, out)
    return {job: (status.state, status.message) for job, status in statuses.items()}


def test_unusual_slurm_reasons_do_not_hide_a_jobs_end(fake_commands):
    out = "JOBID ST REASON\n7  OOM  OutOfMemory  \n8  PD  ReqNodeNotAvail, Una\n9  CA  None\n"
    assert states("slurm", 0, out) == {
        "7": (JobState.FAILED, "OutOfMemory"),
        "8": (JobState.ACTIVE, None),
        "9": (JobState.CANCELED, None),
    }


def test_a_job_unknown_to_pbs_has_ended_unless_the_server_is_down(fake_commands):
    out = "Job Id: 7.head\n    job_state = R\n\nqstat: Unknown Job Id 8.head\n"
    assert states("pbs", 153, out) == {"7.head": (JobState.ACTIVE, None)}
    with pytest.raises(RuntimeError, match="cannot connect"):
        states("pbs", 153, f"qstat: cannot connect to server far (errno=111)\n{out}")


def test_a_job_that_lsf_ended_has_its_reason(fake_commands):
    ended = {"JOBID": "7", "STAT": "EXIT", "EXIT_REASON": "TERM_RUNLIMIT", "KILL_REASON": ""}
    out = json.dumps({"RECORDS": [ended, {"JOBID": "8", "ERROR": "Job <8> is not statuses"}]})
    assert states("lsf", 0, out) == {"7": (JobState.FAILED, "TERM_RUNLIMIT")}
