"""Cells as jobs of a batch scheduler, through PSI/J.

The results on disk are the truth; the scheduler only tells when it is in vain to wait for one.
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
# NFS may show a new directory to another node this late.
_MAX_SECONDS_TO_APPEAR = 60
# PSI/J puts a job's output path into its script with quotes that the shell does not remove.
_IN_THE_JOB = 'exec >"$1" 2>&1; export "$2" "$3"; shift 3; exec "$@"'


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
        self._patience = min(2 * poll, _MAX_SECONDS_TO_APPEAR)
        # Its thread inherits the mask, which leaves every signal to this one.
        with _signals_held():
            self._executor = executor_for(scheduler, poll)
        self._jobs: dict[str, Any] = {}
        self._inherited: set[str] = set()
        self._ended: dict[str, float] = {}
        # A lost login leaves the jobs running, for the next run to find.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)

    def timeout_of(self, cell: Cell) -> float | None:
        return cell.job.timeout_in_queue

    def start(self, waiting: Sequence[Cell]) -> str:
        cell = waiting[0]
        if ticket := self._spool.ticket(cell.name):
            self._jobs[cell.name] = job = psij.Job(psij.JobSpec())
            self._executor.attach(job, ticket.job)
            if ticket.digest == cell.digest:
                self._inherited.add(cell.name)
                return f"reattached to job {ticket.job}"
            self._cancel(cell.name)
        return self._submit(cell)

    def _submit(self, cell: Cell) -> str:
        job = psij.Job(self._spec(cell))
        # Or Ctrl-C could fall between the two, and leave a job that nobody knows of.
        with _signals_held():
            try:
                with _exported(worker.environment(cell, self._mirrors)):
                    self._executor.submit(job)
            except (psij.SubmitException, psij.InvalidJobException) as error:
                reason = " ".join(str(error.message).split())
                raise BuildError(f"{self._scheduler} refused the job: {reason}") from None
            self._jobs[cell.name] = job
            # Flux gives the id later.
            job.wait(target_states=[psij.JobState.QUEUED])
            if job.native_id is None:
                raise BuildError(f"{self._scheduler} refused the job: {job.status.message}")
            ticket = SubmittedJob(
                scheduler=self._scheduler, job=str(job.native_id), digest=cell.digest
            )
            write_text(self._spool.file(cell.name, "ticket"), ticket.as_json())
        return f"submitted as job {job.native_id}"

    def _spec(self, cell: Cell) -> Any:
        asked, queue = cell.job.resources, cell.job.scheduler
        cores = asked.cores or DEFAULT_CORES
        # PSI/J's scripts for PBS and LSF ask for cores as processes, and start only one.
        shape: dict[str, Any] = {"node_count": 1, "processes_per_node": cores}
        if self._scheduler in ("slurm", "flux"):
            shape = {"process_count": 1, "cpu_cores_per_process": cores}
        # PSI/J leaves a job's name out of its scripts.
        named = {"job-name": f"mpiaudit-{cell.name}"} if self._scheduler == "slurm" else {}
        options = named | {key.lstrip("-"): value for key, value in queue.options.items()}
        output = self._spool.file(cell.name, "output").absolute()
        command = worker.command(self._spool, cell.name, cores)
        # A job may start in another directory, and PSI/J gives one of Flux no environment.
        cache, path = f"MPIAUDIT_CACHE={cache_directory()}", f"PATH={os.environ['PATH']}"
        more = (queue.queue, queue.account, queue.reservation, queue.options, asked.memory)
        if self._scheduler == "flux" and any(more):
            self._note(f"{cell.name}: PSI/J asks Flux for cores and time, and nothing else")
        return psij.JobSpec(
            name=f"mpiaudit-{cell.name}",
            executable="/bin/sh",
            arguments=["-c", _IN_THE_JOB, "sh", str(output), cache, path, *command],
            resources=psij.ResourceSpecV1(**shape, memory=asked.memory),
            attributes=psij.JobAttributes(
                duration=timedelta(seconds=cell.job.seconds_in_queue),
                queue_name=queue.queue,
                account=queue.account,
                reservation_id=queue.reservation,
                custom_attributes={f"{self._scheduler}.{k}": v for k, v in options.items()},
            ),
        )

    def ending(self, cell: Cell) -> str | None:
        job = self._jobs[cell.name]
        if not self._spool.answer(cell.name, cell.digest):
            if not job.status.final:
                return None
            ended = self._ended.setdefault(cell.name, time.monotonic())
            if time.monotonic() - ended < self._patience:
                return None
            del self._ended[cell.name]
            if cell.name in self._inherited:
                self._inherited.remove(cell.name)
                self._spool.file(cell.name, "status").unlink(missing_ok=True)
                self._note(f"{cell.name}: job {job.native_id} left no result; {self._submit(cell)}")
                return None
        del self._jobs[cell.name]
        ended_as = f"job {job.native_id} ended as {str(job.status.state).lower()}"
        return ": ".join(filter(None, [ended_as, job.status.message]))

    def stop(self) -> None:
        for name in list(self._jobs):
            self._cancel(name)

    def _cancel(self, name: str) -> None:
        job = self._jobs.pop(name)
        try:
            # Not the executor's own, which under Flux knows nothing of a job that has ended.
            job.cancel()
        except psij.SubmitException as error:
            self._note(f"{name}: job {job.native_id} could not be cancelled: {error.message}")
        else:
            self._spool.file(name, "ticket").unlink(missing_ok=True)
            self._note(f"{name}: cancelled job {job.native_id}")


@contextmanager
def _exported(variables: dict[str, str]) -> Iterator[None]:
    """For the job to inherit. PSI/J would write a job's own variables into its script."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _signals_held() -> Iterator[None]:
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
