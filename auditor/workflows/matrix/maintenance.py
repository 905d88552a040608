"""Merge, prune and accept: what is done to a history between nights."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from auditor.core.errors import UsageError
from auditor.core.files import atomic_replace, remove_tree
from auditor.core.model.history import CellResult, Night, NightReport
from auditor.core.run_directory import (
    AUDIT,
    INSTALL,
    LATEST,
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
from auditor.workflows.matrix.site import check_site_is_ours, update_site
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
    sources = [history for directory in directories for history in histories_in(directory)]
    history = History(into / SITE if (into / SITE / "nights").is_dir() else into)
    check_site_is_ours(history)
    with history.held():
        results = merge(sources, history)
        nights = update_site(history)
    merged = {night.night for source in sources for night in source.nights()}
    latest = [night for night in nights if night.night in merged][-1]
    return Merged(history, nights, latest, len(sources), results)


def histories_in(directory: Path) -> list[History]:
    """At any depth, as CI systems unpack their artifacts."""
    sites = {path.parents[2] for path in directory.glob(f"**/nights/*/{NIGHT}")}
    if not sites:
        raise UsageError(f"{directory} holds no site of a matrix")
    return [History(site) for site in sorted(sites)]


def merge(sources: Sequence[History], into: History) -> int:
    """Return how many results were new. Each is judged anew, against the nights of `into`."""
    others = [each for each in sources if each.site.resolve() != into.site.resolve()]
    nights = [(night, source) for source in others for night in source.nights()]
    matrices = {night.matrix for night in (*into.nights(), *(night for night, _ in nights))}
    if len(matrices) > 1:
        raise UsageError(f"these are sites of different matrices: {', '.join(sorted(matrices))}")
    taken = 0
    for night, source in sorted(nights, key=lambda each: each[0].started):
        own = into.night(night.night) or night
        cells = list(dict.fromkeys([*own.cells, *night.cells]))
        started = min(own.started, night.started)
        into.save_night(own.model_copy(update={"started": started, "cells": cells}))
        taken += sum(_take(result, night, source, into) for result in source.report(night).cells)
    return taken


def _take(result: CellResult, night: Night, source: History, into: History) -> bool:
    own = into.result(night.night, result.cell)
    if not result.finished or (own.finished and own.finished >= result.finished):
        return False
    directory = source.directory(night.night, result.cell)
    try:
        made = read_audit_in(directory) if result.measures else _inputs_in(directory)
    except UsageError as error:
        if not own.finished:
            damaged = CellResult(cell=result.cell, verdict="incomplete", reasons=[str(error)])
            record_result(into, night.night, damaged)
        return False
    log = source.site / result.log if result.log else None
    result.run = None
    record_result(into, night.night, result, made, log if log and log.is_file() else None)
    return True


def _inputs_in(directory: Path) -> BuildInputs | None:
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
    """Old runs that stay, and why."""
    bytes: int = 0
    """Of the runs and logs."""


def to_prune(history: History, keep: int) -> Pruned:
    """All but the last nights, each cell's last good one, and what was signed off."""
    nights = list(map(history.report, history.nights()))
    root = history.site.resolve().parent
    # A copy of the site has no runs of its own.
    runs = _runs_in(root / RUNS) if history.site.resolve().name == SITE else []
    spared = dict(_spared(runs, signed_off_runs(root) if runs else set()))
    every = [(night.night, result) for night in nights for result in night.cells]
    recent = {night.night for night in nights[-keep:]}
    present = {result.cell for night in nights[-keep:] for result in night.cells}
    good = {r.cell: name for name, r in every if r.is_good and r.cell in present}

    def is_due(night: str, result: CellResult) -> bool:
        return night not in recent and good.get(result.cell) != night

    def is_spared(result: CellResult) -> bool:
        return result.run is not None and root / result.run in spared

    old = [(name, r) for name, r in every if is_due(name, r) and not is_spared(r)]
    kept = [r for name, r in every if not is_due(name, r) or is_spared(r)]
    logs = {result.log for _, result in old} - {result.log for result in kept}
    audits = (history.directory(name, result.cell) / AUDIT for name, result in old)
    # A damaged result does not say which run is its own.
    damaged = {result.cell for result in kept if result.is_damaged}
    needed = {root / r.run for name, r in every if r.run and not is_due(name, r)}
    # The runs of results that were redone go too.
    due = [run for run in runs if run not in needed and run.parent.name not in damaged]
    return Pruned(
        runs=[run for run in due if run not in spared],
        logs=sorted(filter(Path.exists, (history.site / log for log in logs if log))),
        audits=list(filter(Path.exists, audits)),
        results=[(name, result) for name, result in old if result.run or result.log],
        spared={run: spared[run] for run in due if run in spared},
    )


def _runs_in(directory: Path) -> list[Path]:
    runs = (run for cell in sorted(directory.glob("*/")) for run in finished_runs(cell))
    return list(filter(is_run, runs))


def _spared(runs: list[Path], signed_off: set[Path]) -> Iterator[tuple[Path, str]]:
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
    with history.held():
        chosen = to_prune(history, keep)
        files = [*chosen.logs, *(path for run in chosen.runs for path in run.rglob("*"))]
        chosen.bytes = sum(path.lstat().st_size for path in files if not path.is_dir())
        if not dry_run:
            _remove(history, chosen)
            update_site(history)
    return chosen


def _remove(history: History, chosen: Pruned) -> None:
    for audit in chosen.audits:
        with atomic_replace(audit.with_name(f"{AUDIT}.gz")) as scratch:
            scratch.write_bytes(gzip.compress(audit.read_bytes(), compresslevel=6, mtime=0))
        audit.unlink()
    for run in chosen.runs:
        # Renamed first, so that half of it is never taken for a run.
        remove_tree(run.rename(RunDirectory(run).partial))
        if (latest := run.with_name(LATEST)).is_symlink() and not latest.exists():
            latest.unlink()
    for log in chosen.logs:
        log.unlink()
    for night, result in chosen.results:
        history.save_result(night, result.model_copy(update={"run": None, "log": None}))


def accept(history: History, cells: Sequence[str], night: str | None) -> dict[str, str]:
    """Return the night that each cell is now compared with."""
    with history.held():
        accepted = _accept(history, cells, night)
        update_site(history)
    return accepted


def _accept(history: History, cells: Sequence[str], night: str | None) -> dict[str, str]:
    nights = [each for each in history.nights() if night in (None, each.night)]
    if not nights:
        raise UsageError(f"{history.site} has no night {night}")
    chosen = {}
    for cell in cells:
        results = ((each.night, history.result(each.night, cell)) for each in reversed(nights))
        built = (each for each in results if each[1].measures)
        if cell not in (known := dict.fromkeys(c for each in nights for c in each.cells)):
            raise UsageError(f"there is no cell {cell}. {did_you_mean(cell, known)}")
        if not (found := next(built, None)):
            raise UsageError(f"{cell} has no audit to accept")
        chosen[cell] = found
    for name, result in chosen.values():
        history.save_result(name, result.model_copy(update={"accepted": True}))
    return {cell: name for cell, (name, _) in chosen.items()}
