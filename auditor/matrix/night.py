"""One night: which it is, what it still lacks, and seeing that through."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from auditor.build.builder import BUILD_LOG, LOGS
from auditor.build.cache import remove_tree
from auditor.errors import BuildError
from auditor.matrix.cells import Cell
from auditor.matrix.desk import Desk, Request, Status, Tools, result_for
from auditor.matrix.recording import record
from auditor.matrix.runner import Runner
from auditor.release.history import SITE, History
from auditor.release.results import CellResult
from auditor.run import unfinished_runs

# Less than a day, so that tomorrow's run never takes today's results for its own.
STAYS_OPEN = timedelta(hours=20)
_SECONDS_BETWEEN_LOOKS = 0.1
_LAST_LINES = 5


class Watcher:
    """Is told nothing of use; the command line subclasses it."""

    def note(self, message: str) -> None:
        """Something worth a line of its own."""

    def running(self, statuses: dict[str, Status | None], waiting: int) -> None:
        """Called often. A cell with no status has not begun."""

    def finished(self, result: CellResult) -> None:
        """A cell has its result."""


def tonight(root: Path, cells: Sequence[Cell]) -> Desk:
    """The latest night goes on if it is unfinished, or lacks all of these cells."""
    history = History(root / SITE)
    if nights := history.nights():
        desk = Desk(root, nights[-1].night)
        is_lacking = all(history.result(desk.night, c.name).verdict == "not-run" for c in cells)
        is_recent = datetime.now(UTC) - nights[-1].started < STAYS_OPEN
        has_jobs = not desk.outstanding().keys().isdisjoint(cell.name for cell in cells)
        if has_jobs or (is_recent and (desk.folder.exists() or is_lacking)):
            return desk
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    names = (today if number == 1 else f"{today}.{number}" for number in count(1))
    return Desk(root, next(name for name in names if not history.folder(name).exists()))


def missing(desk: Desk, cells: Sequence[Cell]) -> list[Cell]:
    """A night that had finished, and is asked for by name, tries again what did not build."""
    answers = {cell.name: desk.answer(cell.name, cell.digest) for cell in cells}
    retries = not desk.folder.exists()
    return [
        cell
        for cell in cells
        if not (answer := answers[cell.name]) or (retries and answer.verdict == "error")
    ]


def see_through(
    desk: Desk, cells: Sequence[Cell], tools: Tools, runner: Runner, watcher: Watcher
) -> None:
    desk.folder.mkdir(parents=True, exist_ok=True)
    waiting = []
    for cell in cells:
        if cell.plan is None:
            watcher.finished(_settle(desk, cell, cell.reasons))
            continue
        if (earlier := desk.answer(cell.name, cell.digest)) and earlier.verdict == "error":
            remove_tree(desk.history.folder(desk.night, cell.name))
        request = Request(
            cell=cell.name,
            axes=cell.axes,
            digest=cell.digest,
            variant=cell.plan.variant.as_data(),
            fail_on=cell.job.fail_on,
            timeout=runner.timeout_of(cell),
            tools=tools,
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
    return _settle(desk, cell, ["\n".join([ending, *lines[-_LAST_LINES:]])], log)


def _settle(desk: Desk, cell: Cell, reasons: list[str], log: Path | None = None) -> CellResult:
    result = result_for(cell.name, cell.axes, cell.digest, cell.verdict or "error", reasons)
    return record(desk.history, desk.night, result, log=log)


def close(desk: Desk, every: Sequence[Cell]) -> None:
    """Once nothing that was asked is missing. Nights that were given up go with it."""
    to_build = {cell.name for cell in every if cell.plan}
    for each in Desk.all_in(desk.root):
        is_done = each != desk or to_build.isdisjoint(each.unanswered())
        if is_done and not (each != desk and each.outstanding()):
            remove_tree(each.folder)
