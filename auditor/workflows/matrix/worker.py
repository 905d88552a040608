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
from auditor.pipeline.build_inputs import Inputs
from auditor.spec.variant import Variant
from auditor.workflows.matrix.cells import Cell
from auditor.workflows.matrix.record import Past, record
from auditor.workflows.matrix.spool import Desk, Request, Status, result_for
from auditor.workflows.run import Judging, RunError, run_build

COMMAND = "matrix-cell"
_SECONDS_BETWEEN_COUNTS = 1


def command(desk: Desk, cell: str, cores: int) -> list[str]:
    """-P, since a folder named `auditor` where the user stands must not be taken for ours."""
    start = [sys.executable, "-P", "-m", "auditor", COMMAND]
    return [*start, str(desk.root.absolute()), desk.night, cell, str(cores)]


def environment(cell: Cell, mirrors: Mirrors) -> dict[str, str]:
    """What a worker needs and no file may hold."""
    return mirrors.as_environment() | (cell.plan.variant.credentials if cell.plan else {})


def stop_with_parent() -> None:
    """It holds our standard input, which closes however it dies."""

    def watch() -> None:
        os.read(0, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def work(desk: Desk, cell: str, cores: int) -> None:
    with desk.file(cell, "lock").open("a") as lock:
        # The worker of a killed night may still be clearing up.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (request := desk.request(cell)):
            raise BuildError(f"{desk.file(cell, 'request')} is missing or damaged")
        if not desk.answer(cell, request.digest):
            _build(desk, request, cores)


def _build(desk: Desk, request: Request, cores: int) -> None:
    past, tools = Past.of(desk.history, desk.night, request.cell, request.overrides), request.tools
    tools = tools.with_mirrors(mirrors_in_environment() or tools.engine_options.mirrors)
    plan, folder, made, reasons, transient = None, None, None, [], None
    try:
        plan = plan_for(Variant.model_validate(request.variant).with_overrides(request.overrides))
        run = run_build(
            plan,
            choose_engine(tools.engine, plan.toolchain, tools.engine_options),
            BuildOptions(cores, request.timeout, tools.rebuild, ccache=tools.ccache),
            desk.runs,
            _StatusFile(desk.file(request.cell, "status")),
            Judging(request.job.fail_on, past.baseline, request.waivers, request.job.measure),
        )
        folder, made = run.folder, run.audit
    except RunError as error:
        folder, reasons, transient = error.folder, [error.reason], error.transient
    except MpiauditError as error:
        reasons, transient = [str(error)], error.transient
    result = result_for(request.cell, request.axes, request.digest, "error", reasons)
    result.transient = transient is not None
    result.run = str(folder.relative_to(desk.root)) if folder else None
    result.job = ticket.job if (ticket := desk.ticket(request.cell)) else None
    log = folder / LOGS / BUILD_LOG if folder else None
    inputs = _inputs(plan, folder) if plan and folder and not made else None
    record(desk.history, desk.night, result, made or inputs, log, past)


def _inputs(plan: Plan, folder: Path) -> Inputs | None:
    try:
        sources = plan.sources
    except OSError:
        return None
    toolchain = None
    with suppress(FileNotFoundError):
        toolchain = ToolchainRecord.model_validate_json((folder / LOGS / TOOLCHAIN).read_bytes())
    variant = plan.variant.as_data()
    return Inputs(variant=variant, sources=sources, toolchain=toolchain, commands=plan.commands)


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
            write_text(self._path, Status(phase=self._phase, files=files).model_dump_json())
