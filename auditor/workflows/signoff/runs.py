"""Find each variant's latest run, given matrix, `--out`, variant or run directories."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.run_directory import AUDIT, ERROR_FILE, LATEST, has_failed, newest_run
from auditor.pipeline.load import find_saved_audit, read_audit
from auditor.pipeline.waivers import variant_name
from auditor.workflows.matrix.history import History


@dataclass(frozen=True)
class CandidateRun:
    variant: str
    directory: Path | None
    failure: str | None = None
    """The reason why there is no build."""
    audit: Path | None = None
    doubt: str | None = None
    """The reason why the run's night did not pass, if its audit does not show that."""


def find_runs(paths: Sequence[Path], night: str | None = None) -> dict[str, CandidateRun]:
    by_variant: dict[str, CandidateRun] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        if night and not History.find(path):
            raise UsageError(f"--night needs a matrix's directory, and {path} is not one")
        if not (runs := list(_runs_in(path, night))):
            raise UsageError(f"{path} contains no runs; give the output of `matrix` or `build`")
        for run in runs:
            if (other := by_variant.setdefault(run.variant, run)) != run:
                places = f"{other.directory or path} and {run.directory or path}"
                raise UsageError(f"{run.variant} has runs in both {places}; give only one of them")
    return by_variant


def _runs_in(path: Path, night: str | None) -> Iterator[CandidateRun]:
    if history := History.find(path):
        yield from _night_runs(history, night)
    elif path.name == LATEST and (newest := _newest_run_in(path.parent)):
        yield newest
    elif run := _run_at(path) or _newest_run_in(path):
        yield run
    elif path.is_dir():
        for child in sorted(filter(Path.is_dir, path.iterdir())):
            if history := History.find(child):
                yield from _night_runs(history, None)
            elif run := _newest_run_in(child) or _run_at(child):
                yield run


def _night_runs(history: History, name: str | None) -> Iterator[CandidateRun]:
    """Yield the runs of one night only: an earlier build must not substitute for a failed one."""
    night = history.night(name) if name else history.nights()[-1]
    if night is None:
        raise UsageError(f"{history.site} has no night {name}")
    for result in history.report(night).cells:
        directory = (history.site.resolve().parent / result.run) if result.run else None
        if result.measures:
            audit = find_saved_audit(history.directory(night.night, result.cell))
            is_lost = result.regressed and not result.accepted and not result.baseline
            doubt = f"Its baseline was lost on {night.night}; accept that night."
            yield CandidateRun(result.cell, directory, None, audit, doubt if is_lost else None)
        else:
            phrases = {"error": "Its build failed", "skipped": "It was skipped"}
            reason = f"{phrases.get(result.verdict, 'It has no result')} on {night.night}."
            yield CandidateRun(result.cell, directory, " ".join([reason, *result.reasons]))


def _run_at(path: Path) -> CandidateRun | None:
    if not (audit := find_saved_audit(path)):
        return None
    if not (name := variant_name(read_audit(audit))):
        raise UsageError(f"{audit} names no variant; audit with --variant")
    return CandidateRun(name, audit.resolve().parent, audit=audit.resolve())


def _newest_run_in(path: Path) -> CandidateRun | None:
    if not (newest := newest_run(path)):
        return None
    name, directory = path.resolve().name, newest.resolve()
    if not has_failed(newest):
        return CandidateRun(name, directory, audit=directory / AUDIT)
    reason = ""
    with suppress(OSError):
        reason = (directory / ERROR_FILE).read_text(encoding="utf-8", errors="replace").strip()
    return CandidateRun(name, directory, f"Its last build failed. {reason}")
