"""Check forecasts and size fixes against real builds. Arguments select variants by name."""

import sys
import time
from pathlib import Path
from typing import Any

from common import VARIANTS, WORK, Targets, build, file_named, mpiaudit

NEVER_BUILT = "cuda11.2-bloated"
EVERY_VARIANT = [
    NEVER_BUILT,
    "cpu-ucx",
    "cuda11.2",
    "cuda12.9",
    "rocm5.2",
    "rocm5.7",
    *sorted(VARIANTS.glob("*.yaml")),
]


def forecast(variant: object) -> dict[str, Any]:
    return mpiaudit("forecast", "--variant", variant, "--out", WORK)


def check_without_building(targets: Targets) -> None:
    start = time.monotonic()
    predicted = forecast(NEVER_BUILT)
    seconds, size = time.monotonic() - start, predicted["library_bytes"]
    text = f"{size:,} ({predicted['low']:,} to {predicted['high']:,})"
    targets.check(f"{NEVER_BUILT}, size", text, 1.6e9 <= size <= 2e9)
    speedup = predicted["compile_seconds"] / seconds
    text = f"{seconds:.0f} s, 1/{speedup:.1f} of the {predicted['compile_seconds']:.0f} s predicted"
    targets.check(f"{NEVER_BUILT}, time", text, speedup > 20)


def check_against_build(targets: Targets, variant: object) -> None:
    predicted, audit = forecast(variant), build(variant)
    name, real = audit["variant"]["name"], file_named(audit, "libmpi.so")["bytes"]
    targets.near(f"{name}, size", predicted["library_bytes"], real, 0.10)
    text = f"{predicted['low']:,} to {predicted['high']:,}, in {predicted['seconds']:.0f} s"
    targets.check(f"{name}, range", text, predicted["low"] <= real <= predicted["high"])
    if predicted["archive_bytes"]:
        archive = file_named(audit, "libmpi.a")["bytes"]
        targets.near(f"{name}, archive", predicted["archive_bytes"], archive, None)
    make = next(step for step in audit["provenance"]["steps"] if step["phase"] == "make")
    targets.near(f"{name}, seconds of make", predicted["compile_seconds"], make["seconds"], None)
    if audit["remedies"]["steps"]:
        slim = WORK / f"{name}-slim.yaml"
        install = audit["location"]["roots"][0]
        plan = mpiaudit("audit", install, "--variant", variant, "--suggest", slim)["remedies"]
        rebuilt, last = build(slim)["remedies"], plan["steps"][-1]
        steps = ", ".join(step["id"] for step in plan["steps"])
        for key, tolerance in (("library_bytes", 0.15), ("install_bytes", None)):
            targets.near(f"{name}, {key} after {steps}", last[key], rebuilt[key], tolerance)


if __name__ == "__main__":
    targets = Targets()
    for variant in EVERY_VARIANT:
        if sys.argv[1:] and Path(variant).name.removesuffix(".yaml") not in sys.argv[1:]:
            continue
        if variant == NEVER_BUILT:
            check_without_building(targets)
        else:
            check_against_build(targets, variant)
    sys.exit(bool(targets.missed))
