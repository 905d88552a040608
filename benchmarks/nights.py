"""A night on which nothing changed, a night with a regression, and the site of a year."""

import os
import shutil
import sys
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

from common import WORK, Targets, built, compile_bytecode, mpiaudit

from auditor.core.model.audit import Audit
from auditor.core.model.history import Night
from auditor.workflows.matrix.history import SITE, History
from auditor.workflows.matrix.record import record_result
from auditor.workflows.matrix.spool import result_for

MAX_SECONDS_A_CELL, MAX_SECONDS_A_SITE = 5, 10
NIGHTS, DISTINCT_NIGHTS, CELLS = 365, 20, 12
OUT = WORK / "nights"
targets = Targets()


def timed(*arguments: object) -> tuple[float, dict[str, Any]]:
    began = time.monotonic()
    result = mpiaudit(*arguments)
    return time.monotonic() - began, result


def real_nights() -> None:
    matrix = OUT / "three.yaml"
    axes = "matrix:\n  variant: [cpu-ucx, cuda11.2, rocm5.2]\n"
    matrix.write_text(axes)
    mpiaudit("matrix", matrix, "--out", OUT)
    turns = [timed("matrix", matrix, "--out", OUT, "--jobs", 1) for _ in range(3)]
    seconds, night = median(seconds for seconds, _ in turns), turns[-1][1]
    cached = [cell["measures"]["cached"] for cell in night["cells"]]
    targets.equal("nothing changed, from the cache", cached, [True] * 3)
    each = seconds / len(cached)
    targets.hold(
        "nothing changed, one cell at a time", f"{each:.1f} s a cell", each <= MAX_SECONDS_A_CELL
    )

    matrix.write_text(axes + "  include: [{variant: cuda11.2, gpu.compress: false}]\n")
    cells = mpiaudit("matrix", matrix, "--out", OUT)["cells"]
    targets.equal("a regression", [cell["verdict"] for cell in cells], ["pass", "fail", "pass"])
    inputs = [each["name"] for each in cells[1]["baseline"]["inputs"]]
    targets.equal("its input", inputs, ["gpu.compress"])
    reason = " ".join(cells[1]["reasons"])
    targets.hold("its reason", reason, "no longer compressed" in reason)


def grown(audit: Audit, extra: int) -> Audit:
    largest = max(audit.files, key=lambda file: file.bytes)
    larger = largest.model_copy(update={"bytes": largest.bytes + extra, "sha256": f"{extra:064}"})
    return audit.model_copy(update={"files": [larger if f is largest else f for f in audit.files]})


def generate(site: Path, audit: Audit, numbers: range) -> None:
    """Through the code that real nights take, until they repeat. Each cell regresses once."""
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
            regression = 50_000_000 * (number == index + 1)
            made = grown(audit, 2_000_000 * index + 5_000 * number + regression)
            record_result(history, name, result_for(cell, {}, "", "pass", []), made)


def year() -> None:
    audit, site = Audit.model_validate(built("cpu-ucx")), OUT / "year" / SITE
    generate(site, audit, range(NIGHTS - 1))
    seconds, _ = timed("history", "report", site)
    targets.hold("every page, from nothing", f"{seconds:.1f} s", seconds <= MAX_SECONDS_A_SITE)
    generate(OUT / "tonight", audit, range(NIGHTS - 1, NIGHTS))
    seconds, night = timed("history", "merge", OUT / "tonight", "--into", site)
    is_judged = all(cell["baseline"] for cell in night["cells"])
    told = f"night {NIGHTS} of {CELLS} cells judged, and the site updated"
    targets.hold(told, f"{seconds:.1f} s", is_judged and seconds <= MAX_SECONDS_A_SITE)


if __name__ == "__main__":
    compile_bytecode()
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    for part in (real_nights, year):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
    sys.exit(bool(targets.missed))
