"""Build, audit and measure a variant, and save the install, logs and reports in a run directory."""

import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from auditor.build.builder import BuildOptions, build
from auditor.build.diagnosis import cause_of, explain_os_error
from auditor.build.engines import choose_engine
from auditor.build.engines.base import Engine, EngineOptions
from auditor.build.log import Progress
from auditor.build.plan import Plan
from auditor.build.process import usable_cores
from auditor.build.sources import check_outside_inputs
from auditor.core.errors import BuildError, MpiauditError, TransientCause, UsageError
from auditor.core.files import name_failed_writes, remove_tree, write_text
from auditor.core.model.audit import Audit
from auditor.core.model.evidence import Evidence
from auditor.core.model.findings import Waiver
from auditor.core.names import Severity
from auditor.core.run_directory import (
    AUDIT,
    BUILD_LOG,
    DEBUG,
    ERROR_FILE,
    INSTALL,
    LOGS,
    MEASUREMENT,
    PROVENANCE,
    REPORT,
    TOOLCHAIN_TARGET,
    VARIANT,
    RunDirectory,
    new_run,
    tarball_name,
)
from auditor.inventory.target.open import open_targets
from auditor.pipeline.audit import audit_install, with_baseline, with_probes
from auditor.pipeline.evidence import evidence_file
from auditor.pipeline.load import Baseline, read_audit_in
from auditor.pipeline.waivers import with_waivers
from auditor.report.html import render_html
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant
from auditor.workflows.measure.run import MeasureOptions, measure_run, new_measurement_directory
from auditor.workflows.signoff.approved_runs import is_signed_off


class RunError(BuildError):
    """A failure that left a directory with its logs."""

    def __init__(self, reason: str, directory: Path, transient: TransientCause | None) -> None:
        super().__init__(f"{reason}\nFull log: {directory / LOGS / BUILD_LOG}", transient)
        self.reason, self.directory = reason, directory


@dataclass(frozen=True)
class Run:
    directory: Path
    audit: Audit
    tarball: Path | None


@dataclass(frozen=True)
class AuditOptions:
    fail_on: Severity = "error"
    baseline: Baseline | None = None
    waivers: Sequence[Waiver] = ()
    measure: bool = False


_DEFAULT_AUDIT_OPTIONS = AuditOptions()


def run_build(
    plan: Plan,
    engine: Engine,
    options: BuildOptions,
    out: Path,
    progress: Progress,
    audit_options: AuditOptions = _DEFAULT_AUDIT_OPTIONS,
    *,
    tarball: bool = False,
) -> Run:
    variant = plan.variant
    check_outside_inputs(plan.trees, plan.toolchain, out)
    archive = tarball_name(variant.name)
    # The targets are opened first, so that a mistake in one does not waste a build.
    with (
        open_targets(list(map(Path, variant.targets))) as nodes,
        _new_run(out / variant.name) as run,
    ):
        write_text(run.partial / VARIANT, variant.as_yaml())
        provenance = build(plan, engine, options, run.partial, progress)
        write_text(run.partial / PROVENANCE, provenance.model_dump_json(indent=2))
        progress.phase("audit")
        with open_targets([run.partial / LOGS / TOOLCHAIN_TARGET]) as toolchain:
            audit = audit_install(
                [run.partial / INSTALL],
                variant,
                fail_on=audit_options.fail_on,
                provenance=provenance,
                build_logs=[run.partial / LOGS / BUILD_LOG],
                jobs=min(options.jobs, usable_cores()),
                targets=[*toolchain, *nodes],
            )
        if audit_options.baseline:
            audit = with_baseline(audit, *audit_options.baseline)
        if audit_options.measure:
            evidence = measure_run(
                run.partial, run.partial, variant, engine, MeasureOptions(), progress
            )
            audit = with_probes(audit, evidence.measurements[0].probes)
        audit = with_waivers(audit, audit_options.waivers)
        roots = [str((run.final / INSTALL).absolute())]
        audit.location = audit.location.model_copy(update={"roots": roots})
        write_text(run.partial / AUDIT, audit.as_json())
        write_text(run.partial / REPORT, render_html(audit))
        if tarball:
            progress.phase("tarball")
            pack(run.partial / INSTALL, variant.prefix, run.partial / archive)
        run.publish()
    return Run(run.final, audit, run.final / archive if tarball else None)


@contextmanager
def _new_run(runs: Path) -> Iterator[RunDirectory]:
    """Create a run directory. On failure, keep its logs if there is room, and explain the error."""
    run = None
    try:
        with name_failed_writes(runs), new_run(runs) as run:
            try:
                yield run
            except MpiauditError as error:
                raise _save_failure(run, error) from error
    except OSError as error:
        if run is None and not cause_of(error):
            raise UsageError(f"cannot write to {runs}: {error.strerror}") from None
        message = f"cannot write the run: {explain_os_error(error)}"
        raise BuildError(message, cause_of(error)) from error


def _save_failure(run: RunDirectory, error: MpiauditError) -> BuildError:
    reason, transient = str(error), error.transient
    with suppress(OSError):
        remove_tree(run.partial / INSTALL)
        remove_tree(run.partial / DEBUG)
        write_text(run.partial / ERROR_FILE, f"{reason}\n")
    with suppress(OSError):
        return RunError(reason, run.rename_to(run.failed), transient)
    return BuildError(reason, transient)


def _variant_of_run(run: Path) -> Variant:
    if (run / INSTALL).is_dir():
        variant = Variant.model_validate(read_audit_in(run).variant or {})
        if variant.toolchain:
            return variant
    raise UsageError(f"{run} is not a run directory like NAME/latest; for an install, use --prefix")


def packed_mode(mode: int) -> int:
    """Return a file's mode in the tarball: usable by everyone, whatever the builder's umask was."""
    return 0o755 if mode & 0o100 else 0o644


def pack(install: Path, prefix: str, archive: Path) -> None:
    """Write a tarball from which `tar -C / -xf` puts the install at its prefix."""

    def normalize(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mode = packed_mode(member.mode)
        return member

    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(install, prefix.lstrip("/"), filter=normalize)


def measure_build(
    build: Plan | Path,
    engine_name: str,
    engine_options: EngineOptions,
    out: Path,
    options: MeasureOptions,
    baselines: Sequence[Path],
    progress: Progress,
) -> tuple[Path, Evidence]:
    """Measure a run, or build a plan first. Return where the measurement was saved."""
    variant = build.variant if isinstance(build, Plan) else _variant_of_run(build)
    engine = choose_engine(engine_name, load_toolchain(variant.toolchain or ""), engine_options)
    if isinstance(build, Plan):
        build = run_build(build, engine, BuildOptions(engine.cores()), out, progress).directory
    # Never replace an approved measurement, or this measurement's own baseline.
    baseline_files = {evidence_file(path).resolve() for path in baselines}
    is_baseline = (build / MEASUREMENT).resolve() in baseline_files
    directory = new_measurement_directory(out) if is_signed_off(build) or is_baseline else build
    return directory, measure_run(build, directory, variant, engine, options, progress)
