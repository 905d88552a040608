"""Run the command as a user does, and hold what it gives against a target."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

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


def built(variant: object) -> dict[str, Any]:
    """The audit of a real build, which comes from the cache after the first time."""
    return mpiaudit("build", "--variant", variant, "--out", WORK)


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
