"""Run the command as a user does, and hold what it gives against a target."""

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
from auditor.build.engines.base import Engine, Image
from auditor.build.log import BuildLog, Progress
from auditor.build.plan import Plan, plan_for
from auditor.spec.load import load_variant

WORK = Path(__file__).parents[1] / "mpiaudit-out/benchmarks"
VARIANTS = Path(__file__).with_name("variants")
MPIAUDIT = Path(sys.executable).with_name("mpiaudit")


def mpiaudit(*arguments: object) -> dict[str, Any]:
    """Its JSON, whether the verdict is pass or fail."""
    argv = [MPIAUDIT, *map(str, arguments), "--json", "-"]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def timed(*argv: object) -> tuple[float, int]:
    """Seconds and peak resident bytes."""
    began = time.monotonic()
    child = subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"{argv[0]} failed")
    return time.monotonic() - began, usage.ru_maxrss * 1024


def compile_bytecode() -> None:
    """pip compiles what it installs, but not an editable checkout."""
    compileall.compile_dir(Path(__file__).parents[1] / "auditor", quiet=1)


def built(variant: object) -> dict[str, Any]:
    """The audit of a real build, which comes from the cache after the first time."""
    return mpiaudit("build", "--variant", variant, "--out", WORK)


@contextmanager
def toolchain_of(variant: str) -> Iterator[tuple[Plan, Engine, Image, BuildLog]]:
    """It is made if need be, so that no figure includes that."""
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

    def hold(self, what: str, found: str, is_met: bool | None) -> None:
        """None for a figure that has no target."""
        self.missed += is_met is False
        mark = {True: "ok", False: "MISSED", None: ""}[is_met]
        sys.stdout.write(f"{mark:7}{what}: {found}\n")
        sys.stdout.flush()

    def equal(self, what: str, found: object, expected: object) -> None:
        told = f"{found}" if found == expected else f"{found}, not {expected}"
        self.hold(what, told, found == expected)

    def near(self, what: str, found: float, real: float, tolerance: float | None) -> None:
        error = found / real - 1
        is_met = None if tolerance is None else abs(error) <= tolerance
        self.hold(what, f"{found:,.0f} against {real:,.0f} ({error:+.1%})", is_met)
