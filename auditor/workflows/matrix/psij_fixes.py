"""PSI/J's executors, fixed where they would lose a job's options or never see the job end.

PSI/J treats a job that is missing from a status as ended, and reads its exit code from a file.
"""

import io
import json
import logging
import math
import re
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from psij import Job, JobExecutor, JobState, JobStatus
from psij.executors.batch.batch_scheduler_executor import (
    BatchSchedulerExecutorConfig,
    check_status_exit_code,
)
from psij.executors.batch.lsf import LsfJobExecutor
from psij.executors.batch.pbs import PBSJobExecutor
from psij.executors.batch.slurm import SlurmJobExecutor

from auditor.core.errors import BuildError

_SUBMITTERS = {"slurm": "sbatch", "pbs": "qsub", "lsf": "bsub", "flux": "flux"}
_SLURM_FINAL_STATES = {"CD": JobState.COMPLETED, "CA": JobState.CANCELED} | dict.fromkeys(
    ("BF", "DL", "F", "NF", "OOM", "PR", "TO"), JobState.FAILED
)
_LSF_FINAL_STATES = {"DONE": JobState.COMPLETED, "EXIT": JobState.FAILED}
_GONE_FROM_PBS = re.compile(r"Unknown Job Id|Job has finished")


class Slurm(SlurmJobExecutor):
    _NAME_ = "slurm"

    def parse_status_output(self, exit_code: int, out: str) -> dict[str, JobStatus]:
        """PSI/J's parser fails if any job's reason contains a space or is OutOfMemory."""
        check_status_exit_code("squeue", exit_code, out)
        statuses = {}
        for job, state, *reason in filter(None, map(str.split, out.splitlines()[1:])):
            job_state = _SLURM_FINAL_STATES.get(state, JobState.ACTIVE)
            message = " ".join(reason) if job_state == JobState.FAILED else None
            statuses[job] = JobStatus(job_state, message=message)
        return statuses


class Pbs(PBSJobExecutor):
    """PSI/J's executor needs the server's job history, and fails if one job is missing from it."""

    _NAME_ = "pbs"

    def get_status_command(self, native_ids: Collection[str]) -> list[str]:
        return ["qstat", "-f", *native_ids]

    def parse_status_output(self, exit_code: int, out: str) -> dict[str, JobStatus]:
        errors = re.findall(r"(?m)^qstat: .*", out)
        if not (errors and all(map(_GONE_FROM_PBS.search, errors))):
            check_status_exit_code("qstat", exit_code, out)
        return {job: JobStatus(JobState.ACTIVE) for job in re.findall(r"(?m)^Job Id: (\S+)", out)}


class Lsf(LsfJobExecutor):
    _NAME_ = "lsf"

    def generate_submit_script(
        self, job: Job, context: dict[str, object], submit_file: IO[str]
    ) -> None:
        super().generate_submit_script(job, context, script := io.StringIO())
        head, start, rest = script.getvalue().partition("PSIJ_NODEFILE=")
        # -nnodes is for clusters under IBM's CSM, and those reject the -n that PSI/J also writes.
        head = head.replace("#BSUB -nnodes 1", '#BSUB -R "span[hosts=1]"')
        # PSI/J writes each of the user's options twice.
        lines = dict.fromkeys(head.splitlines(keepends=True))
        submit_file.write("".join([*lines, start, rest]))

    def get_submit_command(self, job: Job, submit_file_path: Path) -> list[str]:
        """By default, bsub reads #BSUB lines only from its standard input."""
        return ["/bin/sh", "-c", 'exec bsub <"$0"', str(submit_file_path.absolute())]

    def parse_status_output(self, exit_code: int, out: str) -> dict[str, JobStatus]:
        """PSI/J's parser fails on any job that has an exit reason."""
        # bjobs reports a forgotten job id as a record with an ERROR, whatever its exit code is.
        records = json.JSONDecoder().raw_decode(out.lstrip())[0]["RECORDS"]
        return {
            record["JOBID"]: JobStatus(
                _LSF_FINAL_STATES.get(record["STAT"], JobState.ACTIVE),
                message=record["EXIT_REASON"] or record["KILL_REASON"] or None,
            )
            for record in records
            if "ERROR" not in record
        }


def executor_for(scheduler: str, poll: float) -> JobExecutor:
    if not shutil.which(_SUBMITTERS[scheduler]):
        raise BuildError(f"cannot use {scheduler}: there is no {_SUBMITTERS[scheduler]} on PATH")
    logging.getLogger("psij").setLevel(logging.CRITICAL)
    # By default, PSI/J fails every job, even running ones, after three unparsable statuses.
    config = BatchSchedulerExecutorConfig(
        queue_polling_interval=math.ceil(poll), queue_polling_error_threshold=sys.maxsize
    )
    fixed: dict[str, Any] = {"slurm": Slurm, "pbs": Pbs, "lsf": Lsf}
    if scheduler in fixed:
        executor: JobExecutor = fixed[scheduler](url=None, config=config)
        return executor
    try:
        return JobExecutor.get_instance(scheduler, config=config)
    except (ValueError, OSError) as error:
        raise BuildError(f"PSI/J cannot use {scheduler}: {error.__cause__ or error}") from None
