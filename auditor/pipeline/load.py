"""Load saved audits, baselines and peers, and the inputs of an earlier run."""

import gzip
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.findings import failing_findings
from auditor.core.model.install import SizeReference
from auditor.core.model.provenance import Provenance
from auditor.core.paths import as_text, real_path
from auditor.core.run_directory import (
    AUDIT,
    BUILD_LOG,
    INSTALL,
    LATEST,
    LOGS,
    PROVENANCE,
    VARIANT,
    finished_runs,
    has_failed,
    is_run,
)
from auditor.pipeline.audit import audit_install, with_probes
from auditor.pipeline.checker import with_results
from auditor.rules.registry import rules_needing
from auditor.spec.layers import Layer, read_file
from auditor.spec.problems import SourceLocation
from auditor.spec.validation import validate
from auditor.spec.variant import Variant


class Baseline(NamedTuple):
    audit: Audit
    label: str
    reference: SizeReference | None = None

    def renewed(self) -> "Baseline":
        """For one that each passing result replaces: growth also counts from the first of them."""
        first = f"the first baseline, of {self.audit.created:%Y-%m-%d}"
        reference = self.audit.reference or SizeReference.of(self.audit.files, first)
        return self._replace(reference=reference)


def read_audit(path: Path) -> Audit:
    try:
        stored = path.read_bytes()
        stored = gzip.decompress(stored) if path.suffix == ".gz" else stored
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the audit {path}: {reason}") from None
    return Audit.from_json(stored, path, "an audit that this mpiaudit reads")


def find_saved_audit(path: Path) -> Path | None:
    """The audit that `path` is or, as the directory of a run or a cell, holds."""
    if path.is_dir():
        return next(filter(Path.is_file, (path / AUDIT, path / f"{AUDIT}.gz")), None)
    # The other kind is a pipe, as from the shell's <(...).
    is_audit = path.name.lower().endswith((".json", ".json.gz")) or path.is_fifo()
    return path if is_audit else None


def is_audited_run(path: Path) -> bool:
    """Such a directory stands for its install; the logs and reports beside that are not shipped."""
    return (path / INSTALL).is_dir() and bool(find_saved_audit(path) or is_run(path))


def read_audit_in(directory: Path) -> Audit:
    return read_audit(find_saved_audit(directory) or directory / AUDIT)


def read_or_audit(
    paths: Sequence[Path], audit: Callable[[Sequence[Path]], Audit] = audit_install
) -> Audit:
    saved = list(filter(None, map(find_saved_audit, paths)))
    if saved and len(paths) > 1:
        raise UsageError(f"{saved[0]} is a whole audit, so nothing can be added to it")
    return single_install(read_audit(saved[0]) if saved else audit(paths))


def single_install(result: Audit) -> Audit:
    """A Spack environment with one MPI stands for that install."""
    return result.installs[0] if len(result.installs) == 1 else result


def load_baseline(paths: Sequence[Path], max_unpacked: int | None = None) -> Baseline | None:
    if not paths:
        return None
    audit = read_or_audit(paths, partial(audit_install, max_unpacked=max_unpacked))
    return Baseline(audit, ", ".join(map(as_text, paths)))


def baseline_from_runs(runs: Path, paths: Sequence[Path]) -> Baseline | None:
    """If the paths name `latest` in `runs`, which each new build replaces, even one that fails."""
    links = (each for path in paths for each in (path, *path.parents) if each.name == LATEST)
    if len(paths) != 1 or not any(real_path(link.parent) == real_path(runs) for link in links):
        return None
    stand_in = None
    for run in (run for run in reversed(finished_runs(runs)) if not has_failed(run)):
        baseline = Baseline(audit := read_audit_in(run), as_text(run))
        if audit.verdict == "pass":
            return baseline.renewed()
        if not any(
            each.rule in rules_needing("baseline")
            for each in failing_findings(audit.findings, audit.fail_on)
        ):
            stand_in = stand_in or baseline.renewed()
    if not stand_in:
        raise UsageError(f"{runs} has no run that can be a baseline; build once with no --baseline")
    return stand_in


def load_peers(paths: Sequence[Path], max_unpacked: int | None = None) -> dict[str, Audit]:
    """Each path is one install."""
    audit = partial(audit_install, max_unpacked=max_unpacked)
    return {as_text(path): read_or_audit([path], audit) for path in paths}


@dataclass(frozen=True)
class RunInputs:
    directory: Path
    audit: Audit | None

    @classmethod
    def among(cls, paths: list[Path]) -> "RunInputs | None":
        for path in paths:
            links = (path / LATEST, *path.glob(f"*/{LATEST}"))
            if latest := next(filter(is_run, links), None):
                raise UsageError(f"{path} holds runs; name one, such as {latest}")
        if not (run := next(filter(is_audited_run, paths), None)):
            return None
        return cls(run, read_audit(saved) if (saved := find_saved_audit(run)) else None)

    @property
    def variant_layer(self) -> Layer | None:
        if (file := self.directory / VARIANT).exists():
            return read_file(file)
        if self.audit and self.audit.variant:
            return Layer(SourceLocation(str(self.directory)), self.audit.model_dump()["variant"])
        return None

    @property
    def variant(self) -> Variant | None:
        layer = self.variant_layer
        overrides = self.audit.overrides if self.audit else []
        return validate(layer, Variant).with_overrides(overrides) if layer else None

    @property
    def prefix(self) -> str | None:
        is_given = self.audit and self.audit.location.prefix_from == "option"
        return self.audit.location.prefix if self.audit and is_given else None

    @property
    def logs(self) -> list[Path]:
        names = (f"{BUILD_LOG}{suffix}" for suffix in ("", ".gz", ".xz", ".bz2", ".zst"))
        return list(filter(Path.is_file, (self.directory / LOGS / name for name in names)))[:1]

    @property
    def provenance(self) -> Provenance | None:
        if self.audit:
            return self.audit.provenance
        try:
            return Provenance.model_validate_json((self.directory / PROVENANCE).read_bytes())
        except (OSError, ValueError):
            raise UsageError(f"{self.directory} has no audit, and no provenance to read") from None

    def with_earlier_results(self, result: Audit) -> Audit:
        """Probes, baseline, peers and a lost log cannot be checked again; their outcome stands."""
        if not self.audit:
            return result
        kept = {
            *(rules_needing("baseline") if self.audit.baseline else ()),
            *(rules_needing("peer") if self.audit.peers else ()),
            *(
                each.rule
                for each in self.audit.findings
                if each.path == BUILD_LOG and not self.logs
            ),
        }
        checks = [check for check in self.audit.checks if check.rule in kept]
        findings = [finding for finding in self.audit.findings if finding.rule in kept]
        result = with_results(
            result, (checks, findings), baseline=self.audit.baseline, peers=self.audit.peers
        )
        return with_probes(result, self.audit.probes)
