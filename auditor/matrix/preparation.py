"""What needs the network, done once before the cells, whose nodes may have none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from auditor.build.engines import choose_engine
from auditor.build.log import BuildLog, is_build_log
from auditor.build.mirrors import Mirrors
from auditor.build.plan import Plan
from auditor.build.progress import Progress
from auditor.build.sources import downloaded
from auditor.errors import BuildError, UsageError
from auditor.matrix.cells import Cell
from auditor.matrix.desk import Tools
from auditor.spec.catalogue import Entry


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
