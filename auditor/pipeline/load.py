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
    TOOLCHAIN_TARGET,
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
        """Make a rolling baseline, which also measures growth from the first of its series."""
        label = f"the first baseline, of {self.audit.created:%Y-%m-%d}"
        reference = self.audit.reference or SizeReference.of(self.audit.files, label)
        return self._replace(reference=reference)


def read_audit(path: Path) -> Audit:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix == ".gz" else content
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the audit {path}: {reason}") from None
    return Audit.from_json(content, path, "an audit that this mpiaudit reads")


def find_saved_audit(path: Path) -> Path | None:
    """Return `path` if it is a saved audit, or the audit in it if it is a run or a matrix cell."""
    if path.is_dir():
        return next(filter(Path.is_file, (path / AUDIT, path / f"{AUDIT}.gz")), None)
    # A pipe, such as the shell's <(...), is assumed to carry an audit.
    is_audit = path.name.lower().endswith((".json", ".json.gz")) or path.is_fifo()
    return path if is_audit else None


def is_audited_run(path: Path) -> bool:
    """Return whether `path` is a run directory, of which only the install is audited."""
    return (path / INSTALL).is_dir() and bool(find_saved_audit(path) or is_run(path))


def read_audit_in(directory: Path) -> Audit:
    return read_audit(find_saved_audit(directory) or directory / AUDIT)


def read_or_audit(
    paths: Sequence[Path], audit: Callable[[Sequence[Path]], Audit] = audit_install
) -> Audit:
    saved = list(filter(None, map(find_saved_audit, paths)))
    if saved and len(paths) > 1:
        raise UsageError(f"{saved[0]} is a saved audit, so it cannot be combined with other paths")
    return single_install(read_audit(saved[0]) if saved else audit(paths))


def single_install(result: Audit) -> Audit:
    """Unwrap the audit of a Spack store or environment that has exactly one MPI."""
    return result.installs[0] if len(result.installs) == 1 else result


def load_baseline(paths: Sequence[Path], max_unpacked: int | None = None) -> Baseline | None:
    if not paths:
        return None
    audit = read_or_audit(paths, partial(audit_install, max_unpacked=max_unpacked))
    return Baseline(audit, ", ".join(map(as_text, paths)))


def baseline_from_runs(runs: Path, paths: Sequence[Path]) -> Baseline | None:
    """Pick a baseline if the paths name the `latest` link, which even a failing build replaces."""
    links = (link for path in paths for link in (path, *path.parents) if link.name == LATEST)
    if len(paths) != 1 or not any(real_path(link.parent) == real_path(runs) for link in links):
        return None
    fallback = None
    for run in (run for run in reversed(finished_runs(runs)) if not has_failed(run)):
        baseline = Baseline(audit := read_audit_in(run), as_text(run))
        if audit.verdict == "pass":
            return baseline.renewed()
        failures = failing_findings(audit.findings, audit.fail_on)
        if not any(finding.rule in rules_needing("baseline") for finding in failures):
            fallback = fallback or baseline.renewed()
    if not fallback:
        raise UsageError(f"{runs} has no run that can be a baseline; build once without --baseline")
    return fallback


def load_peers(paths: Sequence[Path], max_unpacked: int | None = None) -> dict[str, Audit]:
    """Load each path as a separate install."""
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
                raise UsageError(f"{path} contains runs; name one, such as {latest}")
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
    def toolchain_target(self) -> list[Path]:
        return list(filter(Path.is_file, [self.directory / LOGS / TOOLCHAIN_TARGET]))

    @property
    def provenance(self) -> Provenance | None:
        if self.audit:
            return self.audit.provenance
        try:
            return Provenance.model_validate_json((self.directory / PROVENANCE).read_bytes())
        except (OSError, ValueError):
            raise UsageError(f"{self.directory} has no audit and no readable provenance") from None

    def with_earlier_results(self, result: Audit) -> Audit:
        """Keep the results that cannot be rechecked: probes, baseline, peers and a deleted log."""
        if not self.audit:
            return result
        rules = {f.rule for f in self.audit.findings if f.path == BUILD_LOG and not self.logs}
        if self.audit.baseline:
            rules.update(rules_needing("baseline"))
        if self.audit.peers:
            rules.update(rules_needing("peer"))
        checks = [check for check in self.audit.checks if check.rule in rules]
        findings = [finding for finding in self.audit.findings if finding.rule in rules]
        result = with_results(
            result,
            (checks, findings),
            baseline=self.audit.baseline,
            reference=self.audit.reference,
            peers=self.audit.peers,
        )
        return with_probes(result, self.audit.probes)
