"""Benchmark a night without changes, a night with a regression, and a year's site."""

import os
import shutil
import sys
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

from common import WORK, Targets, build, compile_bytecode, mpiaudit

from auditor.core.model.audit import Audit
from auditor.core.model.history import Night
from auditor.workflows.matrix.history import SITE, History
from auditor.workflows.matrix.record import record_result
from auditor.workflows.matrix.spool import result_for

MAX_SECONDS_PER_CELL, MAX_SECONDS_PER_SITE = 5, 10
NIGHTS, DISTINCT_NIGHTS, CELLS = 365, 20, 12
OUT = WORK / "nights"
targets = Targets()


def time_mpiaudit(*arguments: object) -> tuple[float, dict[str, Any]]:
    start = time.monotonic()
    result = mpiaudit(*arguments)
    return time.monotonic() - start, result


def real_nights() -> None:
    matrix = OUT / "three.yaml"
    axes = "matrix:\n  variant: [cpu-ucx, cuda11.2, rocm5.2]\n"
    matrix.write_text(axes)
    mpiaudit("matrix", matrix, "--out", OUT)
    rounds = [time_mpiaudit("matrix", matrix, "--out", OUT, "--jobs", 1) for _ in range(3)]
    seconds, night = median(seconds for seconds, _ in rounds), rounds[-1][1]
    cached = [cell["measures"]["cached"] for cell in night["cells"]]
    targets.equal("nothing changed, from the cache", cached, [True] * 3)
    mean = seconds / len(cached)
    targets.check("nothing changed, serial", f"{mean:.1f} s per cell", mean <= MAX_SECONDS_PER_CELL)

    matrix.write_text(axes + "  include: [{variant: cuda11.2, gpu.compress: false}]\n")
    cells = mpiaudit("matrix", matrix, "--out", OUT)["cells"]
    targets.equal("a regression", [cell["verdict"] for cell in cells], ["pass", "fail", "pass"])
    inputs = [change["name"] for change in cells[1]["baseline"]["inputs"]]
    targets.equal("changed input", inputs, ["gpu.compress"])
    reason = " ".join(cells[1]["reasons"])
    targets.check("reason", reason, "no longer compressed" in reason)


def grow_largest_file(audit: Audit, extra: int) -> Audit:
    largest = max(audit.files, key=lambda file: file.bytes)
    larger = largest.model_copy(update={"bytes": largest.bytes + extra, "sha256": f"{extra:064}"})
    return audit.model_copy(update={"files": [larger if f is largest else f for f in audit.files]})


def generate_nights(site: Path, audit: Audit, numbers: range) -> None:
    """Record the first nights as `matrix` would, and copy the rest. Each cell regresses once."""
    history, cells = History(site), [f"cell{number}" for number in range(CELLS)]
    names = []
    for number in numbers:
        started = audit.created + timedelta(days=number)
        name = f"{started:%Y-%m-%d}"
        history.save_night(Night(matrix="year", night=name, started=started, cells=cells))
        names.append(name)
        for index, cell in enumerate(cells):
            if len(names) > DISTINCT_NIGHTS:
                earlier = history.directory(names[-1 - DISTINCT_NIGHTS], cell)
                shutil.copytree(earlier, history.directory(name, cell), copy_function=os.link)
                continue
            regression = 50_000_000 if number == index + 1 else 0
            grown = grow_largest_file(audit, 2_000_000 * index + 5_000 * number + regression)
            record_result(history, name, result_for(cell, {}, "", "pass", []), grown)


def year() -> None:
    audit, site = Audit.model_validate(build("cpu-ucx")), OUT / "year" / SITE
    generate_nights(site, audit, range(NIGHTS - 1))
    seconds, _ = time_mpiaudit("history", "report", site)
    targets.check("every page, from scratch", f"{seconds:.1f} s", seconds <= MAX_SECONDS_PER_SITE)
    generate_nights(OUT / "latest", audit, range(NIGHTS - 1, NIGHTS))
    seconds, night = time_mpiaudit("history", "merge", OUT / "latest", "--into", site)
    has_baseline = all(cell["baseline"] for cell in night["cells"])
    label = f"night {NIGHTS} of {CELLS} cells compared, and the site updated"
    targets.check(label, f"{seconds:.1f} s", has_baseline and seconds <= MAX_SECONDS_PER_SITE)


if __name__ == "__main__":
    compile_bytecode()
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    for benchmark in (real_nights, year):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
    sys.exit(bool(targets.missed))
