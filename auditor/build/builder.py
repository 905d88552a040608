"""Run a build plan, or take its result from the cache."""

import shutil
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from auditor.build.cache import cache_entry
from auditor.build.ccache import STORE_DIR, Ccache, open_ccache
from auditor.build.configure import ConfigureRunner
from auditor.build.engines.base import Engine
from auditor.build.image import Image
from auditor.build.log import BuildLog, PhaseError, Progress
from auditor.build.plan import Plan
from auditor.build.process import usable_cores
from auditor.build.prune import sweep
from auditor.build.recipes.mpich import SKIPPED_KERNEL
from auditor.build.steps import BUILD_DIR, DEBUG_DIR
from auditor.build.toolchain_target import describe_toolchain
from auditor.build.toolchains.layers import mount_digests
from auditor.build.workspace import place_sources, run_step
from auditor.core.files import remove_tree, tree_digest, write_text
from auditor.core.model.provenance import (
    CcacheRecord,
    Provenance,
    SourceRecord,
    StepRecord,
    ToolchainRecord,
)
from auditor.core.run_directory import (
    BUILD_LOG,
    CONDA_LOCK,
    DEBUG,
    INSTALL,
    LOGS,
    PROVENANCE,
    TOOLCHAIN,
    TOOLCHAIN_TARGET,
)
from auditor.core.version import __version__

_DIGEST_FILE = ".mpiaudit-sha256"


@dataclass(frozen=True)
class BuildOptions:
    jobs: int = field(default_factory=usable_cores)
    timeout: float | None = None
    rebuild: bool = False
    refresh_toolchain: bool = False
    ccache: bool = True


def build(
    plan: Plan, engine: Engine, options: BuildOptions, directory: Path, progress: Progress
) -> Provenance:
    """Put the install and the logs into `directory`. A failed build still leaves its logs."""
    logs = directory / LOGS
    logs.mkdir()
    with BuildLog(logs / BUILD_LOG, progress, options.timeout) as log:
        log.enter("toolchain")
        for warning in plan.warnings:
            progress.note(warning)
        sweep()
        with engine.image(plan.toolchain, log, refresh=options.refresh_toolchain) as image:
            plan.check_machine(image.machine)
            job = _Build(plan, engine, image, options, log, logs)
            # A failed build has no provenance, and a changed package may be the cause.
            write_text(logs / TOOLCHAIN, job.toolchain.model_dump_json(indent=2))
            if image.conda_lock:
                write_text(logs / CONDA_LOCK, image.conda_lock)
            title = f"{plan.variant.name}: {plan.trees[0].label} in {plan.toolchain.name}"
            with cache_entry(
                "builds",
                plan.key(image),
                job.fill,
                log,
                renew=options.rebuild,
                description=title,
                is_valid=_is_intact,
            ) as entry:
                if not job.has_run:
                    progress.note("nothing has changed, so the install comes from the cache")
                log.enter("collect")
                shutil.copytree(entry / LOGS, logs, dirs_exist_ok=True)
                shutil.copytree(entry / INSTALL, directory / INSTALL, symlinks=True)
                if (entry / DEBUG).is_dir():
                    shutil.copytree(entry / DEBUG, directory / DEBUG)
                provenance = Provenance.model_validate_json((entry / PROVENANCE).read_bytes())
    # The cached build may have fetched the same file from another URL.
    pairs = zip(plan.sources, provenance.sources, strict=True)
    sources = [new if new.sha256 == used.sha256 else used for new, used in pairs]
    return provenance.model_copy(update={"cached": not job.has_run, "sources": sources})


def _is_intact(entry: Path) -> bool:
    # This raises for a provenance in another format, and the cache then rebuilds the entry.
    Provenance.model_validate_json((entry / PROVENANCE).read_bytes())
    is_complete = (entry / LOGS / TOOLCHAIN_TARGET).is_file()
    return is_complete and (entry / _DIGEST_FILE).read_text() == tree_digest(entry, [_DIGEST_FILE])


@dataclass
class _Build:
    plan: Plan
    engine: Engine
    image: Image
    options: BuildOptions
    log: BuildLog
    logs: Path
    has_run: bool = False
    sources: list[SourceRecord] = field(default_factory=list)
    ccache_record: CcacheRecord | None = None

    @property
    def toolchain(self) -> ToolchainRecord:
        return ToolchainRecord(
            name=self.plan.toolchain.name,
            description=self.plan.toolchain.description,
            origin=self.image.origin,
            packages=self.image.all_packages,
            site=dict(self.image.site_digests),
        )

    def fill(self, entry: Path) -> None:
        self.has_run = True
        started_at, start_time = datetime.now(UTC).replace(microsecond=0), time.monotonic()
        work, install = entry / "work", entry / INSTALL
        work.mkdir()
        install.mkdir()
        (work / DEBUG).mkdir()
        self.log.progress.note(f"log: {self.logs / BUILD_LOG}")
        self.sources = place_sources(self.plan, work, self.log, self.engine.options.mirrors)
        for source in self.plan.inputs:
            # Otherwise the cache would store this build under the key of the old content.
            if source.sha256 != source.current_sha256():
                raise PhaseError(self.log.phase, f"{source.origin} changed as the build began")
        directories = {BUILD_DIR: work, self.plan.recipe.install_dir: install}
        configure = ConfigureRunner(work)
        try:
            with self._open_ccache(work) as ccache:
                if ccache:
                    directories[STORE_DIR] = ccache.store
                steps = self._run_steps(directories, configure, ccache)
            if not any(install.iterdir()):
                reason = f"nothing was installed in {self.plan.variant.prefix}"
                raise PhaseError(self.log.phase, reason)
            if mount_digests(self.plan.toolchain).items() - self.image.site_digests.items():
                raise PhaseError(self.log.phase, "a mounted directory changed during the build")
        except Exception:
            # A full disk must not hide why the build failed.
            with suppress(OSError):
                configure.copy_logs(self.logs)
            raise
        configure.copy_logs(entry / LOGS)
        if any((work / DEBUG).iterdir()):
            (work / DEBUG).rename(entry / DEBUG)
        remove_tree(work)
        shutil.copytree(self.logs, entry / LOGS, dirs_exist_ok=True)
        seconds = time.monotonic() - start_time
        provenance = self._provenance(started_at, seconds, steps, configure.unknown_options)
        write_text(entry / PROVENANCE, provenance.model_dump_json(indent=2))
        write_text(entry / _DIGEST_FILE, tree_digest(entry, [_DIGEST_FILE]))

    def _open_ccache(self, work: Path) -> AbstractContextManager[Ccache | None]:
        if not self.options.ccache:
            return nullcontext()
        toolchain, renew = self.plan.toolchain, self.options.rebuild
        return open_ccache(toolchain, self.image, work, self.log, renew=renew)

    def _run_steps(
        self, directories: dict[str, Path], configure: ConfigureRunner, ccache: Ccache | None
    ) -> list[StepRecord]:
        records, jobs = [], self.options.jobs
        with self.engine.container(self.image, directories) as container:
            for step in self.plan.recipe.steps:
                if step.kind == "configure":
                    records.append(configure.run(container, step, jobs, self.log))
                else:
                    records.append(run_step(container, step, jobs, self.log, ccache))
            container.collect(self.plan.recipe.install_dir, DEBUG_DIR, deadline=self.log.deadline)
            work = directories[BUILD_DIR]
            target = describe_toolchain(self.plan, self.image, container, work, self.log)
            write_text(self.logs / TOOLCHAIN_TARGET, target.as_json())
            if ccache:
                self.ccache_record = ccache.collect(container, self.log.deadline)
        return records

    def _provenance(
        self, started: datetime, seconds: float, steps: list[StepRecord], unknown_options: list[str]
    ) -> Provenance:
        log_text = (self.logs / BUILD_LOG).read_bytes()
        return Provenance(
            key=self.plan.key(self.image),
            tool_version=__version__,
            engine=self.engine.name,
            machine=self.image.machine,
            jobs=self.options.jobs,
            started=started,
            seconds=round(seconds, 2),
            build_dir=BUILD_DIR,
            toolchain=self.toolchain,
            sources=self.sources,
            steps=steps,
            unknown_options=unknown_options,
            ccache=self.ccache_record,
            kernel_compiles_skipped=len(SKIPPED_KERNEL.findall(log_text)),
        )
