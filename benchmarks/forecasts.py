"""Forecasts and remedies against real builds. Name variants to run only those."""

import sys
import time
from pathlib import Path
from typing import Any

from common import VARIANTS, WORK, Targets, built, file_named, mpiaudit

NEVER_BUILT = "cuda11.2-bloated"
EVERY_VARIANT = [NEVER_BUILT, "cpu-ucx", "cuda11.2", "rocm5.2", *sorted(VARIANTS.glob("*.yaml"))]


def forecast(variant: object) -> dict[str, Any]:
    return mpiaudit("forecast", "--variant", variant, "--out", WORK)


def too_long_to_build(targets: Targets) -> None:
    began = time.monotonic()
    told = forecast(NEVER_BUILT)
    took, size = time.monotonic() - began, told["library_bytes"]
    found = f"{size:,} ({told['low']:,} to {told['high']:,})"
    targets.hold(f"{NEVER_BUILT}, size", found, 1.6e9 <= size <= 2e9)
    times = told["compile_seconds"] / took
    found = f"{took:.0f} s, 1/{times:.1f} of the {told['compile_seconds']:.0f} s predicted"
    targets.hold(f"{NEVER_BUILT}, time", found, times > 20)


def against_its_build(targets: Targets, variant: object) -> None:
    told, audit = forecast(variant), built(variant)
    name, real = audit["variant"]["name"], file_named(audit, "libmpi.so")["bytes"]
    targets.near(f"{name}, size", told["library_bytes"], real, 0.10)
    found = f"{told['low']:,} to {told['high']:,}, in {told['seconds']:.0f} s"
    targets.hold(f"{name}, range", found, told["low"] <= real <= told["high"])
    if told["archive_bytes"]:
        archive = file_named(audit, "libmpi.a")["bytes"]
        targets.near(f"{name}, archive", told["archive_bytes"], archive, None)
    make = next(step for step in audit["provenance"]["steps"] if step["phase"] == "make")
    targets.near(
        f"{name}, seconds against all of make", told["compile_seconds"], make["seconds"], None
    )
    if audit["remedies"]["steps"]:
        slim = WORK / f"{name}-slim.yaml"
        install = audit["location"]["roots"][0]
        plan = mpiaudit("audit", install, "--variant", variant, "--suggest", slim)["remedies"]
        rebuilt, last = built(slim)["remedies"], plan["steps"][-1]
        steps = ", ".join(step["id"] for step in plan["steps"])
        targets.near(
            f"{name}, after {steps}", last["library_bytes"], rebuilt["library_bytes"], 0.15
        )
        targets.near(
            f"{name}, install after", last["install_bytes"], rebuilt["install_bytes"], None
        )


if __name__ == "__main__":
    targets = Targets()
    for each in EVERY_VARIANT:
        if sys.argv[1:] and Path(each).name.removesuffix(".yaml") not in sys.argv[1:]:
            continue
        if each == NEVER_BUILT:
            too_long_to_build(targets)
        else:
            against_its_build(targets, each)
    sys.exit(bool(targets.missed))
