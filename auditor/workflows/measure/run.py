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
from auditor.build.image import Image
from auditor.build.log import BuildLog, Progress
from auditor.build.steps import BUILD_DIR, Command
from auditor.build.toolchains import conda_layout
from auditor.core.errors import UsageError
from auditor.core.files import file_digest, write_text
from auditor.core.model.base import now
from auditor.core.model.evidence import Evidence, Measurement
from auditor.core.paths import as_text, real_path
from auditor.core.run_directory import INSTALL, LOGS, MEASUREMENT, MEASUREMENT_PAGE
from auditor.inventory.tree import walk
from auditor.pipeline.evidence import EvidenceInputs, check_baseline, check_evidence
from auditor.report.evidence import render_html
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.variant import Variant
from auditor.workflows.measure.probe import (
    SOURCE,
    ProbeEnvironment,
    ProbeOptions,
    ProbeRunner,
    skipped_probes,
)

LOG = f"{LOGS}/measure.log"
_MEASUREMENTS = "measurements"
# A container has no network, so UCX must not look for one.
_ONE_NODE = {"UCX_TLS": "sm,self", "UCX_SOCKADDR_TLS_PRIORITY": "tcp"}
# By default, Open MPI refuses to start more ranks than there are cores.
_OVERSUBSCRIBE = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
_SECONDS_TO_STOP = 5


@dataclass(frozen=True)
class MeasureOptions:
    probe: ProbeOptions = field(default_factory=ProbeOptions)
    baseline: EvidenceInputs | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        # Rejecting a bad baseline after the probe had run would waste the measurement.
        if self.baseline:
            check_baseline(self.baseline)


def measure_run(
    run: Path,
    directory: Path,
    variant: Variant,
    engine: Engine,
    options: MeasureOptions,
    progress: Progress,
) -> Evidence:
    """Measure a run's install, and save the results in `directory` (usually the run itself)."""
    (directory / LOGS).mkdir(exist_ok=True)
    install, log = run / INSTALL, directory / LOG
    inputs = _measure_in_container(install, variant, engine, options.probe, log, progress)
    return _check_and_save(directory, inputs, options)


def measure_prefix(
    prefix: Path, out: Path, options: MeasureOptions, progress: Progress
) -> tuple[Path, Evidence]:
    """Measure an install on this host. Return the directory of the results, and the results."""
    bin_dir = prefix.absolute() / "bin"
    if not (mpicc := shutil.which("mpicc", path=bin_dir)):
        raise UsageError(f"{prefix} has no executable bin/mpicc; give the prefix of an MPI install")
    directory = new_measurement_directory(out)
    mpiexec = shutil.which("mpiexec", path=bin_dir) or shutil.which("mpirun", path=bin_dir)
    launcher = options.probe.launcher or ([mpiexec] if mpiexec else [])
    env = {name: os.environ.get(name, value) for name, value in _OVERSUBSCRIBE.items()}
    env["PATH"] = os.pathsep.join([str(bin_dir), *os.get_exec_path()])
    header = _new_measurement(as_text(prefix), "host", platform.machine(), process.usable_cores())
    # Work next to the log, because other nodes cannot see this node's /tmp.
    with _work_directory(directory / LOGS) as work:
        target = ProbeEnvironment(_Host(), str(work.absolute()), mpicc, launcher, env)
        inputs = _run_probes(target, options.probe, directory / LOG, progress, Path, header)
    if own := _library_not_loaded(prefix, measurement := inputs.measurements[0]):
        header.probes = skipped_probes(
            f"programs load {measurement.library}, not {as_text(own)}; deploy the install at the "
            "prefix that it was built for"
        )
        inputs = EvidenceInputs([header.name], measurements=[header])
    return directory, _check_and_save(directory, inputs, options)


def _library_not_loaded(prefix: Path, measurement: Measurement) -> Path | None:
    """The wrappers of a copied install, such as a slimmed one, still lead to the original."""
    name = Path(measurement.library or "").name
    own = [path for path in (prefix / "lib" / name, prefix / "lib64" / name) if path.is_file()]
    is_loaded = not own or any(file_digest(path) == measurement.library_sha256 for path in own)
    return None if is_loaded else own[0]


def new_measurement_directory(out: Path) -> Path:
    """Create a directory for a measurement that is not saved in a run."""
    (out / _MEASUREMENTS).mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-"
    directory = Path(tempfile.mkdtemp(prefix=stamp, dir=out / _MEASUREMENTS))
    directory.chmod(directory.parent.stat().st_mode)
    (directory / LOGS).mkdir()
    return directory


def _check_and_save(directory: Path, inputs: EvidenceInputs, options: MeasureOptions) -> Evidence:
    evidence = check_evidence(inputs, options.baseline, tolerance=options.tolerance)
    write_text(directory / MEASUREMENT_PAGE, render_html(evidence))
    write_text(directory / MEASUREMENT, evidence.as_json())
    return evidence


class _Host:
    def run(self, command: Command, on_line: process.OnLine, deadline: float | None = None) -> int:
        argv = ["sh", "-c", 'cd "$0" && exec "$@"', command.directory, *command.argv]
        return process.run(argv, on_line, deadline, command.env, seconds_to_stop=_SECONDS_TO_STOP)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """Do nothing: the files are already on this host."""


def _measure_in_container(
    install: Path,
    variant: Variant,
    engine: Engine,
    options: ProbeOptions,
    log: Path,
    progress: Progress,
) -> EvidenceInputs:
    prefix, toolchain = variant.prefix, load_toolchain(variant.toolchain or "")
    mpiexec = [f"{prefix}/bin/mpiexec"] if (install / "bin/mpiexec").exists() else []
    launcher = options.launcher or mpiexec

    def to_host_path(path: Path) -> Path | None:
        return install / path.relative_to(prefix) if path.is_relative_to(prefix) else None

    with _work_directory() as work, BuildLog(log, progress, None) as toolchain_log:
        toolchain_log.enter("measure")
        with engine.image(toolchain, toolchain_log) as image:
            header = _new_measurement(variant.name, "container", image.machine, engine.cores())
            if toolchain.is_hidden_by(prefix):
                reason = f"an install at {prefix} would hide the container's compilers"
                header.probes = skipped_probes(f"{reason}; deploy it, and use `measure --prefix`")
                return EvidenceInputs([header.name], measurements=[header])
            mpicc, env = f"{prefix}/bin/mpicc", node_environment(variant, toolchain, image)
            has_sysroot = toolchain.conda and toolchain.conda.glibc
            loader = conda_layout.on_sysroot_glibc(env["LD_LIBRARY_PATH"]) if has_sysroot else []
            with engine.container(image, {BUILD_DIR: work, prefix: install.resolve()}) as container:
                target = ProbeEnvironment(container, BUILD_DIR, mpicc, launcher, env, loader)
                return _run_probes(target, options, log, progress, to_host_path, header)


def node_environment(variant: Variant, toolchain: Toolchain, image: Image) -> dict[str, str]:
    """Return the variables with which the container stands in for a user's node."""
    compilers = toolchain.compilers
    env = _ONE_NODE | {"PATH": f"{variant.prefix}/bin:{image.path}"}
    # The wrappers name the users' compilers, which the toolchain may have under other names.
    env |= {"MPICH_CC": compilers.cc, "MPICH_CXX": compilers.cxx, "MPICH_FC": compilers.fc or ""}
    if toolchain.conda:
        # The install comes first, so that its own UCX wins over conda's.
        paths = [f"{variant.prefix}/lib", image.environment.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = ":".join([*filter(None, paths), conda_layout.LIBRARY_PATH])
    return env


def _new_measurement(
    name: str, where: Literal["container", "host"], machine: str, cores: int
) -> Measurement:
    """Return a measurement that records only when and where it was made, with no results yet."""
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


def _run_probes(
    target: ProbeEnvironment,
    options: ProbeOptions,
    log: Path,
    progress: Progress,
    to_host_path: Callable[[Path], Path | None],
    header: Measurement,
) -> EvidenceInputs:
    with log.open("a", encoding="utf-8", errors="backslashreplace") as stream:
        runner = ProbeRunner(target, options, stream, progress)
        measurement = header.model_copy(update={"probes": runner.run()})
    library = to_host_path(Path(runner.library)) if runner.library else None
    digest = file_digest(library) if library and library.is_file() else None
    loaded = filter(None, map(to_host_path, map(Path, runner.loaded)))
    measurement.library, measurement.library_sha256 = runner.library, digest
    measurement.glibc = runner.glibc
    measurement.libraries = _hash_libraries(library, loaded) if library and digest else None
    for table in runner.tables:
        table.source = measurement.name
    return EvidenceInputs([measurement.name], runner.tables, [measurement])


def _hash_libraries(library: Path, loaded: Iterable[Path]) -> dict[str, str]:
    """Hash the loaded libraries by absolute path, and `library`'s neighbours by relative path."""
    directory, digests = real_path(library).parent, {}
    neighbours = (path for path in walk(directory).files.values() if ".so" in path.name)
    for path in sorted({*neighbours, *map(real_path, loaded)}):
        with suppress(OSError):
            name = path.relative_to(directory) if path.is_relative_to(directory) else path
            digests[as_text(name)] = file_digest(path)
    return digests
