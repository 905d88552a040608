"""One cell, from its request to its result, in a process of its own."""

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
from auditor.spec.variant import Variant
from auditor.workflows.matrix.cells import Cell
from auditor.workflows.matrix.record import EarlierResults, record_result
from auditor.workflows.matrix.spool import CellStatus, Request, Spool, result_for
from auditor.workflows.run import AuditOptions, RunError, run_build

COMMAND = "matrix-cell"
_SECONDS_BETWEEN_COUNTS = 1


def command(spool: Spool, cell: str, cores: int) -> list[str]:
    """-P, since a directory named `auditor` where the user stands must not be taken for ours."""
    start = [sys.executable, "-P", "-m", "auditor", COMMAND]
    return [*start, str(spool.root.absolute()), spool.night, cell, str(cores)]


def environment(cell: Cell, mirrors: Mirrors) -> dict[str, str]:
    """What a worker needs and no file may hold."""
    return mirrors.as_environment() | (cell.plan.variant.credentials if cell.plan else {})


def stop_with_parent() -> None:
    """It holds our standard input, which closes however it dies."""

    def watch() -> None:
        os.read(0, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def run_cell(spool: Spool, cell: str, cores: int) -> None:
    with spool.file(cell, "lock").open("a") as lock:
        # The worker of a killed night may still be clearing up.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (request := spool.request(cell)):
            raise BuildError(f"{spool.file(cell, 'request')} is missing or damaged")
        if not spool.answer(cell, request.digest):
            _build(spool, request, cores)


def _build(spool: Spool, request: Request, cores: int) -> None:
    past, tools = (
        EarlierResults.of(spool.history, spool.night, request.cell, request.overrides),
        request.tools,
    )
    tools = tools.with_mirrors(mirrors_in_environment() or tools.engine_options.mirrors)
    plan, directory, made, reasons, transient = None, None, None, [], None
    try:
        plan = plan_for(Variant.model_validate(request.variant).with_overrides(request.overrides))
        run = run_build(
            plan,
            choose_engine(tools.engine, plan.toolchain, tools.engine_options),
            BuildOptions(cores, request.timeout, tools.rebuild, ccache=tools.ccache),
            spool.runs,
            _StatusFile(spool.file(request.cell, "status")),
            AuditOptions(request.job.fail_on, past.baseline, request.waivers, request.job.measure),
        )
        directory, made = run.directory, run.audit
    except RunError as error:
        directory, reasons, transient = error.directory, [error.reason], error.transient
    except MpiauditError as error:
        reasons, transient = [str(error)], error.transient
    result = result_for(request.cell, request.axes, request.digest, "error", reasons)
    result.transient = transient is not None
    result.run = str(directory.relative_to(spool.root)) if directory else None
    result.job = ticket.job if (ticket := spool.ticket(request.cell)) else None
    log = directory / LOGS / BUILD_LOG if directory else None
    inputs = _inputs(plan, directory) if plan and directory and not made else None
    record_result(spool.history, spool.night, result, made or inputs, log, past)


def _inputs(plan: Plan, directory: Path) -> BuildInputs | None:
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
        self._path, self._phase, self._written = path, "", 0.0

    def phase(self, name: str) -> None:
        self._phase = name
        self._write(0)

    def compiled(self, files: int) -> None:
        if time.monotonic() - self._written > _SECONDS_BETWEEN_COUNTS:
            self._write(files)

    def _write(self, files: int) -> None:
        self._written = time.monotonic()
        # It is only for show, and must not cost a build.
        with suppress(OSError):
            write_text(self._path, CellStatus(phase=self._phase, files=files).model_dump_json())
