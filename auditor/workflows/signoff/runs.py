"""Each variant's latest run, in whatever directory holds them."""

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
    """Why there is no build."""
    audit: Path | None = None
    doubt: str | None = None
    """Why its night did not pass, where its audit does not say."""


def runs_in(paths: Sequence[Path], night: str | None = None) -> dict[str, CandidateRun]:
    found: dict[str, CandidateRun] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        if night and not History.found_at(path):
            raise UsageError(f"--night is for a matrix's directory, which {path} is not")
        if not (runs := list(_runs(path, night))):
            raise UsageError(f"{path} holds no runs; name the directory of a matrix, or of `build`")
        for run in runs:
            if (other := found.setdefault(run.variant, run)) != run:
                places = " and ".join(str(each.directory or path) for each in (other, run))
                raise UsageError(f"{run.variant} is there twice, in {places}; name one's directory")
    return found


def _runs(path: Path, night: str | None) -> Iterator[CandidateRun]:
    if history := History.found_at(path):
        yield from _of_matrix(history, night)
    elif path.name == LATEST and (newest := _of_variant(path.parent)):
        yield newest
    elif own := _of_run(path) or _of_variant(path):
        yield own
    elif path.is_dir():
        for child in sorted(filter(Path.is_dir, path.iterdir())):
            if history := History.found_at(child):
                yield from _of_matrix(history, None)
            elif own := _of_variant(child) or _of_run(child):
                yield own


def _of_matrix(history: History, name: str | None) -> Iterator[CandidateRun]:
    """Only that night counts: an earlier one must not stand in for a build that failed."""
    night = history.night(name) if name else history.nights()[-1]
    if night is None:
        raise UsageError(f"{history.site} has no night {name}")
    for result in history.report(night).cells:
        directory = (history.site.resolve().parent / result.run) if result.run else None
        if result.measures:
            audit = find_saved_audit(history.directory(night.night, result.cell))
            is_lost = result.regressed and not result.accepted and not result.baseline
            doubt = (
                f"Its baseline was lost on {night.night}; accept that night." if is_lost else None
            )
            yield CandidateRun(result.cell, directory, audit=audit, doubt=doubt)
        else:
            told = {"error": "Its build failed", "skipped": "It was skipped"}
            why = f"{told.get(result.verdict, 'It has no result')} on {night.night}."
            yield CandidateRun(result.cell, directory, " ".join([why, *result.reasons]))


def _of_run(path: Path) -> CandidateRun | None:
    if not (audit := find_saved_audit(path)):
        return None
    if not (name := variant_name(read_audit(audit))):
        raise UsageError(f"{audit} names no variant; audit with --variant")
    return CandidateRun(name, audit.resolve().parent, audit=audit.resolve())


def _of_variant(path: Path) -> CandidateRun | None:
    if not (newest := newest_run(path)):
        return None
    name, directory = path.resolve().name, newest.resolve()
    if not has_failed(newest):
        return CandidateRun(name, directory, audit=directory / AUDIT)
    reason = ""
    with suppress(OSError):
        reason = (directory / ERROR_FILE).read_text(encoding="utf-8", errors="replace").strip()
    return CandidateRun(name, directory, f"Its last build failed. {reason}")
