"""A side of a comparison: a saved audit, a run folder, or anything that can be audited."""

import gzip
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from auditor import pipeline
from auditor.build.run_folder import LATEST, finished_runs, has_failed, is_run
from auditor.document import AUDIT, INSTALL, Audit
from auditor.errors import UsageError
from auditor.inventory.facts import SizeReference
from auditor.inventory.inputs import as_text, real
from auditor.judgement import failing
from auditor.rules.baseline import BASELINE_RULES


class Baseline(NamedTuple):
    audit: Audit
    label: str
    reference: SizeReference | None = None

    def renewed(self) -> "Baseline":
        """For one that each passing result replaces: growth also counts from the first of them."""
        first = f"the first baseline, of {self.audit.created:%Y-%m-%d}"
        reference = self.audit.reference or SizeReference.of(self.audit.files, first)
        return self._replace(reference=reference)


def load_audit(path: Path) -> Audit:
    try:
        stored = path.read_bytes()
        stored = gzip.decompress(stored) if path.suffix == ".gz" else stored
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the audit {path}: {reason}") from None
    return Audit.from_json(stored, path, "an audit that this mpiaudit reads")


def saved_at(path: Path) -> Path | None:
    """The audit that `path` is or, as the folder of a run or a cell, holds."""
    if path.is_dir():
        return next(filter(Path.is_file, (path / AUDIT, path / f"{AUDIT}.gz")), None)
    # The other kind is a pipe, as from the shell's <(...).
    is_audit = path.name.lower().endswith((".json", ".json.gz")) or path.is_fifo()
    return path if is_audit else None


def is_audited_run(path: Path) -> bool:
    """Such a directory stands for its install; the logs and reports beside that are not shipped."""
    return (path / INSTALL).is_dir() and bool(saved_at(path) or is_run(path))


def audit_in(folder: Path) -> Audit:
    return load_audit(saved_at(folder) or folder / AUDIT)


def audit_of(
    paths: Sequence[Path], audit: Callable[[Sequence[Path]], Audit] = pipeline.audit
) -> Audit:
    saved = list(filter(None, map(saved_at, paths)))
    if saved and len(paths) > 1:
        raise UsageError(f"{saved[0]} is a whole audit, so nothing can be added to it")
    return as_one_side(load_audit(saved[0]) if saved else audit(paths))


def as_one_side(result: Audit) -> Audit:
    """A Spack environment with one MPI stands for that install."""
    return result.installs[0] if len(result.installs) == 1 else result


def baseline_at(paths: Sequence[Path], max_unpacked: int | None = None) -> Baseline | None:
    if not paths:
        return None
    audit = audit_of(paths, partial(pipeline.audit, max_unpacked=max_unpacked))
    return Baseline(audit, ", ".join(map(as_text, paths)))


def baseline_among(runs: Path, paths: Sequence[Path]) -> Baseline | None:
    """If the paths name `latest` in `runs`, which each new build replaces, even one that fails."""
    links = (each for path in paths for each in (path, *path.parents) if each.name == LATEST)
    if len(paths) != 1 or not any(real(link.parent) == real(runs) for link in links):
        return None
    stand_in = None
    for run in (run for run in reversed(finished_runs(runs)) if not has_failed(run)):
        baseline = Baseline(audit := audit_in(run), as_text(run))
        if audit.verdict == "pass":
            return baseline.renewed()
        if not any(each.rule in BASELINE_RULES for each in failing(audit.findings, audit.fail_on)):
            stand_in = stand_in or baseline.renewed()
    if not stand_in:
        raise UsageError(f"{runs} has no run that can be a baseline; build once with no --baseline")
    return stand_in


def peers_at(paths: Sequence[Path], max_unpacked: int | None = None) -> dict[str, Audit]:
    """Each path is one install."""
    audit = partial(pipeline.audit, max_unpacked=max_unpacked)
    return {as_text(path): audit_of([path], audit) for path in paths}
