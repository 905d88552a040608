"""A measurement, kept in a folder with its log and its page."""

import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from auditor.build.engines.base import Engine
from auditor.build.progress import Progress
from auditor.build.run_folder import LOGS, MEASUREMENT, MEASUREMENT_PAGE
from auditor.document import INSTALL
from auditor.files import write_text
from auditor.report.evidence import render_html
from auditor.runtime import measure
from auditor.runtime.document import Evidence
from auditor.runtime.evidence import Gathered, check_baseline, judge
from auditor.runtime.probing import ProbeOptions
from auditor.spec.variant import Variant

LOG = f"{LOGS}/measure.log"
_OUTSIDE_RUNS = "measurements"


@dataclass(frozen=True)
class Asked:
    options: ProbeOptions = field(default_factory=ProbeOptions)
    baseline: Gathered | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        # Now, since to refuse it afterwards would throw away the measurement.
        if self.baseline:
            check_baseline(self.baseline)


def measure_run(
    run: Path, folder: Path, variant: Variant, engine: Engine, asked: Asked, progress: Progress
) -> Evidence:
    """The results go into `folder`, which is usually the run."""
    (folder / LOGS).mkdir(exist_ok=True)
    install, log = run / INSTALL, folder / LOG
    found = measure.in_container(install, variant, engine, asked.options, log, progress)
    return _kept(folder, found, asked)


def measure_prefix(
    prefix: Path, out: Path, asked: Asked, progress: Progress
) -> tuple[Path, Evidence]:
    measure.compiler_in(prefix)
    folder = new_folder(out)
    found = measure.on_host(prefix, asked.options, folder / LOG, progress)
    return folder, _kept(folder, found, asked)


def new_folder(out: Path) -> Path:
    """For a measurement that does not go into a run."""
    (out / _OUTSIDE_RUNS).mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-"
    folder = Path(tempfile.mkdtemp(prefix=stamp, dir=out / _OUTSIDE_RUNS))
    folder.chmod(folder.parent.stat().st_mode)
    (folder / LOGS).mkdir()
    return folder


def _kept(folder: Path, found: Gathered, asked: Asked) -> Evidence:
    result = judge(found, asked.baseline, tolerance=asked.tolerance)
    write_text(folder / MEASUREMENT_PAGE, render_html(result))
    write_text(folder / MEASUREMENT, result.as_json())
    return result
