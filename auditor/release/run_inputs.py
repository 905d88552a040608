"""What a run was checked against, so that auditing it again asks no less."""

from dataclasses import dataclass
from pathlib import Path

from auditor import pipeline
from auditor.build.builder import BUILD_LOG
from auditor.build.run_folder import LATEST, LOGS, PROVENANCE, VARIANT, is_run
from auditor.document import Audit
from auditor.errors import UsageError
from auditor.judgement import revised
from auditor.provenance import Provenance
from auditor.release.saved import is_audited_run, load_audit, saved_at
from auditor.rules.baseline import BASELINE_RULES
from auditor.spec.layers import Layer, read_file
from auditor.spec.problems import Place
from auditor.spec.validation import validate
from auditor.spec.variant import Variant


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
        return cls(run, load_audit(saved) if (saved := saved_at(run)) else None)

    @property
    def variant_layer(self) -> Layer | None:
        if (file := self.directory / VARIANT).exists():
            return read_file(file)
        if self.audit and self.audit.variant:
            return Layer(Place(str(self.directory)), self.audit.model_dump()["variant"])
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
            *(BASELINE_RULES if self.audit.baseline else ()),
            *["heterogeneous"] * bool(self.audit.peers),
            *(
                each.rule
                for each in self.audit.findings
                if each.path == BUILD_LOG and not self.logs
            ),
        }
        checks = [check for check in self.audit.checks if check.rule in kept]
        findings = [finding for finding in self.audit.findings if finding.rule in kept]
        result = revised(
            result, (checks, findings), baseline=self.audit.baseline, peers=self.audit.peers
        )
        return pipeline.measured(result, self.audit.probes)
