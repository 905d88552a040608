"""The worker process: read one cell's request, build or audit the cell, and record its result."""

import fcntl
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from auditor.build.builder import BuildOptions
from auditor.build.engines import choose_engine
from auditor.build.log import Progress
from auditor.build.mirrors import Mirrors, mirrors_in_environment
from auditor.build.plan import Plan, plan_for
from auditor.core.errors import BuildError, MpiauditError
from auditor.core.files import write_text
from auditor.core.model.provenance import ToolchainRecord
from auditor.core.run_directory import BUILD_LOG, LOGS, TOOLCHAIN
from auditor.pipeline.build_inputs import BuildInputs
from auditor.pipeline.waivers import with_waivers
from auditor.spec.variant import Variant
from auditor.workflows.audit import audit_paths
from auditor.workflows.matrix.cells import Cell
from auditor.workflows.matrix.record import EarlierResults, record_result
from auditor.workflows.matrix.spool import CellStatus, Request, Spool, result_for
from auditor.workflows.run import AuditOptions, RunError, run_build

_STATUS_INTERVAL_SECONDS = 1


def command(spool: Spool, cell: str, cores: int) -> list[str]:
    # Without -P, Python would import any `auditor` directory in the working directory.
    start = [sys.executable, "-P", "-m", "auditor", "matrix-cell"]
    return [*start, str(spool.root.absolute()), spool.night, cell, str(cores)]


def environment(cell: Cell, mirrors: Mirrors) -> dict[str, str]:
    """Return the variables that carry credentials to a worker. They are never written to a file."""
    return mirrors.as_environment() | (cell.plan.variant.credentials if cell.plan else {})


def stop_with_parent() -> None:
    """Terminate when standard input closes, which happens however the parent process dies."""

    def watch() -> None:
        os.read(0, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def run_cell(spool: Spool, cell: str, cores: int) -> None:
    with spool.file(cell, "lock").open("a") as lock:
        # The worker of a killed night may still be cleaning up.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (request := spool.request(cell)):
            raise BuildError(f"{spool.file(cell, 'request')} is missing or damaged")
        if not spool.result(cell, request.digest):
            (_audit if request.install else _build)(spool, request, cores)


def _audit(spool: Spool, request: Request, cores: int) -> None:
    _StatusFile(spool.file(request.cell, "status")).phase("audit")
    variant = Variant.model_validate(request.variant).with_overrides(request.overrides)
    result = result_for(request.cell, request.axes, request.digest, "error", [])
    result.job = submitted.job if (submitted := spool.submitted_job(request.cell)) else None
    try:
        paths = list(map(Path, request.install))
        audit = audit_paths(paths, variant, fail_on=request.job.fail_on, jobs=cores)
        record_result(spool.history, spool.night, result, with_waivers(audit, request.waivers))
    except MpiauditError as error:
        result.reasons = [str(error)]
        record_result(spool.history, spool.night, result)


def _build(spool: Spool, request: Request, cores: int) -> None:
    earlier = EarlierResults.load(spool.history, spool.night, request.cell, request.overrides)
    job, settings = request.job, request.tools
    settings = settings.with_mirrors(mirrors_in_environment() or settings.engine_options.mirrors)
    plan, directory, audit, reasons, transient = None, None, None, [], None
    try:
        plan = plan_for(Variant.model_validate(request.variant).with_overrides(request.overrides))
        run = run_build(
            plan,
            choose_engine(settings.engine, plan.toolchain, settings.engine_options),
            BuildOptions(cores, request.timeout, settings.rebuild, ccache=settings.ccache),
            spool.runs,
            _StatusFile(spool.file(request.cell, "status")),
            AuditOptions(job.fail_on, earlier.baseline, request.waivers, job.measure),
        )
        directory, audit = run.directory, run.audit
    except RunError as error:
        directory, reasons, transient = error.directory, [error.reason], error.transient
    except MpiauditError as error:
        reasons, transient = [str(error)], error.transient
    # If there is an audit, record_result replaces this verdict with the audit's.
    result = result_for(request.cell, request.axes, request.digest, "error", reasons)
    result.transient = transient is not None
    result.run = str(directory.relative_to(spool.root)) if directory else None
    result.job = submitted.job if (submitted := spool.submitted_job(request.cell)) else None
    log = directory / LOGS / BUILD_LOG if directory else None
    inputs = _failed_build_inputs(plan, directory) if plan and directory and not audit else None
    record_result(spool.history, spool.night, result, audit or inputs, log, earlier)


def _failed_build_inputs(plan: Plan, directory: Path) -> BuildInputs | None:
    try:
        sources = plan.sources
    except OSError:
        return None
    toolchain = None
    with suppress(FileNotFoundError):
        toolchain = ToolchainRecord.model_validate_json((directory / LOGS / TOOLCHAIN).read_bytes())
    variant = plan.variant.as_data()
    return BuildInputs(
        variant=variant, sources=sources, toolchain=toolchain, commands=plan.commands
    )


class _StatusFile(Progress):
    def __init__(self, path: Path) -> None:
        self._path, self._phase, self._written_at = path, "", 0.0

    def phase(self, name: str) -> None:
        self._phase = name
        self._write(0)

    def compiled(self, files: int) -> None:
        if time.monotonic() - self._written_at > _STATUS_INTERVAL_SECONDS:
            self._write(files)

    def _write(self, files: int) -> None:
        self._written_at = time.monotonic()
        # The status is only for display, so a failed write must not fail the build.
        with suppress(OSError):
            write_text(self._path, CellStatus(phase=self._phase, files=files).model_dump_json())
