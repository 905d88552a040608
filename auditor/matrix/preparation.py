"""What needs the network, done once before the cells, whose nodes may have none."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from auditor.build.engines import choose_engine
from auditor.build.log import BuildLog
from auditor.build.plan import Plan
from auditor.build.progress import Progress
from auditor.build.sources import downloaded
from auditor.errors import BuildError
from auditor.matrix.cells import Cell
from auditor.matrix.desk import Tools
from auditor.spec.catalogue import Entry


def prepare(cells: Sequence[Cell], tools: Tools, root: Path, *, refresh: bool) -> Iterator[str]:
    """Yield what is being done. A failure is told, and left to the cells that it hits."""
    by_toolchain: dict[str | None, list[Plan]] = {}
    for plan in filter(None, (cell.plan for cell in cells)):
        by_toolchain.setdefault(plan.variant.toolchain, []).append(plan)
    logs = root / "preparation"
    logs.mkdir(parents=True, exist_ok=True)
    for plans in by_toolchain.values():
        name = plans[0].toolchain.name
        yield f"{'making' if refresh else 'fetching'} the toolchain {name}, and its cells' sources"
        try:
            _prepare(plans, tools, logs / f"{name}.log", refresh)
        except BuildError as error:
            yield f"warning: {name} was not prepared: {error}\nFull log: {logs / f'{name}.log'}"


def _prepare(plans: list[Plan], tools: Tools, log_file: Path, refresh: bool) -> None:
    toolchain = plans[0].toolchain
    with BuildLog(log_file, Progress(), None) as log:
        log.enter("toolchain")
        engine = choose_engine(tools.engine, toolchain, tools.engine_options)
        with engine.image(toolchain, log, refresh=refresh):
            log.enter("sources")
        for tree in (tree for plan in plans for tree in plan.trees):
            if isinstance(tree.location, Entry):
                with downloaded(tree, tree.location, log, tools.engine_options.mirrors):
                    pass
