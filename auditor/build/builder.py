"""Carry out a plan, or find it already carried out."""

import shutil
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from auditor import __version__
from auditor.build.cache import cached, remove_tree
from auditor.build.ccache import STORE_DIR, Ccache, ccache_for
from auditor.build.engines.base import Container, Engine, Image
from auditor.build.log import BuildLog, PhaseError
from auditor.build.option_check import unknown_options
from auditor.build.plan import Plan
from auditor.build.process import DeadlineError
from auditor.build.process import usable_cores as usable_cores
from auditor.build.progress import Progress
from auditor.build.recipe import SKIPPED_KERNEL
from auditor.build.steps import BUILD_DIR, Command, Step
from auditor.build.workspace import place_sources, run_step
from auditor.errors import BuildError
from auditor.provenance import CcacheRecord, Provenance, StepRecord, ToolchainRecord

INSTALL, LOGS, PROVENANCE = "install", "logs", "provenance.json"
BUILD_LOG, TOOLCHAIN = "build.log", "toolchain.json"
# Each script that ran left a config.log beside itself. A patch or autogen may have changed it.
_LIST_CONFIGURE_LOGS = f"""
find {BUILD_DIR} -type f -name config.log | while read -r log; do
  ls -d "$log" "${{log%/*}}/configure" 2>/dev/null
done
"""
_SECONDS_TO_RESCUE_LOGS = 60


@dataclass(frozen=True)
class BuildOptions:
    jobs: int = field(default_factory=usable_cores)
    timeout: float | None = None
    rebuild: bool = False
    refresh_toolchain: bool = False
    ccache: bool = True


def build(
    plan: Plan, engine: Engine, options: BuildOptions, folder: Path, progress: Progress
) -> Provenance:
    """Put the install and the logs into `folder`. On failure the logs are there all the same."""
    logs = folder / LOGS
    logs.mkdir()
    with BuildLog(logs / BUILD_LOG, progress, options.timeout) as log:
        log.enter("toolchain")
        with engine.image(plan.toolchain, log, refresh=options.refresh_toolchain) as image:
            job = _Job(plan, engine, image, options, log, logs)
            # A failed build has no provenance, and a new package may be why it failed.
            (logs / TOOLCHAIN).write_text(job.toolchain.model_dump_json(indent=2), encoding="utf-8")
            told = f"{plan.variant.name}: {plan.trees[0].record.name} in {plan.toolchain.name}"
            with cached(
                "builds", job.key, job.fill, log, renew=options.rebuild, description=told
            ) as entry:
                if not job.has_run:
                    progress.note("nothing has changed, so the install comes from the cache")
                    shutil.copytree(entry / LOGS, logs, dirs_exist_ok=True)
                log.enter("collect")
                shutil.copytree(entry / INSTALL, folder / INSTALL, symlinks=True)
                provenance = Provenance.model_validate_json((entry / PROVENANCE).read_bytes())
    return provenance.model_copy(update={"cached": not job.has_run})


@dataclass
class _Job:
    plan: Plan
    engine: Engine
    image: Image
    options: BuildOptions
    log: BuildLog
    logs: Path
    has_run: bool = False
    unknown_options: list[str] = field(default_factory=list)
    ccache_record: CcacheRecord | None = None

    @property
    def key(self) -> str:
        return self.plan.key(self.image)

    @property
    def toolchain(self) -> ToolchainRecord:
        return ToolchainRecord(
            name=self.plan.toolchain.name,
            description=self.plan.toolchain.description,
            origin=self.image.origin,
            packages=dict(self.image.packages),
        )

    def fill(self, entry: Path) -> None:
        self.has_run = True
        started, began = datetime.now(UTC).replace(microsecond=0), time.monotonic()
        work, install = entry / "work", entry / INSTALL
        work.mkdir()
        install.mkdir()
        self.log.progress.note(f"log: {self.logs / BUILD_LOG}")
        place_sources(self.plan, work, self.log, self.engine.options.mirrors)
        folders = {BUILD_DIR: work, self.plan.recipe.install_dir: install}
        try:
            with self._ccache(work) as ccache:
                steps = self._run_steps(
                    folders | ({STORE_DIR: ccache.store} if ccache else {}), ccache
                )
        finally:
            self._keep_configure_logs(work)
        if not any(install.iterdir()):
            raise PhaseError(self.log.phase, f"nothing was installed in {self.plan.variant.prefix}")
        remove_tree(work)
        shutil.copytree(self.logs, entry / LOGS)
        provenance = self._provenance(started, time.monotonic() - began, steps)
        (entry / PROVENANCE).write_text(provenance.model_dump_json(indent=2), encoding="utf-8")

    def _ccache(self, work: Path) -> AbstractContextManager[Ccache | None]:
        if not self.options.ccache:
            return nullcontext()
        toolchain, renew = self.plan.toolchain, self.options.rebuild
        return ccache_for(toolchain, self.image, work, self.log, renew=renew)

    def _run_steps(self, folders: dict[str, Path], ccache: Ccache | None) -> list[StepRecord]:
        records, checked = [], set[Path]()
        with self.engine.container(self.image, folders) as container:
            for step in self.plan.recipe.steps:
                if step.command.argv[0] != "./configure":
                    records.append(run_step(container, step, self.options.jobs, self.log, ccache))
                    continue
                records.append(self._configure(container, step))
                collected = _collect_configure_logs(container, self.log.deadline)
                ran = {
                    folders[BUILD_DIR] / path.relative_to(BUILD_DIR)
                    for path in collected
                    if path.name == "configure"
                }
                scripts = filter(Path.is_file, ran - checked)
                self.unknown_options += unknown_options(step.command.argv, scripts)
                checked = ran
            container.collect(self.plan.recipe.install_dir, deadline=self.log.deadline)
            if ccache:
                self.ccache_record = ccache.collect(container, self.log.deadline)
        return records

    def _configure(self, container: Container, step: Step) -> StepRecord:
        try:
            return run_step(container, step, self.options.jobs, self.log)
        except (PhaseError, DeadlineError):
            with suppress(BuildError, DeadlineError):
                _collect_configure_logs(container, time.monotonic() + _SECONDS_TO_RESCUE_LOGS)
            raise

    def _keep_configure_logs(self, work: Path) -> None:
        for path in work.rglob("config.log"):
            copy = self.logs / path.relative_to(work)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    def _provenance(self, started: datetime, seconds: float, steps: list[StepRecord]) -> Provenance:
        return Provenance(
            key=self.key,
            tool_version=__version__,
            engine=self.engine.name,
            machine=self.image.machine,
            jobs=self.options.jobs,
            started=started,
            seconds=round(seconds, 2),
            build_dir=BUILD_DIR,
            toolchain=self.toolchain,
            sources=self.plan.sources,
            steps=steps,
            unknown_options=self.unknown_options,
            ccache=self.ccache_record,
            kernel_compiles_skipped=len(
                SKIPPED_KERNEL.findall((self.logs / BUILD_LOG).read_bytes())
            ),
        )


def _collect_configure_logs(container: Container, deadline: float | None) -> list[Path]:
    lines: list[str] = []
    container.run(Command(("sh", "-c", _LIST_CONFIGURE_LOGS)), lines.append, deadline)
    paths = [line for line in lines if line.startswith(BUILD_DIR)]
    container.collect(*paths, deadline=deadline)
    return list(map(Path, paths))
