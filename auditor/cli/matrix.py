"""`mpiaudit matrix`: build and audit every cell of a matrix."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from auditor.cli import options
from auditor.cli.history import report_night_and_exit
from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.cli.options import FAIL_ON_HELP, duration_option, jobs_option, memory_option
from auditor.core.errors import UsageError
from auditor.core.names import Severity
from auditor.core.resources import DEFAULT_OUT

if TYPE_CHECKING:
    from auditor.workflows.matrix.cells import Cell
    from auditor.workflows.matrix.spool import Spool


@with_option_groups
def matrix(
    file: Annotated[str, Argument(metavar="FILE", help="A matrix file, or the shipped `nightly`.")],
    only: Annotated[
        list[str] | None,
        Option(metavar="GLOB|KEY=VALUE", help="Run only the cells with this name or axis value."),
    ] = None,
    overrides: options.Overrides = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the cells.")] = False,
    out: options.OutDirectory = DEFAULT_OUT,
    night: options.NightName = None,
    scheduler: Annotated[
        Literal["slurm", "pbs", "lsf", "flux"] | None,
        Option(help="Submit each cell as a job to this batch scheduler."),
    ] = None,
    jobs: Annotated[int | None, jobs_option("Number of cores that all cells share.")] = None,
    memory: Annotated[
        int | None, memory_option("Memory that all cells share. [default: all free memory]")
    ] = None,
    timeout: Annotated[float | None, duration_option("Time limit per build, e.g. 2h.")] = None,
    fail_on: Annotated[
        Severity | None, Option(help=f"{FAIL_ON_HELP} [default: from the matrix file]")
    ] = None,
    waivers: options.WaiverFiles = None,
    measure: options.MeasureFlag = False,
    prepare: Annotated[
        bool, Option("--prepare", help="Fetch toolchains and sources first, for offline nodes.")
    ] = False,
    refresh_toolchain: Annotated[
        bool, Option("--refresh-toolchain", help="Recreate each toolchain first.")
    ] = False,
    rebuild: options.RebuildFlag = False,
    ccache: options.CcacheFlag = True,
    *,
    engine: EngineChoice,
    reports: Reports,
) -> None:
    """Build and audit many variants, and report what changed.

    Each build is called a cell, and each run of the matrix a night.
    """
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import print_notes
    from auditor.cli.progress import ConsoleNightProgress
    from auditor.workflows.matrix.cells import load_matrix
    from auditor.workflows.matrix.run import NightOptions, current_night, run_night
    from auditor.workflows.matrix.spool import BuildSettings, Spool

    if scheduler and (jobs or memory):
        raise UsageError("--scheduler takes no --jobs or --memory; set `resources` in the file")
    overrides, waivers = overrides or [], waivers or []
    check_destinations(reports, [file, *waivers])
    loaded = load_matrix(
        file, overrides, waivers, timeout=timeout, fail_on=fail_on, measure=measure or None
    )
    check_destinations(reports, loaded.files)
    print_notes(f"warning: {warning}" for warning in loaded.warnings)
    cells, root = loaded.only(only or []), out / loaded.name
    if dry_run:
        spool = Spool(root, night) if night else current_night(root, cells)
        _print_dry_run(loaded.name, cells, spool, reports)
        return
    settings = BuildSettings(
        engine=engine.engine, engine_options=engine.options(), ccache=ccache, rebuild=rebuild
    )
    night_options = NightOptions(night, scheduler, jobs, memory, prepare, refresh_toolchain)
    outcome = run_night(loaded, cells, out, settings, night_options, ConsoleNightProgress)
    report_night_and_exit(*outcome, reports)


def _print_dry_run(name: str, cells: list["Cell"], spool: "Spool", reports: Reports) -> None:
    from rich.console import Group

    from auditor.cli.output import plain_table, write_and_print
    from auditor.report.widgets import text
    from auditor.workflows.matrix.run import pending_cells

    if reports.html:
        raise UsageError("--dry-run makes no report, so it cannot write --html")
    pending, rows = {cell.name for cell in pending_cells(spool, cells)}, []
    table = plain_table("Cell", "Action", "Details")
    for cell in cells:
        action = {"skipped": "skip", "error": "fail", None: "audit" if cell.install else "build"}[
            cell.verdict
        ]
        if cell.plan and cell.name not in pending:
            action = "keep"
        details = cell.reasons or [f"{key}: {value}" for key, value in cell.axes.items()]
        table.add_row(cell.name, action, text("; ".join(details)))
        rows.append(
            {"cell": cell.name, "action": action, "axes": cell.axes, "reasons": cell.reasons}
        )
    document = {"schema": 1, "matrix": name, "night": spool.night, "cells": rows}
    summary = Group(text(f"{name}, {spool.night}", "bold"), table)
    write_and_print(summary, [(reports.json, lambda: json.dumps(document, indent=1) + "\n")])


def matrix_cell(root: Path, night: str, cell: str, cores: int, with_parent: bool = False) -> None:
    """Run one cell. `matrix` starts this hidden command for each of its cells."""
    from auditor.workflows.matrix import worker
    from auditor.workflows.matrix.spool import Spool

    if with_parent:
        worker.stop_with_parent()
    worker.run_cell(Spool(root, night), cell, cores)
