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
from auditor.build.sources import check_outside_sources, downloaded
from auditor.core.errors import BuildError, UsageError
from auditor.core.files import writing_to
from auditor.core.model.history import CellResult, Night, NightReport
from auditor.core.run_directory import BUILD_LOG, LOGS, unfinished_runs
from auditor.spec.catalogue import Entry
from auditor.workflows.matrix.cells import Cell, Matrix
from auditor.workflows.matrix.history import SITE, History
from auditor.workflows.matrix.record import record
from auditor.workflows.matrix.runners import Runner, runner_for
from auditor.workflows.matrix.site import check_site_is_ours, update_site
from auditor.workflows.matrix.spool import Desk, Request, Status, Tools, result_for
from auditor.workflows.signoff.approved_runs import signed_off_runs

# Less than a day, so that a nightly run does not take last night's results for its own.
STAYS_OPEN = timedelta(hours=20)
_SECONDS_BETWEEN_LOOKS = 0.1
_LAST_LINES = 5


class Watcher:
    """Is told nothing of use; the command line subclasses it."""

    def __init__(self, total: int, update_site: Callable[[], object]) -> None:
        self._total, self._update_site = total, update_site

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The night has ended."""

    def note(self, message: str) -> None:
        """Something worth a line of its own."""

    def running(self, statuses: dict[str, Status | None], waiting: int) -> None:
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
    tools: Tools,
    options: NightOptions,
    watcher_type: type[Watcher],
) -> tuple[History, list[NightReport], NightReport]:
    """Return the history, all its nights, and this night's report on `cells`."""
    matrix.check_has_work()
    for plan in filter(None, (cell.plan for cell in cells)):
        check_outside_sources(plan.trees, out)
    root, mirrors = out / matrix.name, tools.engine_options.mirrors
    history = History(root / SITE)
    check_site_is_ours(history)
    with keeping_in(root), history.held():
        desk = Desk(root, options.name) if options.name else tonight(root, cells)
        desk.check_is_free()
        left = missing(desk, cells)
        check_not_signed_off(desk, left)
        with watcher_type(len(left), lambda: update_site(history)) as watcher:
            runner = runner_for(
                desk, cells, mirrors, watcher.note, options.scheduler, options.cores, options.memory
            )
            done = f"; {len(cells) - len(left)} done before" * (len(left) < len(cells))
            watcher.note(f"{matrix.name}, {desk.night}: {len(left)} to run{done}")
            refresh = options.refresh_toolchain and not desk.is_open
            if options.refresh_toolchain and not refresh:
                watcher.note("this night had begun, so it keeps its toolchains")
            # A Flux job inherits no environment, and so no credentials.
            lacks_credentials = options.scheduler == "flux" and needs_credentials(left, mirrors)
            if options.prepare or refresh or lacks_credentials:
                left = prepared(left, tools, root, watcher.note, refresh=refresh)
            night = history.open_night(matrix.name, desk.night, [c.name for c in matrix.cells])
            try:
                see_through(desk, left, tools, runner, watcher)
                close(desk, matrix.cells)
            finally:
                nights = update_site(history)
    return history, nights, history.report(night, [cell.name for cell in cells])


@contextmanager
def keeping_in(root: Path) -> Iterator[None]:
    """A night that cannot write stops, and stays open for the next run."""
    try:
        with writing_to(root):
            yield
    except OSError as error:
        raise BuildError(f"cannot write the night: {explain_os_error(error)}") from error


def tonight(root: Path, cells: Sequence[Cell]) -> Desk:
    """An unfinished night goes on, and so does the latest if it lacks all of these cells."""
    history, names = History(root / SITE), [cell.name for cell in cells]
    nights = history.nights()
    for night in reversed(nights):
        desk = Desk(root, night.night)
        is_lacking = night is nights[-1] and all(
            result.verdict == "not-run" for result in history.report(night, names).cells
        )
        has_jobs = not desk.outstanding().keys().isdisjoint(names)
        if has_jobs or (_is_recent(night) and (desk.is_open or is_lacking)):
            return desk
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    free = (today if number == 1 else f"{today}.{number}" for number in count(1))
    return next(filter(_is_unused, (Desk(root, name) for name in free)))


def _is_unused(desk: Desk) -> bool:
    # A start that was killed, or met a full disk, leaves a folder with hidden files at most.
    return not any(desk.history.folder(desk.night).glob("[!.]*")) and not any(desk.folder.glob("*"))


def _is_recent(night: Night | None) -> bool:
    return night is not None and datetime.now(UTC) - night.started < STAYS_OPEN


def missing(desk: Desk, cells: Sequence[Cell]) -> list[Cell]:
    """An error is tried again if the night had finished, or the cell's job has been changed.

    So is one that came of a full disk, a download or a lost worker.
    """

    def is_missing(cell: Cell) -> bool:
        if not (answer := desk.answer(cell.name, cell.digest)):
            return True
        asked = desk.request(cell.name)
        return answer.verdict == "error" and (
            answer.transient or not asked or asked.job != cell.job
        )

    return list(filter(is_missing, cells))


def check_not_signed_off(desk: Desk, cells: Sequence[Cell]) -> None:
    """Running a cell again replaces its result, which later nights are judged against."""
    runs = {cell.name: desk.history.result(desk.night, cell.name).run for cell in cells}
    signed_off = signed_off_runs(desk.root) if any(runs.values()) else set()
    for name, run in runs.items():
        if run and (desk.root / run).resolve() in signed_off:
            raise UsageError(f"{name} of {desk.night} was signed off; name another --night")


def see_through(
    desk: Desk, cells: Sequence[Cell], tools: Tools, runner: Runner, watcher: Watcher
) -> None:
    desk.folder.mkdir(parents=True, exist_ok=True)
    waiting, mirrors = [], tools.engine_options.mirrors
    for cell in cells:
        if cell.plan is None:
            watcher.finished(_settle(desk, cell, cell.reasons))
            continue
        if (earlier := desk.answer(cell.name, cell.digest)) and earlier.verdict == "error":
            desk.history.remove_result(desk.night, cell.name)
            desk.file(cell.name, "ticket").unlink(missing_ok=True)
        request = Request(
            cell=cell.name,
            axes=cell.axes,
            digest=cell.digest,
            variant=cell.plan.variant.as_data(),
            overrides=cell.plan.variant.overrides,
            job=cell.job,
            timeout=runner.timeout_of(cell),
            tools=tools.with_mirrors(mirrors.fit_to_save()),
            waivers=cell.waivers,
        )
        desk.ask(request)
        waiting.append(cell)
    try:
        _run(desk, waiting, runner, watcher)
    finally:
        runner.stop()


def _run(desk: Desk, waiting: list[Cell], runner: Runner, watcher: Watcher) -> None:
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
                watcher.finished(_settle(desk, cell, [str(error)]))
            waiting.pop(0)
        watcher.running({name: desk.status(name) for name in running}, len(waiting))
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        for cell in list(running.values()):
            try:
                ending = runner.ending(cell)
            except BuildError as error:
                ending = str(error)
            if ending is not None:
                del running[cell.name]
                watcher.finished(desk.answer(cell.name, cell.digest) or _lost(desk, cell, ending))


def _lost(desk: Desk, cell: Cell, ending: str) -> CellResult:
    """Its worker said nothing, so what it printed and logged is all that there is."""
    lines = []
    with suppress(FileNotFoundError):
        lines = desk.file(cell.name, "output").read_text(errors="replace").splitlines()
    left = unfinished_runs(desk.runs / cell.name)
    log = next(filter(Path.is_file, (each / LOGS / BUILD_LOG for each in left)), None)
    disk = describe_full_disk(desk.root)
    reason = "\n".join([*([DISK_FULL, disk] if disk else []), ending, *lines[-_LAST_LINES:]])
    result = _settle(desk, cell, [reason], log)
    # As if never asked, so that a night which is continued tries it again.
    desk.file(cell.name, "request").unlink(missing_ok=True)
    return result


def _settle(desk: Desk, cell: Cell, reasons: list[str], log: Path | None = None) -> CellResult:
    result = result_for(cell.name, cell.axes, cell.digest, cell.verdict or "error", reasons)
    return record(desk.history, desk.night, result, log=log)


def close(desk: Desk, every: Sequence[Cell]) -> None:
    """Once nothing that was asked is missing. Nights that were given up go with it."""
    if {cell.name for cell in every if cell.plan}.isdisjoint(desk.unanswered()):
        desk.clear()
    for other in Desk.all_in(desk.root):
        if other != desk and not (
            other.outstanding() or _is_recent(desk.history.night(other.night))
        ):
            other.clear()


def needs_credentials(cells: Sequence[Cell], mirrors: Mirrors) -> bool:
    has_private_source = any(cell.plan.variant.credentials for cell in cells if cell.plan)
    return has_private_source or mirrors != mirrors.fit_to_save()


def prepared(
    cells: Sequence[Cell], tools: Tools, root: Path, note: Callable[[str], None], *, refresh: bool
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


def _toolchain(plan: Plan, tools: Tools, log: BuildLog, refresh: bool) -> None:
    log.enter("toolchain")
    engine = choose_engine(tools.engine, plan.toolchain, tools.engine_options)
    with engine.image(plan.toolchain, log, refresh=refresh):
        pass


def _sources(plan: Plan, tools: Tools, log: BuildLog) -> None:
    log.enter("sources")
    for tree in plan.trees:
        if isinstance(tree.location, Entry):
            with downloaded(tree, tree.location, log, tools.engine_options.mirrors):
                pass
