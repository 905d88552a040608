"""One run of `build`: a folder with the install, its logs, its audit and its report."""

import os
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from auditor.build.builder import BUILD_LOG, INSTALL, LOGS, PROVENANCE, BuildOptions, build
from auditor.build.cache import remove_tree
from auditor.build.diagnosis import explain_os_error
from auditor.build.engines.base import Engine
from auditor.build.plan import Plan
from auditor.build.progress import Progress
from auditor.build.sources import check_outside_sources
from auditor.document import AUDIT as AUDIT
from auditor.document import Audit
from auditor.errors import BuildError, MpiauditError, UsageError
from auditor.files import replacing, write_text
from auditor.measuring import Asked, measure_run
from auditor.pipeline import against, audit, measured
from auditor.release.saved import Baseline, audit_in
from auditor.report.html import render_html
from auditor.rules.registry import Severity
from auditor.spec.variant import Variant
from auditor.spec.waivers import Waiver
from auditor.waiving import waived

REPORT, VARIANT = "report.html", "variant.yaml"
_LATEST = "latest"


class RunError(BuildError):
    """A failure that left a folder with its logs."""

    def __init__(self, reason: str, folder: Path) -> None:
        super().__init__(f"{reason}\nFull log: {folder / LOGS / BUILD_LOG}")
        self.reason, self.folder = reason, folder


@dataclass(frozen=True)
class Run:
    folder: Path
    audit: Audit
    tarball: Path | None


@dataclass(frozen=True)
class Judging:
    fail_on: Severity = "error"
    baseline: Baseline | None = None
    waivers: Sequence[Waiver] = ()
    measure: bool = False


_AS_USUAL = Judging()


def run_build(
    plan: Plan,
    engine: Engine,
    options: BuildOptions,
    out: Path,
    progress: Progress,
    judging: Judging = _AS_USUAL,
    *,
    tarball: bool = False,
) -> Run:
    """The folder is filled under a hidden name, and gets its real one when it is whole."""
    variant = plan.variant
    check_outside_sources(plan.trees, out)
    folder, partial = _reserve(out / variant.name)
    archive = f"{variant.name}.tar.gz"
    try:
        write_text(partial / VARIANT, variant.as_yaml())
        provenance = build(plan, engine, options, partial, progress)
        write_text(partial / PROVENANCE, provenance.model_dump_json(indent=2))
        progress.phase("audit")
        result = audit(
            [partial / INSTALL],
            variant,
            fail_on=judging.fail_on,
            provenance=provenance,
            build_logs=[partial / LOGS / BUILD_LOG],
        )
        if judging.baseline:
            result = against(result, *judging.baseline)
        if judging.measure:
            (ran,) = measure_run(partial, variant, engine, Asked(), progress).measurements
            result = measured(result, ran.probes)
        result = waived(result, judging.waivers)
        roots = [str((folder / INSTALL).absolute())]
        result.location = result.location.model_copy(update={"roots": roots})
        write_text(partial / AUDIT, result.as_json())
        write_text(partial / REPORT, render_html(result))
        if tarball:
            progress.phase("tarball")
            _pack(partial / INSTALL, variant.prefix, partial / archive)
        partial.rename(folder)
    except MpiauditError as error:
        failed = folder.with_name(f"{folder.name}-failed")
        remove_tree(partial / INSTALL)
        with suppress(OSError):
            write_text(partial / "error.txt", f"{error}\n")
        partial.rename(failed)
        raise RunError(str(error), failed) from error
    except OSError as error:
        raise BuildError(f"cannot write the run: {explain_os_error(error)}") from error
    finally:
        remove_tree(partial)
    with replacing(folder.with_name(_LATEST)) as link:
        link.symlink_to(folder.name)
    return Run(folder, result, folder / archive if tarball else None)


def variant_of(run: Path) -> Variant:
    if not (run / INSTALL).is_dir():
        raise UsageError(
            f"{run} is no run's folder, as NAME/latest is; for an install, use --prefix"
        )
    return Variant.model_validate(audit_in(run).variant)


def unfinished_runs(runs: Path) -> list[Path]:
    return sorted(runs.glob(".*.partial"))


def _reserve(runs: Path) -> tuple[Path, Path]:
    """A run's name, and the hidden folder that claims it against other runs."""
    try:
        runs.mkdir(parents=True, exist_ok=True)
        for name in _run_names():
            partial = runs / f".{name}.partial"
            with suppress(FileExistsError):
                partial.mkdir()
                if not any(os.path.lexists(runs / taken) for taken in (name, f"{name}-failed")):
                    break
                partial.rmdir()
    except OSError as error:
        raise UsageError(f"cannot write to {runs}: {error.strerror}") from None
    return runs / name, partial


def _run_names() -> Iterator[str]:
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    yield stamp
    yield from (f"{stamp}-{number}" for number in count(2))


def _pack(install: Path, prefix: str, archive: Path) -> None:
    """Laid out so that `tar -C / -xf` puts the install at its prefix."""

    def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        # Whatever the builder's umask was, every user must be able to run it.
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(install, prefix.lstrip("/"), filter=owned_by_root)
