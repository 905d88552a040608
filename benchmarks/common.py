"""Helpers that run mpiaudit as a user would, and check its results against targets."""

import compileall
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from auditor.build.engines import choose_engine
from auditor.build.engines.base import Engine
from auditor.build.image import Image
from auditor.build.log import BuildLog, Progress
from auditor.build.plan import Plan, plan_for
from auditor.spec.load import load_variant

WORK = Path(__file__).parents[1] / "mpiaudit-out/benchmarks"
VARIANTS = Path(__file__).with_name("variants")
MPIAUDIT = Path(sys.executable).with_name("mpiaudit")


def mpiaudit(*arguments: object) -> dict[str, Any]:
    """Run the command and return its JSON, whether the verdict is pass or fail."""
    argv = [MPIAUDIT, *map(str, arguments), "--json", "-"]
    process = subprocess.run(argv, capture_output=True, text=True)
    if process.returncode > 1:
        sys.exit(process.stderr)
    return json.loads(process.stdout)


def time_command(*argv: object) -> tuple[float, int]:
    """Return the command's run time in seconds, and its peak resident memory in bytes."""
    start = time.monotonic()
    child = subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"{argv[0]} failed")
    return time.monotonic() - start, usage.ru_maxrss * 1024


def compile_bytecode() -> None:
    """pip compiles what it installs, but not an editable checkout."""
    compileall.compile_dir(Path(__file__).parents[1] / "auditor", quiet=1)
    # Templates are compiled by the first run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def build(variant: object) -> dict[str, Any]:
    """Return the audit of a real build. The build is cached after the first time."""
    return mpiaudit("build", "--variant", variant, "--out", WORK)


@contextmanager
def open_toolchain(variant: str) -> Iterator[tuple[Plan, Engine, Image, BuildLog]]:
    """Create the variant's toolchain if necessary, so that no timing includes that work."""
    plan = plan_for(load_variant(variant))
    engine = choose_engine(os.environ.get("MPIAUDIT_ENGINE", "auto"), plan.toolchain)
    WORK.mkdir(parents=True, exist_ok=True)
    with (
        BuildLog(WORK / "toolchain.log", Progress(), None) as log,
        engine.image(plan.toolchain, log) as image,
    ):
        yield plan, engine, image, log


def file_named(audit: dict[str, Any], name: str) -> dict[str, Any]:
    return next(file for file in audit["files"] if Path(file["path"]).name.startswith(name))


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def check(self, label: str, actual: str, is_met: bool | None) -> None:
        """Print a result. `is_met` is None for a figure that has no target."""
        if is_met is False:
            self.missed += 1
        mark = {True: "ok", False: "MISSED", None: ""}[is_met]
        sys.stdout.write(f"{mark:7}{label}: {actual}\n")
        sys.stdout.flush()

    def equal(self, label: str, actual: object, expected: object) -> None:
        text = f"{actual}" if actual == expected else f"{actual}, not {expected}"
        self.check(label, text, actual == expected)

    def near(self, label: str, actual: float, real: float, tolerance: float | None) -> None:
        error = actual / real - 1
        is_met = None if tolerance is None else abs(error) <= tolerance
        self.check(label, f"{actual:,.0f} against {real:,.0f} ({error:+.1%})", is_met)
