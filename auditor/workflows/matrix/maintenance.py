"""The `history merge`, `history prune` and `history accept` operations."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from auditor.core.errors import UsageError
from auditor.core.files import atomic_replace, remove_tree, write_text
from auditor.core.model.history import CellResult, Night, NightReport
from auditor.core.run_directory import (
    AUDIT,
    INSTALL,
    LATEST,
    REPORT,
    RunDirectory,
    added_files,
    finished_runs,
    is_run,
)
from auditor.core.units import abbreviated_list
from auditor.inventory.tree import walk
from auditor.pipeline.build_inputs import BuildInputs
from auditor.pipeline.load import read_audit_in
from auditor.spec.problems import did_you_mean
from auditor.workflows.matrix.history import INPUTS, NIGHT, RUNS, SITE, History
from auditor.workflows.matrix.record import record_result
from auditor.workflows.matrix.site import check_site_is_replaceable, update_site
from auditor.workflows.signoff.approved_runs import signed_off_runs


@dataclass(frozen=True)
class Merged:
    history: History
    nights: list[NightReport]
    latest: NightReport
    """The last night that any of the merged sites has."""
    sites: int
    results: int


def merge_into(directories: Sequence[Path], into: Path) -> Merged:
    sources = [history for directory in directories for history in _find_histories(directory)]
    history = History(into / SITE if (into / SITE / "nights").is_dir() else into)
    check_site_is_replaceable(history)
    with history.lock():
        results = _merge(sources, history)
        nights = update_site(history)
    merged = {night.night for source in sources for night in source.nights()}
    latest = [night for night in nights if night.night in merged][-1]
    return Merged(history, nights, latest, len(sources), results)


def _find_histories(directory: Path) -> list[History]:
    """Search at any depth, because CI systems unpack artifacts into subdirectories."""
    sites = {path.parents[2] for path in directory.glob(f"**/nights/*/{NIGHT}")}
    if not sites:
        raise UsageError(f"{directory} contains no matrix site")
    return [History(site) for site in sorted(sites)]


def _merge(sources: Sequence[History], into: History) -> int:
    """Check each new result against the nights of `into`, save it, and return their number."""
    others = [source for source in sources if source.site.resolve() != into.site.resolve()]
    nights = [(night, source) for source in others for night in source.nights()]
    matrices = {night.matrix for night in (*into.nights(), *(night for night, _ in nights))}
    if len(matrices) > 1:
        raise UsageError(f"these are sites of different matrices: {', '.join(sorted(matrices))}")
    count = 0
    for night, source in sorted(nights, key=lambda pair: pair[0].started):
        existing = into.night(night.night) or night
        cells = list(dict.fromkeys([*existing.cells, *night.cells]))
        started = min(existing.started, night.started)
        into.save_night(existing.model_copy(update={"started": started, "cells": cells}))
        for result in source.report(night).cells:
            count += _merge_result(result, night.night, source, into)
    return count


def _merge_result(result: CellResult, night: str, source: History, into: History) -> bool:
    existing = into.result(night, result.cell)
    if not result.finished or (existing.finished and existing.finished >= result.finished):
        return False
    directory = source.directory(night, result.cell)
    try:
        build = read_audit_in(directory) if result.measures else _read_inputs(directory)
    except UsageError as error:
        if not existing.finished:
            damaged = CellResult(cell=result.cell, verdict="incomplete", reasons=[str(error)])
            record_result(into, night, damaged)
        return False
    log = source.site / result.log if result.log else None
    result.run = None
    record_result(into, night, result, build, log if log and log.is_file() else None)
    return True


def _read_inputs(directory: Path) -> BuildInputs | None:
    with suppress(FileNotFoundError, ValidationError):
        return BuildInputs.model_validate_json((directory / INPUTS).read_bytes())
    return None


@dataclass
class Pruned:
    runs: list[Path] = field(default_factory=list)
    logs: list[Path] = field(default_factory=list)
    audits: list[Path] = field(default_factory=list)
    """These are compressed, not removed."""
    results: list[tuple[str, CellResult]] = field(default_factory=list)
    spared: dict[Path, str] = field(default_factory=dict)
    """The old runs that are kept, each with the reason."""
    bytes: int = 0
    """The total size of the runs and logs."""


def _plan_prune(history: History, keep: int) -> Pruned:
    """Select all but the last `keep` nights, each cell's last good night, and signed-off runs."""
    nights = list(map(history.report, history.nights()))
    root = history.site.resolve().parent
    # A copy of the site has no runs next to it.
    runs = _find_runs(root / RUNS) if history.site.resolve().name == SITE else []
    spared = dict(_protected_runs(runs, signed_off_runs(root) if runs else set()))
    results = [(night.night, result) for night in nights for result in night.cells]
    recent = {night.night for night in nights[-keep:]}
    current_cells = {result.cell for night in nights[-keep:] for result in night.cells}
    last_good = {r.cell: name for name, r in results if r.is_good and r.cell in current_cells}

    def is_expired(night: str, result: CellResult) -> bool:
        return night not in recent and last_good.get(result.cell) != night

    def is_spared(result: CellResult) -> bool:
        return result.run is not None and root / result.run in spared

    old = [(name, r) for name, r in results if is_expired(name, r) and not is_spared(r)]
    kept = [r for name, r in results if not is_expired(name, r) or is_spared(r)]
    logs = {result.log for _, result in old} - {result.log for result in kept}
    audits = (history.directory(name, result.cell) / AUDIT for name, result in old)
    # A damaged result does not identify its run, so all of that cell's runs are kept.
    damaged = {result.cell for result in kept if result.is_damaged}
    needed = {root / r.run for name, r in results if r.run and not is_expired(name, r)}
    # This includes runs whose results were replaced by a rerun.
    expired = [run for run in runs if run not in needed and run.parent.name not in damaged]
    return Pruned(
        runs=[run for run in expired if run not in spared],
        logs=sorted(filter(Path.exists, (history.site / log for log in logs if log))),
        audits=list(filter(Path.exists, audits)),
        results=[(name, result) for name, result in old if result.run or result.log],
        spared={run: spared[run] for run in expired if run in spared},
    )


def _find_runs(directory: Path) -> list[Path]:
    runs = (run for cell in sorted(directory.glob("*/")) for run in finished_runs(cell))
    return list(filter(is_run, runs))


def _protected_runs(runs: list[Path], signed_off: set[Path]) -> Iterator[tuple[Path, str]]:
    for run in runs:
        if run.resolve() in signed_off:
            yield run, "was signed off"
        elif added := added_files(run) + _added_to_install(run):
            yield run, f"also contains {abbreviated_list(added)}"


def _added_to_install(run: Path) -> list[str]:
    if not (run / INSTALL).is_dir():
        return []
    tree, audited = walk(run / INSTALL), set[str]()
    with suppress(UsageError):
        audit = read_audit_in(run)
        audited = {file.path for file in audit.files} | {link.path for link in audit.links}
    return [f"{INSTALL}/{name}" for name in sorted({*tree.files, *tree.links} - audited)]


def prune(history: History, keep: int, *, dry_run: bool) -> Pruned:
    with history.lock():
        plan = _plan_prune(history, keep)
        files = [*plan.logs, *(path for run in plan.runs for path in run.rglob("*"))]
        plan.bytes = sum(path.lstat().st_size for path in files if not path.is_dir())
        if not dry_run:
            _apply_prune(history, plan)
            update_site(history)
    return plan


def _apply_prune(history: History, plan: Pruned) -> None:
    for audit in plan.audits:
        with atomic_replace(audit.with_name(f"{AUDIT}.gz")) as scratch:
            scratch.write_bytes(gzip.compress(audit.read_bytes(), compresslevel=6, mtime=0))
        audit.unlink()
    for run in plan.runs:
        # Rename it first, so that a half-removed directory is never mistaken for a run.
        remove_tree(run.rename(RunDirectory(run).partial))
        if (latest := run.with_name(LATEST)).is_symlink() and not latest.exists():
            latest.unlink()
    for log in plan.logs:
        log.unlink()
    for night, result in plan.results:
        if (report := history.directory(night, result.cell) / REPORT).is_file():
            link = f'<a href="../../../{result.log}">Log</a>'
            write_text(report, report.read_text(encoding="utf-8").replace(link, ""))
        history.save_result(night, result.model_copy(update={"run": None, "log": None}))


def accept(history: History, cells: Sequence[str], night: str | None) -> dict[str, str]:
    """Mark each cell's latest audit as good. Return the accepted night of each cell."""
    with history.lock():
        nights = [saved for saved in history.nights() if night in (None, saved.night)]
        if not nights:
            raise UsageError(f"{history.site} has no night {night}")
        latest = {cell: _latest_audited(history, nights, cell) for cell in cells}
        for name, result in latest.values():
            history.save_result(name, result.model_copy(update={"accepted": True}))
        update_site(history)
    return {cell: name for cell, (name, _) in latest.items()}


def _latest_audited(history: History, nights: list[Night], cell: str) -> tuple[str, CellResult]:
    known = dict.fromkeys(name for night in nights for name in night.cells)
    if cell not in known:
        raise UsageError(f"there is no cell {cell}. {did_you_mean(cell, known)}")
    for night in reversed(nights):
        if (result := history.result(night.night, cell)).measures:
            return night.night, result
    raise UsageError(f"{cell} has no audit to accept")
