"""Turn a run, a night's cell, or a checklist's `install` into the installs to sign off."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.signoff import ItemStatus
from auditor.core.paths import as_text, engine_image, path_from
from auditor.core.run_directory import INSTALL
from auditor.pipeline.audit import with_asked_by
from auditor.pipeline.load import RunInputs, read_audit
from auditor.pipeline.waivers import variant_name
from auditor.spec.checklist import VariantRequirements
from auditor.spec.layers import Layer
from auditor.spec.load import read_variant, validate_variant, variant_files
from auditor.spec.problems import SourceLocation
from auditor.spec.variant import Variant
from auditor.workflows.audit import audit_paths
from auditor.workflows.signoff.runs import CandidateRun


class NotBuiltError(Exception):
    """There is nothing to check for a variant."""


@dataclass(frozen=True)
class Candidate:
    """One variant of a release. Its audit may have several installs, as a tree's does."""

    name: str
    audit: Audit
    run: Path | None = None
    """None if its run is gone, or if it was built elsewhere."""
    sources: Sequence[str] = ()
    """The paths that were audited, if it was built elsewhere."""
    doubt: str | None = None
    files: Sequence[Path] = ()
    """The files that its variant was read from."""

    def section_of(self, install: Audit) -> str:
        return f"{self.name}/{install.label}" if self.audit.installs[1:] else self.name

    @property
    def installs(self) -> list[Audit]:
        return self.audit.installs or [self.audit]

    def status(self) -> tuple[ItemStatus, str]:
        audit = self.audit
        gaps = [
            f"{skipped.spec} {skipped.reason}" for skipped in audit.unaudited if skipped.is_a_gap
        ]
        if self.doubt or gaps:
            return "unknown", self.doubt or f"Not audited: {' '.join(gaps)}"
        if not any(file.is_mpi_library for file in audit.files):
            return "failed", "Its install has no MPI library."
        identity = " ".join(filter(None, [audit.identity.version, audit.identity.device]))
        return "passed", f"{identity}, audited {audit.created:%Y-%m-%d}".lstrip(", ")

    def audit_on(self, target: Path) -> Audit | None:
        """Read the install again, since an audit does not keep its symbols."""
        audit = self.audit
        if self.sources:
            variant = Variant.model_validate(audit.variant or {}).model_copy(update={"targets": []})
            return audit_paths(list(map(Path, self.sources)), variant, [target])
        if not (self.run and (self.run / INSTALL).is_dir()):
            return None
        saved = RunInputs(self.run, audit)
        return audit_paths(
            [self.run / INSTALL],
            saved.variant and saved.variant.model_copy(update={"targets": []}),
            [target],
            prefix=saved.prefix,
            provenance=audit.provenance,
            profile=audit.profile,
            build_logs=saved.logs,
        )


def from_run(name: str, run: CandidateRun | None) -> Candidate:
    if run is None or run.audit is None:
        raise NotBuiltError((run and run.failure) or "It is not among the runs.")
    try:
        audit = read_audit(run.audit)
    except UsageError as error:
        raise NotBuiltError(str(error)) from None
    if variant_name(audit) != name:
        raise NotBuiltError(f"Its directory contains a build of {variant_name(audit)}.")
    if not audit.files:
        raise NotBuiltError("Its install has no files.")
    # A night's cell that only audited has no run, and one that built has a provenance.
    sources = [] if audit.provenance or run.directory else audit.location.roots
    return Candidate(name, with_asked_by(audit), run.directory, sources, run.doubt)


def from_install(name: str, requirements: VariantRequirements, checklist: Path) -> Candidate:
    place = SourceLocation(str(checklist))
    layer = read_variant(requirements.variant, place) if requirements.variant else Layer(place)
    variant = validate_variant(layer, [], for_build=False).model_copy(update={"name": name})
    files = variant_files(layer.origin.source if requirements.variant else None, variant)
    paths = [path_from(checklist.parent, text) for text in requirements.install]
    try:
        audit = audit_paths(paths, variant)
    except UsageError as error:
        raise NotBuiltError(" ".join(str(error).split())) from None
    sources = [as_text(path if engine_image(path) else path.absolute()) for path in paths]
    return Candidate(name, audit, sources=sources, files=files)
