"""Run one night of a matrix: start or resume it, and run the cells that have no result yet."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Self

from auditor.build.diagnosis import DISK_FULL, explain_os_error
from auditor.build.disk_full import describe_full_disk
from auditor.build.engines import choose_engine
from auditor.build.log import BuildLog, Progress, is_build_log
from auditor.build.mirrors import Mirrors
from auditor.build.plan import Plan
from auditor.build.sources import cached_download, check_outside_inputs
from auditor.core.errors import BuildError, UsageError
from auditor.core.files import name_failed_writes
from auditor.core.model.history import CellResult, Night, NightReport
from auditor.core.run_directory import BUILD_LOG, LOGS, unfinished_runs
from auditor.workflows.matrix.cells import Cell, Matrix
from auditor.workflows.matrix.history import SITE, History
from auditor.workflows.matrix.record import record_result
from auditor.workflows.matrix.runners import Runner, runner_for
from auditor.workflows.matrix.site import check_site_is_replaceable, update_site
from auditor.workflows.matrix.spool import BuildSettings, CellStatus, Request, Spool, result_for
from auditor.workflows.signoff.approved_runs import signed_off_runs

# Less than a day, so that a nightly run does not reuse the previous night's results.
RESUME_WINDOW = timedelta(hours=20)
_POLL_SECONDS = 0.1
_QUOTED_LINES = 5


class NightProgress:
    """Progress callbacks that do nothing; the CLI overrides them."""

    def __init__(self, total: int, update_site: Callable[[], object]) -> None:
        self._total, self._update_site = total, update_site

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Called when the night ends."""

    def note(self, message: str) -> None:
        """Show a one-line message."""

    def running(self, statuses: dict[str, CellStatus | None], waiting: int) -> None:
        """Called often. A cell whose status is None has not started."""

    def finished(self, result: CellResult) -> None:
        """Called when a cell has its result."""


@dataclass(frozen=True)
class NightOptions:
    name: str | None = None
    scheduler: str | None = None
    cores: int | None = None
    memory: int | None = None
    prepare: bool = False
    refresh_toolchain: bool = False


def run_night(
    matrix: Matrix,
    cells: list[Cell],
    out: Path,
    settings: BuildSettings,
    options: NightOptions,
    progress_type: type[NightProgress],
) -> tuple[History, list[NightReport], NightReport]:
    """Return the history, all its nights, and this night's report on `cells`."""
    matrix.check_has_work()
    if unmeasurable := next((cell for cell in cells if cell.install and cell.job.measure), None):
        raise UsageError(
            f"{unmeasurable.name} has an `install`, but only a build can be measured in a matrix.\n"
            "    Set `measure` only for the other cells, and use `mpiaudit measure --prefix`."
        )
    for plan in filter(None, (cell.plan for cell in cells)):
        check_outside_inputs(plan.trees, plan.toolchain, out)
    root, mirrors = out / matrix.name, settings.engine_options.mirrors
    history = History(root / SITE)
    check_site_is_replaceable(history)
    with _report_write_errors(root), history.lock():
        spool = Spool(root, options.name) if options.name else current_night(root, cells)
        spool.check_is_free()
        pending = pending_cells(spool, cells)
        _check_not_signed_off(spool, pending)
        with progress_type(len(pending), lambda: update_site(history)) as progress:
            note, scheduler = progress.note, options.scheduler
            runner = runner_for(
                spool, cells, mirrors, note, scheduler, options.cores, options.memory
            )
            done = f"; {len(cells) - len(pending)} done before" if len(pending) < len(cells) else ""
            note(f"{matrix.name}, {spool.night}: {len(pending)} to run{done}")
            refresh = options.refresh_toolchain and not spool.is_open
            if options.refresh_toolchain and not refresh:
                note("this night has already started, so its toolchains are not refreshed")
            # A Flux job inherits no environment, and so no credentials.
            lacks_credentials = scheduler == "flux" and _needs_credentials(pending, mirrors)
            if options.prepare or refresh or lacks_credentials:
                pending = _prepare_cells(pending, settings, root, note, refresh=refresh)
            night = history.open_night(matrix.name, spool.night, [c.name for c in matrix.cells])
            try:
                _run_cells(spool, pending, settings, runner, progress)
                _close_night(spool, matrix.cells)
            finally:
                nights = update_site(history)
    return history, nights, history.report(night, [cell.name for cell in cells])


@contextmanager
def _report_write_errors(root: Path) -> Iterator[None]:
    """Stop the night if a write fails. It stays unfinished, so the next run resumes it."""
    try:
        with name_failed_writes(root):
            yield
    except OSError as error:
        raise BuildError(f"cannot write the night: {explain_os_error(error)}") from error


def current_night(root: Path, cells: Sequence[Cell]) -> Spool:
    """Resume an unfinished night, or the latest if it ran none of `cells`; else start a new one."""
    history, names = History(root / SITE), [cell.name for cell in cells]
    nights = history.nights()
    for night in reversed(nights):
        spool = Spool(root, night.night)
        ran_none = night is nights[-1] and all(
            result.verdict == "not-run" for result in history.report(night, names).cells
        )
        has_jobs = not spool.unfinished_jobs().keys().isdisjoint(names)
        if has_jobs or (_is_recent(night) and (spool.is_open or ran_none)):
            return spool
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    candidates = (today if number == 1 else f"{today}.{number}" for number in count(1))
    return next(filter(_is_unused, (Spool(root, name) for name in candidates)))


def _is_unused(spool: Spool) -> bool:
    # A night that was killed, or hit a full disk, while starting leaves only hidden files.
    saved = spool.history.directory(spool.night).glob("[!.]*")
    return not any(saved) and not any(spool.directory.glob("*"))


def _is_recent(night: Night | None) -> bool:
    return night is not None and datetime.now(UTC) - night.started < RESUME_WINDOW


def pending_cells(spool: Spool, cells: Sequence[Cell]) -> list[Cell]:
    """Return the cells that have no result, or an error that is worth retrying.

    An error is retried if it is transient (a full disk or a failed download), if the cell's job
    has changed, or if its request is gone (the night finished, or the worker was lost).
    An install is always audited again, since it may have changed.
    """

    def is_pending(cell: Cell) -> bool:
        if cell.install or not (result := spool.result(cell.name, cell.digest)):
            return True
        request = spool.request(cell.name)
        is_retried = result.transient or not request or request.job != cell.job
        return result.verdict == "error" and is_retried

    return list(filter(is_pending, cells))


def _check_not_signed_off(spool: Spool, cells: Sequence[Cell]) -> None:
    """Refuse to rerun a signed-off cell, because later nights are compared with its result."""
    runs = {cell.name: spool.history.result(spool.night, cell.name).run for cell in cells}
    signed_off = signed_off_runs(spool.root) if any(runs.values()) else set()
    for name, run in runs.items():
        if run and (spool.root / run).resolve() in signed_off:
            raise UsageError(f"{name} of {spool.night} was signed off; use another --night")


def _run_cells(
    spool: Spool,
    cells: Sequence[Cell],
    settings: BuildSettings,
    runner: Runner,
    progress: NightProgress,
) -> None:
    spool.directory.mkdir(parents=True, exist_ok=True)
    waiting, mirrors = [], settings.engine_options.mirrors
    for cell in cells:
        if cell.verdict or not cell.variant:
            progress.finished(_record_unbuilt(spool, cell, cell.reasons, log=None))
            continue
        earlier = spool.result(cell.name, cell.digest)
        if earlier and (earlier.verdict == "error" or cell.install):
            spool.history.remove_result(spool.night, cell.name)
            spool.file(cell.name, "ticket").unlink(missing_ok=True)
        request = Request(
            cell=cell.name,
            axes=cell.axes,
            digest=cell.digest,
            variant=cell.variant.as_data(),
            overrides=cell.variant.overrides,
            install=cell.install,
            job=cell.job,
            timeout=runner.timeout_for(cell),
            tools=settings.with_mirrors(mirrors.without_credentials()),
            waivers=cell.waivers,
        )
        spool.save_request(request)
        waiting.append(cell)
    try:
        _dispatch(spool, waiting, runner, progress)
    finally:
        runner.stop()


def _dispatch(spool: Spool, waiting: list[Cell], runner: Runner, progress: NightProgress) -> None:
    running: dict[str, Cell] = {}
    while waiting or running:
        while waiting:
            cell = waiting[0]
            try:
                if (message := runner.start(waiting)) is None:
                    break
                running[cell.name] = cell
                progress.note(f"{cell.name}: {message}")
            except BuildError as error:
                progress.finished(_record_unbuilt(spool, cell, [str(error)], log=None))
            waiting.pop(0)
        progress.running({name: spool.status(name) for name in running}, len(waiting))
        time.sleep(_POLL_SECONDS)
        for cell in list(running.values()):
            try:
                ending = runner.poll(cell)
            except BuildError as error:
                ending = str(error)
            if ending is not None:
                del running[cell.name]
                result = spool.result(cell.name, cell.digest)
                progress.finished(result or _record_lost_worker(spool, cell, ending))


def _record_lost_worker(spool: Spool, cell: Cell, ending: str) -> CellResult:
    """Record an error for a worker that left no result, using its output and its build log."""
    lines = []
    with suppress(FileNotFoundError):
        lines = spool.file(cell.name, "output").read_text(errors="replace").splitlines()
    logs = (run / LOGS / BUILD_LOG for run in unfinished_runs(spool.runs / cell.name))
    log = next(filter(Path.is_file, logs), None)
    disk = describe_full_disk(spool.root)
    reason = "\n".join([*([DISK_FULL, disk] if disk else []), ending, *lines[-_QUOTED_LINES:]])
    result = _record_unbuilt(spool, cell, [reason], log)
    # Without its request, the cell is retried when the night is resumed.
    spool.file(cell.name, "request").unlink(missing_ok=True)
    return result


def _record_unbuilt(spool: Spool, cell: Cell, reasons: list[str], log: Path | None) -> CellResult:
    result = result_for(cell.name, cell.axes, cell.digest, cell.verdict or "error", reasons)
    return record_result(spool.history, spool.night, result, log=log)


def _close_night(spool: Spool, cells: Sequence[Cell]) -> None:
    """Clear this night's spool if every request has a result, and those of abandoned nights."""
    if {cell.name for cell in cells if not cell.verdict}.isdisjoint(spool.unfinished_cells()):
        spool.clear()
    for other in Spool.all_in(spool.root):
        is_active = other == spool or other.unfinished_jobs()
        if not is_active and not _is_recent(spool.history.night(other.night)):
            other.clear()


def _needs_credentials(cells: Sequence[Cell], mirrors: Mirrors) -> bool:
    has_private_source = any(cell.plan.variant.credentials for cell in cells if cell.plan)
    return has_private_source or mirrors != mirrors.without_credentials()


def _prepare_cells(
    cells: Sequence[Cell],
    settings: BuildSettings,
    root: Path,
    note: Callable[[str], None],
    *,
    refresh: bool,
) -> list[Cell]:
    """Fetch toolchains and sources. A failure fails its cells, so none uses a stale toolchain."""
    failures: dict[str | None, str | None] = {}

    def attempt(step: Callable[[BuildLog], None], name: str) -> str | None:
        log_file = root / "preparation" / f"{name}.log"
        log_file.parent.mkdir(exist_ok=True)
        if log_file.exists() and not is_build_log(log_file):
            raise UsageError(f"mpiaudit did not create {log_file}; move it, or change --out")
        try:
            with BuildLog(log_file, Progress(), None) as log:
                step(log)
        except BuildError as error:
            return f"{error}\nFull log: {log_file}"
        return None

    def prepare(cell: Cell) -> Cell:
        if not (plan := cell.plan):
            return cell
        if (key := plan.variant.toolchain) not in failures:
            note(f"{'rebuilding' if refresh else 'preparing'} the toolchain {plan.toolchain.name}")
            name = f"{plan.toolchain.name}-toolchain"
            failures[key] = attempt(lambda log: _get_toolchain(plan, settings, log, refresh), name)
        failure = failures[key] or attempt(lambda log: _get_sources(plan, settings, log), cell.name)
        return (
            replace(cell, plan=None, variant=None, verdict="error", reasons=[failure])
            if failure
            else cell
        )

    return list(map(prepare, cells))


def _get_toolchain(plan: Plan, settings: BuildSettings, log: BuildLog, refresh: bool) -> None:
    log.enter("toolchain")
    engine = choose_engine(settings.engine, plan.toolchain, settings.engine_options)
    with engine.image(plan.toolchain, log, refresh=refresh):
        pass


def _get_sources(plan: Plan, settings: BuildSettings, log: BuildLog) -> None:
    log.enter("sources")
    for tree in plan.trees:
        if tree.pins:
            with cached_download(tree, log, settings.engine_options.mirrors):
                pass
