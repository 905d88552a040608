"""Measure an install, in its container or on this host, and save the results."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from auditor.build import process
from auditor.build.engines.base import Engine
from auditor.build.log import BuildLog, Progress
from auditor.build.steps import BUILD_DIR, Command
from auditor.core.errors import UsageError
from auditor.core.files import file_digest, write_text
from auditor.core.model.base import now
from auditor.core.model.evidence import Evidence, Measurement
from auditor.core.paths import as_text, real_path
from auditor.core.run_directory import INSTALL, LOGS, MEASUREMENT, MEASUREMENT_PAGE
from auditor.inventory.tree import walk
from auditor.pipeline.evidence import EvidenceInputs, check_baseline, check_evidence
from auditor.report.evidence import render_html
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant
from auditor.workflows.measure.probe import (
    SOURCE,
    ProbeEnvironment,
    ProbeOptions,
    ProbeRunner,
    skipped_probes,
)

LOG = f"{LOGS}/measure.log"
_OUTSIDE_RUNS = "measurements"
# A container has no network, and UCX must be told not to look for one.
_ONE_NODE = {"UCX_TLS": "sm,self", "UCX_SOCKADDR_TLS_PRIORITY": "tcp"}
# Open MPI starts no more ranks than there are cores, unless it is told to.
_SHARING_CORES = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
_SECONDS_TO_STOP = 5


@dataclass(frozen=True)
class MeasureOptions:
    options: ProbeOptions = field(default_factory=ProbeOptions)
    baseline: EvidenceInputs | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        # Now, since to refuse it afterwards would throw away the measurement.
        if self.baseline:
            check_baseline(self.baseline)


def measure_run(
    run: Path,
    directory: Path,
    variant: Variant,
    engine: Engine,
    asked: MeasureOptions,
    progress: Progress,
) -> Evidence:
    """The results go into `directory`, which is usually the run."""
    (directory / LOGS).mkdir(exist_ok=True)
    install, log = run / INSTALL, directory / LOG
    found = in_container(install, variant, engine, asked.options, log, progress)
    return _kept(directory, found, asked)


def measure_prefix(
    prefix: Path, out: Path, asked: MeasureOptions, progress: Progress
) -> tuple[Path, Evidence]:
    compiler_in(prefix)
    directory = new_measurement_directory(out)
    found = on_host(prefix, asked.options, directory / LOG, progress)
    return directory, _kept(directory, found, asked)


def new_measurement_directory(out: Path) -> Path:
    """For a measurement that does not go into a run."""
    (out / _OUTSIDE_RUNS).mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-"
    directory = Path(tempfile.mkdtemp(prefix=stamp, dir=out / _OUTSIDE_RUNS))
    directory.chmod(directory.parent.stat().st_mode)
    (directory / LOGS).mkdir()
    return directory


def _kept(directory: Path, found: EvidenceInputs, asked: MeasureOptions) -> Evidence:
    result = check_evidence(found, asked.baseline, tolerance=asked.tolerance)
    write_text(directory / MEASUREMENT_PAGE, render_html(result))
    write_text(directory / MEASUREMENT, result.as_json())
    return result


class _Host:
    def run(self, command: Command, on_line: process.OnLine, deadline: float | None = None) -> int:
        argv = ["sh", "-c", 'cd "$0" && exec "$@"', command.directory, *command.argv]
        return process.run(argv, on_line, deadline, command.env, seconds_to_stop=_SECONDS_TO_STOP)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """Everything is here already."""


def in_container(
    install: Path,
    variant: Variant,
    engine: Engine,
    options: ProbeOptions,
    log: Path,
    progress: Progress,
) -> EvidenceInputs:
    prefix, toolchain = variant.prefix, load_toolchain(variant.toolchain or "")
    launcher = options.launcher or [f"{prefix}/bin/mpiexec"] * (install / "bin/mpiexec").exists()

    def outside(path: Path) -> Path | None:
        return install / path.relative_to(prefix) if path.is_relative_to(prefix) else None

    with _work_directory() as work, BuildLog(log, progress, None) as toolchain_log:
        toolchain_log.enter("measure")
        with engine.image(toolchain, toolchain_log) as image:
            blank = _blank(variant.name, "container", image.machine, engine.cores())
            if toolchain.is_hidden_by(prefix):
                why = f"an install at {prefix} would hide the container's compilers"
                blank.probes = skipped_probes(f"{why}; deploy it, and use `measure --prefix`")
                return EvidenceInputs([blank.name], measurements=[blank])
            env = _ONE_NODE | {"PATH": f"{prefix}/bin:{image.path}"}
            with engine.container(image, {BUILD_DIR: work, prefix: install.resolve()}) as container:
                bench = ProbeEnvironment(container, BUILD_DIR, f"{prefix}/bin/mpicc", launcher, env)
                return _probed(bench, options, log, progress, outside, blank)


def compiler_in(prefix: Path) -> str:
    if not (mpicc := shutil.which("mpicc", path=prefix.absolute() / "bin")):
        raise UsageError(f"{prefix} has no bin/mpicc that can be run; name an MPI's prefix")
    return mpicc


def on_host(prefix: Path, options: ProbeOptions, log: Path, progress: Progress) -> EvidenceInputs:
    programs, mpicc = prefix.absolute() / "bin", compiler_in(prefix)
    mpiexec = shutil.which("mpiexec", path=programs) or shutil.which("mpirun", path=programs)
    launcher = options.launcher or ([mpiexec] if mpiexec else [])
    env = {name: os.environ.get(name, value) for name, value in _SHARING_CORES.items()}
    env["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
    blank = _blank(as_text(prefix), "host", platform.machine(), process.usable_cores())
    # Beside the log, since other nodes do not see this one's /tmp.
    with _work_directory(log.parent) as work:
        bench = ProbeEnvironment(_Host(), str(work.absolute()), mpicc, launcher, env)
        return _probed(bench, options, log, progress, Path, blank)


def _blank(name: str, where: Literal["container", "host"], machine: str, cores: int) -> Measurement:
    return Measurement(
        name=name,
        where=where,
        machine=machine,
        cores=cores,
        library=None,
        library_sha256=None,
        at=now(),
        probes=[],
    )


@contextmanager
def _work_directory(parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mpiaudit-probe-", dir=parent) as directory:
        shutil.copyfile(Path(__file__).with_name(SOURCE), Path(directory, SOURCE))
        yield Path(directory)


def _probed(
    bench: ProbeEnvironment,
    options: ProbeOptions,
    log: Path,
    progress: Progress,
    outside: Callable[[Path], Path | None],
    blank: Measurement,
) -> EvidenceInputs:
    with log.open("a", encoding="utf-8", errors="backslashreplace") as stream:
        probing = ProbeRunner(bench, options, stream, progress)
        probes = probing.run()
    library = outside(Path(probing.library)) if probing.library else None
    digest = file_digest(library) if library and library.is_file() else None
    facts = {"library": probing.library, "library_sha256": digest, "probes": probes}
    loaded = filter(None, map(outside, map(Path, probing.loaded)))
    libraries = _digests(library, loaded) if library and digest else None
    measurement = blank.model_copy(update=facts | {"libraries": libraries})
    for table in probing.tables:
        table.source = measurement.name
    return EvidenceInputs([measurement.name], probing.tables, [measurement])


def _digests(library: Path, loaded: Iterable[Path]) -> dict[str, str]:
    """By the path from the MPI library's directory, or the whole path if it lies elsewhere."""
    directory, digests = real_path(library).parent, {}
    beside = (path for path in walk(directory).files.values() if ".so" in path.name)
    for path in sorted({*beside, *map(real_path, loaded)}):
        with suppress(OSError):
            name = path.relative_to(directory) if path.is_relative_to(directory) else path
            digests[as_text(name)] = file_digest(path)
    return digests
