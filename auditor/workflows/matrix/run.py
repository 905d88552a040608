"""One night: which it is, what it still lacks, and seeing that through."""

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
from auditor.build.sources import cached_download, check_outside_sources
from auditor.core.errors import BuildError, UsageError
from auditor.core.files import name_failed_writes
from auditor.core.model.history import CellResult, Night, NightReport
from auditor.core.run_directory import BUILD_LOG, LOGS, unfinished_runs
from auditor.spec.catalogue import SourcePin
from auditor.workflows.matrix.cells import Cell, Matrix
from auditor.workflows.matrix.history import SITE, History
from auditor.workflows.matrix.record import record_result
from auditor.workflows.matrix.runners import Runner, runner_for
from auditor.workflows.matrix.site import check_site_is_ours, update_site
from auditor.workflows.matrix.spool import BuildSettings, CellStatus, Request, Spool, result_for
from auditor.workflows.signoff.approved_runs import signed_off_runs

# Less than a day, so that a nightly run does not take last night's results for its own.
RESUME_WINDOW = timedelta(hours=20)
_SECONDS_BETWEEN_LOOKS = 0.1
_LAST_LINES = 5


class NightProgress:
    """Is told nothing of use; the command line subclasses it."""

    def __init__(self, total: int, update_site: Callable[[], object]) -> None:
        self._total, self._update_site = total, update_site

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The night has ended."""

    def note(self, message: str) -> None:
        """Something worth a line of its own."""

    def running(self, statuses: dict[str, CellStatus | None], waiting: int) -> None:
        """Called often. A cell with no status has not begun."""

    def finished(self, result: CellResult) -> None:
        """A cell has its result."""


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
    tools: BuildSettings,
    options: NightOptions,
    watcher_type: type[NightProgress],
) -> tuple[History, list[NightReport], NightReport]:
    """Return the history, all its nights, and this night's report on `cells`."""
    matrix.check_has_work()
    for plan in filter(None, (cell.plan for cell in cells)):
        check_outside_sources(plan.trees, out)
    root, mirrors = out / matrix.name, tools.engine_options.mirrors
    history = History(root / SITE)
    check_site_is_ours(history)
    with report_write_errors(root), history.held():
        spool = Spool(root, options.name) if options.name else current_night(root, cells)
        spool.check_is_free()
        left = pending_cells(spool, cells)
        check_not_signed_off(spool, left)
        with watcher_type(len(left), lambda: update_site(history)) as watcher:
            runner = runner_for(
                spool,
                cells,
                mirrors,
                watcher.note,
                options.scheduler,
                options.cores,
                options.memory,
            )
            done = f"; {len(cells) - len(left)} done before" * (len(left) < len(cells))
            watcher.note(f"{matrix.name}, {spool.night}: {len(left)} to run{done}")
            refresh = options.refresh_toolchain and not spool.is_open
            if options.refresh_toolchain and not refresh:
                watcher.note("this night had begun, so it keeps its toolchains")
            # A Flux job inherits no environment, and so no credentials.
            lacks_credentials = options.scheduler == "flux" and needs_credentials(left, mirrors)
            if options.prepare or refresh or lacks_credentials:
                left = prepare_cells(left, tools, root, watcher.note, refresh=refresh)
            night = history.open_night(matrix.name, spool.night, [c.name for c in matrix.cells])
            try:
                run_cells(spool, left, tools, runner, watcher)
                close_night(spool, matrix.cells)
            finally:
                nights = update_site(history)
    return history, nights, history.report(night, [cell.name for cell in cells])


@contextmanager
def report_write_errors(root: Path) -> Iterator[None]:
    """A night that cannot write stops, and stays open for the next run."""
    try:
        with name_failed_writes(root):
            yield
    except OSError as error:
        raise BuildError(f"cannot write the night: {explain_os_error(error)}") from error


def current_night(root: Path, cells: Sequence[Cell]) -> Spool:
    """An unfinished night goes on, and so does the latest if it lacks all of these cells."""
    history, names = History(root / SITE), [cell.name for cell in cells]
    nights = history.nights()
    for night in reversed(nights):
        spool = Spool(root, night.night)
        is_lacking = night is nights[-1] and all(
            result.verdict == "not-run" for result in history.report(night, names).cells
        )
        has_jobs = not spool.outstanding().keys().isdisjoint(names)
        if has_jobs or (_is_recent(night) and (spool.is_open or is_lacking)):
            return spool
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    free = (today if number == 1 else f"{today}.{number}" for number in count(1))
    return next(filter(_is_unused, (Spool(root, name) for name in free)))


def _is_unused(spool: Spool) -> bool:
    # A start that was killed, or met a full disk, leaves a directory with hidden files at most.
    return not any(spool.history.directory(spool.night).glob("[!.]*")) and not any(
        spool.directory.glob("*")
    )


def _is_recent(night: Night | None) -> bool:
    return night is not None and datetime.now(UTC) - night.started < RESUME_WINDOW


def pending_cells(spool: Spool, cells: Sequence[Cell]) -> list[Cell]:
    """An error is tried again if the night had finished, or the cell's job has been changed.

    So is one that came of a full disk, a download or a lost worker.
    """

    def is_missing(cell: Cell) -> bool:
        if not (answer := spool.answer(cell.name, cell.digest)):
            return True
        asked = spool.request(cell.name)
        return answer.verdict == "error" and (
            answer.transient or not asked or asked.job != cell.job
        )

    return list(filter(is_missing, cells))


def check_not_signed_off(spool: Spool, cells: Sequence[Cell]) -> None:
    """Running a cell again replaces its result, which later nights are judged against."""
    runs = {cell.name: spool.history.result(spool.night, cell.name).run for cell in cells}
    signed_off = signed_off_runs(spool.root) if any(runs.values()) else set()
    for name, run in runs.items():
        if run and (spool.root / run).resolve() in signed_off:
            raise UsageError(f"{name} of {spool.night} was signed off; name another --night")


def run_cells(
    spool: Spool,
    cells: Sequence[Cell],
    tools: BuildSettings,
    runner: Runner,
    watcher: NightProgress,
) -> None:
    spool.directory.mkdir(parents=True, exist_ok=True)
    waiting, mirrors = [], tools.engine_options.mirrors
    for cell in cells:
        if cell.plan is None:
            watcher.finished(_settle(spool, cell, cell.reasons))
            continue
        if (earlier := spool.answer(cell.name, cell.digest)) and earlier.verdict == "error":
            spool.history.remove_result(spool.night, cell.name)
            spool.file(cell.name, "ticket").unlink(missing_ok=True)
        request = Request(
            cell=cell.name,
            axes=cell.axes,
            digest=cell.digest,
            variant=cell.plan.variant.as_data(),
            overrides=cell.plan.variant.overrides,
            job=cell.job,
            timeout=runner.timeout_of(cell),
            tools=tools.with_mirrors(mirrors.without_credentials()),
            waivers=cell.waivers,
        )
        spool.ask(request)
        waiting.append(cell)
    try:
        _run(spool, waiting, runner, watcher)
    finally:
        runner.stop()


def _run(spool: Spool, waiting: list[Cell], runner: Runner, watcher: NightProgress) -> None:
    running: dict[str, Cell] = {}
    while waiting or running:
        while waiting:
            cell = waiting[0]
            try:
                if (how := runner.start(waiting)) is None:
                    break
                running[cell.name] = cell
                watcher.note(f"{cell.name}: {how}")
            except BuildError as error:
                watcher.finished(_settle(spool, cell, [str(error)]))
            waiting.pop(0)
        watcher.running({name: spool.status(name) for name in running}, len(waiting))
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        for cell in list(running.values()):
            try:
                ending = runner.ending(cell)
            except BuildError as error:
                ending = str(error)
            if ending is not None:
                del running[cell.name]
                watcher.finished(spool.answer(cell.name, cell.digest) or _lost(spool, cell, ending))


def _lost(spool: Spool, cell: Cell, ending: str) -> CellResult:
    """Its worker said nothing, so what it printed and logged is all that there is."""
    lines = []
    with suppress(FileNotFoundError):
        lines = spool.file(cell.name, "output").read_text(errors="replace").splitlines()
    left = unfinished_runs(spool.runs / cell.name)
    log = next(filter(Path.is_file, (each / LOGS / BUILD_LOG for each in left)), None)
    disk = describe_full_disk(spool.root)
    reason = "\n".join([*([DISK_FULL, disk] if disk else []), ending, *lines[-_LAST_LINES:]])
    result = _settle(spool, cell, [reason], log)
    # As if never asked, so that a night which is continued tries it again.
    spool.file(cell.name, "request").unlink(missing_ok=True)
    return result


def _settle(spool: Spool, cell: Cell, reasons: list[str], log: Path | None = None) -> CellResult:
    result = result_for(cell.name, cell.axes, cell.digest, cell.verdict or "error", reasons)
    return record_result(spool.history, spool.night, result, log=log)


def close_night(spool: Spool, every: Sequence[Cell]) -> None:
    """Once nothing that was asked is missing. Nights that were given up go with it."""
    if {cell.name for cell in every if cell.plan}.isdisjoint(spool.unanswered()):
        spool.clear()
    for other in Spool.all_in(spool.root):
        if other != spool and not (
            other.outstanding() or _is_recent(spool.history.night(other.night))
        ):
            other.clear()


def needs_credentials(cells: Sequence[Cell], mirrors: Mirrors) -> bool:
    has_private_source = any(cell.plan.variant.credentials for cell in cells if cell.plan)
    return has_private_source or mirrors != mirrors.without_credentials()


def prepare_cells(
    cells: Sequence[Cell],
    tools: BuildSettings,
    root: Path,
    note: Callable[[str], None],
    *,
    refresh: bool,
) -> list[Cell]:
    """A failure breaks the cells that it hits, or a stale toolchain would pass unnoticed."""
    failures: dict[str | None, str | None] = {}

    def attempt(step: Callable[[BuildLog], None], name: str) -> str | None:
        log_file = root / "preparation" / f"{name}.log"
        log_file.parent.mkdir(exist_ok=True)
        if log_file.exists() and not is_build_log(log_file):
            raise UsageError(f"{log_file} is not mpiaudit's; move it away, or name another --out")
        try:
            with BuildLog(log_file, Progress(), None) as log:
                step(log)
        except BuildError as error:
            return f"{error}\nFull log: {log_file}"
        return None

    def one(cell: Cell) -> Cell:
        if not (plan := cell.plan):
            return cell
        if (key := plan.variant.toolchain) not in failures:
            note(f"{'making' if refresh else 'preparing'} the toolchain {plan.toolchain.name}")
            name = f"{plan.toolchain.name}-toolchain"
            failures[key] = attempt(lambda log: _toolchain(plan, tools, log, refresh), name)
        failure = failures[key] or attempt(lambda log: _sources(plan, tools, log), cell.name)
        return replace(cell, plan=None, verdict="error", reasons=[failure]) if failure else cell

    return list(map(one, cells))


def _toolchain(plan: Plan, tools: BuildSettings, log: BuildLog, refresh: bool) -> None:
    log.enter("toolchain")
    engine = choose_engine(tools.engine, plan.toolchain, tools.engine_options)
    with engine.image(plan.toolchain, log, refresh=refresh):
        pass


def _sources(plan: Plan, tools: BuildSettings, log: BuildLog) -> None:
    log.enter("sources")
    for tree in plan.trees:
        if isinstance(tree.location, SourcePin):
            with cached_download(tree, tree.location, log, tools.engine_options.mirrors):
                pass
