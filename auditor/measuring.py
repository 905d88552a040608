"""A measurement, kept in a folder with its log and its page."""

import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from auditor.build.builder import LOGS
from auditor.build.engines.base import Engine
from auditor.build.progress import Progress
from auditor.document import INSTALL
from auditor.files import write_text
from auditor.report.evidence import render_html
from auditor.runtime import measure
from auditor.runtime.document import Evidence
from auditor.runtime.evidence import MEASUREMENT, Gathered, check_baseline, judge
from auditor.runtime.probing import ProbeOptions
from auditor.spec.variant import Variant

LOG, PAGE = f"{LOGS}/measure.log", "measurement.html"
_OF_THIS_HOST = "measurements"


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
    run: Path, variant: Variant, engine: Engine, asked: Asked, progress: Progress
) -> Evidence:
    (run / LOGS).mkdir(exist_ok=True)
    found = measure.in_container(run / INSTALL, variant, engine, asked.options, run / LOG, progress)
    return _kept(run, found, asked)


def measure_prefix(
    prefix: Path, out: Path, asked: Asked, progress: Progress
) -> tuple[Path, Evidence]:
    measure.compiler_in(prefix)
    (out / _OF_THIS_HOST).mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-"
    folder = Path(tempfile.mkdtemp(prefix=stamp, dir=out / _OF_THIS_HOST))
    folder.chmod(folder.parent.stat().st_mode)
    (folder / LOGS).mkdir()
    found = measure.on_host(prefix, asked.options, folder / LOG, progress)
    return folder, _kept(folder, found, asked)


def _kept(folder: Path, found: Gathered, asked: Asked) -> Evidence:
    result = judge(found, asked.baseline, tolerance=asked.tolerance)
    write_text(folder / PAGE, render_html(result))
    write_text(folder / MEASUREMENT, result.as_json())
    return result
