"""Run cells as jobs of a batch scheduler, through PSI/J.

Only the result on disk counts. The scheduler is polled just to learn when to stop waiting for it.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import psij

from auditor.build.cache import cache_directory
from auditor.build.mirrors import Mirrors
from auditor.core.errors import BuildError
from auditor.core.files import write_text
from auditor.workflows.matrix import worker
from auditor.workflows.matrix.cells import Cell
from auditor.workflows.matrix.psij_fixes import executor_for
from auditor.workflows.matrix.spool import Spool, SubmittedJob

DEFAULT_CORES = 2
# NFS may take this long to show a new directory to another node.
_MAX_NFS_DELAY_SECONDS = 60
# PSI/J puts a job's output path into its script with quotes that the shell does not remove.
_JOB_SCRIPT = 'exec >"$1" 2>&1; export "$2" "$3"; shift 3; exec "$@"'


class ClusterRunner:
    def __init__(
        self,
        spool: Spool,
        scheduler: str,
        poll: float,
        mirrors: Mirrors,
        note: Callable[[str], None],
    ) -> None:
        self._spool, self._scheduler, self._note = spool, scheduler, note
        self._mirrors = mirrors
        self._grace_seconds = min(2 * poll, _MAX_NFS_DELAY_SECONDS)
        # The executor's thread inherits the signal mask, so every signal reaches the main thread.
        with _block_signals():
            self._executor = executor_for(scheduler, poll)
        self._jobs: dict[str, Any] = {}
        self._reattached: set[str] = set()
        self._ended_at: dict[str, float] = {}
        # On a lost login, exit without cancelling the jobs, so that the next run can reattach.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)

    def timeout_for(self, cell: Cell) -> float | None:
        return cell.job.timeout_in_queue

    def start(self, waiting: Sequence[Cell]) -> str:
        cell = waiting[0]
        if saved := self._spool.submitted_job(cell.name):
            self._jobs[cell.name] = job = psij.Job(psij.JobSpec())
            self._executor.attach(job, saved.job)
            if saved.digest == cell.digest:
                self._reattached.add(cell.name)
                return f"reattached to job {saved.job}"
            self._cancel(cell.name)
        return self._submit(cell)

    def _submit(self, cell: Cell) -> str:
        job = psij.Job(self._job_spec(cell))
        # Ctrl-C between submitting the job and saving its id would leave an untracked job.
        with _block_signals():
            try:
                with _export(worker.environment(cell, self._mirrors)):
                    self._executor.submit(job)
            except (psij.SubmitException, psij.InvalidJobException) as error:
                reason = " ".join(str(error.message).split())
                raise BuildError(f"{self._scheduler} refused the job: {reason}") from None
            self._jobs[cell.name] = job
            # Flux assigns the id only once the job is queued.
            job.wait(target_states=[psij.JobState.QUEUED])
            if job.native_id is None:
                raise BuildError(f"{self._scheduler} refused the job: {job.status.message}")
            job_id = str(job.native_id)
            saved = SubmittedJob(scheduler=self._scheduler, job=job_id, digest=cell.digest)
            write_text(self._spool.file(cell.name, "ticket"), saved.as_json())
        return f"submitted as job {job.native_id}"

    def _job_spec(self, cell: Cell) -> Any:
        resources, queue = cell.job.resources, cell.job.scheduler
        cores = resources.cores or DEFAULT_CORES
        # PSI/J's scripts for PBS and LSF ask for cores as processes, and start only one.
        shape: dict[str, Any] = {"node_count": 1, "processes_per_node": cores}
        if self._scheduler in ("slurm", "flux"):
            shape = {"process_count": 1, "cpu_cores_per_process": cores}
        # PSI/J leaves a job's name out of its scripts.
        job_name = {"job-name": f"mpiaudit-{cell.name}"} if self._scheduler == "slurm" else {}
        options = job_name | {key.lstrip("-"): value for key, value in queue.options.items()}
        output = self._spool.file(cell.name, "output").absolute()
        command = worker.command(self._spool, cell.name, cores)
        # A job may start in another directory, and PSI/J passes no environment to a Flux job.
        cache, path = f"MPIAUDIT_CACHE={cache_directory()}", f"PATH={os.environ['PATH']}"
        queue_options = (queue.queue, queue.account, queue.reservation, queue.options)
        if self._scheduler == "flux" and (any(queue_options) or resources.memory):
            self._note(f"{cell.name}: PSI/J passes only the cores and time limit to Flux")
        return psij.JobSpec(
            name=f"mpiaudit-{cell.name}",
            executable="/bin/sh",
            arguments=["-c", _JOB_SCRIPT, "sh", str(output), cache, path, *command],
            resources=psij.ResourceSpecV1(**shape, memory=resources.memory),
            attributes=psij.JobAttributes(
                duration=timedelta(seconds=cell.job.seconds_in_queue),
                queue_name=queue.queue,
                account=queue.account,
                reservation_id=queue.reservation,
                custom_attributes={f"{self._scheduler}.{k}": v for k, v in options.items()},
            ),
        )

    def poll(self, cell: Cell) -> str | None:
        job = self._jobs[cell.name]
        if not self._spool.result(cell.name, cell.digest):
            if not job.status.final:
                return None
            ended_at = self._ended_at.setdefault(cell.name, time.monotonic())
            if time.monotonic() - ended_at < self._grace_seconds:
                return None
            del self._ended_at[cell.name]
            if cell.name in self._reattached:
                self._reattached.remove(cell.name)
                self._spool.file(cell.name, "status").unlink(missing_ok=True)
                self._note(f"{cell.name}: job {job.native_id} left no result; {self._submit(cell)}")
                return None
        del self._jobs[cell.name]
        outcome = f"job {job.native_id} ended as {str(job.status.state).lower()}"
        return ": ".join(filter(None, [outcome, job.status.message]))

    def stop(self) -> None:
        for name in list(self._jobs):
            self._cancel(name)

    def _cancel(self, name: str) -> None:
        job = self._jobs.pop(name)
        try:
            # Under Flux, executor.cancel() does not recognize a job that has already ended.
            job.cancel()
        except psij.SubmitException as error:
            self._note(f"{name}: job {job.native_id} could not be cancelled: {error.message}")
        else:
            self._spool.file(name, "ticket").unlink(missing_ok=True)
            self._note(f"{name}: cancelled job {job.native_id}")


@contextmanager
def _export(variables: dict[str, str]) -> Iterator[None]:
    """Set variables for a job to inherit. PSI/J would write those of a JobSpec into its script."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous)


@contextmanager
def _block_signals() -> Iterator[None]:
    blocked = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
