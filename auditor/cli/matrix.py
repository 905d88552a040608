from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.cli.options import (
    CcacheFlag,
    MeasureFlag,
    NightName,
    Overrides,
    WaiverFiles,
    duration_option,
    memory_option,
)
from auditor.core.errors import UsageError
from auditor.core.resources import DEFAULT_OUT

if TYPE_CHECKING:
    from auditor.workflows.matrix.cells import Cell, Matrix
    from auditor.workflows.matrix.spool import Spool


@with_option_groups
def matrix(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A matrix file, or `nightly`.")],
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB|KEY=VALUE", help="Run only the cells that match."),
    ] = None,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the cells; run nothing.")
    ] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where nights are kept.")] = DEFAULT_OUT,
    night: NightName = None,
    scheduler: Annotated[
        Literal["slurm", "pbs", "lsf", "flux"] | None,
        typer.Option(help="Submit one job for each cell."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Cores for all cells together. [default: all]"),
    ] = None,
    memory: Annotated[
        int | None,
        typer.Option(
            parser=memory_option,
            metavar="SIZE",
            help="For all cells together. [default: what is free]",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            parser=duration_option, metavar="TIME", help="For each cell's build: 90m, 2h."
        ),
    ] = None,
    fail_on: Annotated[
        Literal["error", "warning", "note"] | None,
        typer.Option(help="The least severity that fails. [default: the file's]"),
    ] = None,
    waivers: WaiverFiles = None,
    measure: MeasureFlag = False,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="First fetch toolchains and sources, from here.")
    ] = False,
    refresh_toolchain: Annotated[
        bool, typer.Option("--refresh-toolchain", help="First make each toolchain again.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Compile it all, whatever the caches hold.")
    ] = False,
    ccache: CcacheFlag = True,
    *,
    engine: EngineChoice,
    reports: Reports,
) -> None:
    """Build and audit many variants, and say what changed since last night."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.history import deliver_night
    from auditor.cli.output import print_notes
    from auditor.cli.progress import ConsoleNightProgress
    from auditor.workflows.matrix.cells import load_matrix
    from auditor.workflows.matrix.run import NightOptions, current_night, run_night
    from auditor.workflows.matrix.spool import BuildSettings, Spool

    if scheduler and (jobs or memory):
        raise UsageError("--jobs and --memory are for this machine; set `resources` in the file")
    check_destinations(reports, [file, *(waivers or [])])
    whole = load_matrix(
        file,
        overrides or [],
        waivers or [],
        timeout=timeout,
        fail_on=fail_on,
        measure=measure or None,
    )
    check_destinations(reports, whole.files)
    print_notes(f"warning: {each}" for each in whole.warnings)
    cells, root = whole.only(only or []), out / whole.name
    if dry_run:
        _describe(
            whole, cells, Spool(root, night) if night else current_night(root, cells), reports
        )
        return
    tools = BuildSettings(
        engine=engine.engine, engine_options=engine.options(), ccache=ccache, rebuild=rebuild
    )
    options = NightOptions(night, scheduler, jobs, memory, prepare, refresh_toolchain)
    history, nights, report = run_night(whole, cells, out, tools, options, ConsoleNightProgress)
    deliver_night(history, nights, report, reports)


def _describe(whole: "Matrix", cells: list["Cell"], spool: "Spool", reports: Reports) -> None:
    import json

    from rich.console import Group

    from auditor.cli.output import plain_table, show
    from auditor.report.widgets import text
    from auditor.workflows.matrix.run import pending_cells

    if reports.html:
        raise UsageError("--dry-run makes no report, so it takes no --html")
    left, rows = {cell.name for cell in pending_cells(spool, cells)}, []
    table = plain_table("Cell", "Would", "With")
    for cell in cells:
        action = {"skipped": "skip", "error": "fail", None: "build"}[cell.verdict]
        action = "keep" if cell.plan and cell.name not in left else action
        told = cell.reasons or [f"{key}: {value}" for key, value in cell.axes.items()]
        table.add_row(cell.name, action, text("; ".join(told)))
        rows.append(
            {"cell": cell.name, "action": action, "axes": cell.axes, "reasons": cell.reasons}
        )
    document = {"schema": 1, "matrix": whole.name, "night": spool.night, "cells": rows}
    summary = Group(text(f"{whole.name}, {spool.night}", "bold"), table)
    show(summary, [(reports.json, lambda: json.dumps(document, indent=1) + "\n")])


def matrix_cell(root: Path, night: str, cell: str, cores: int, with_parent: bool = False) -> None:
    """What `matrix` starts for each cell."""
    from auditor.workflows.matrix import worker
    from auditor.workflows.matrix.spool import Spool

    if with_parent:
        worker.stop_with_parent()
    worker.run_cell(Spool(root, night), cell, cores)
