"""Measure the overhead of `build`, and the time that ccache saves after a small patch."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import WORK, Targets, mpiaudit, open_toolchain

from auditor.build.workspace import place_sources

MAX_OVERHEAD, MAX_REBUILD_RATIO = 0.03, 1 / 5
HAS_TARGET = {"cpu-ucx": True, "cuda11.2": True, "rocm5.2": False}
# The text is random, so that no cache has seen the patched file.
PATCH = f"""\
--- a/src/util/mpir_strerror.c
+++ b/src/util/mpir_strerror.c
@@ -6,0 +7 @@
+const char MPIR_benchmark_mark[] = "{os.urandom(8).hex()}";
"""


def timed_build(variant: str, *options: object) -> tuple[float, dict[str, Any]]:
    start = time.monotonic()
    audit = mpiaudit("build", "--variant", variant, "--out", WORK, *options)
    return time.monotonic() - start, audit["provenance"]


def seconds_in(provenance: dict[str, Any], *phases: str) -> float:
    """Add up the time that MPICH and UCX spent in these phases."""
    return sum(step["seconds"] for step in provenance["steps"] if step["phase"].endswith(phases))


def main(variants: list[str]) -> int:
    targets, patch = Targets(), WORK / "small.patch"
    WORK.mkdir(parents=True, exist_ok=True)
    patch.write_text(PATCH)
    for variant in variants:
        with open_toolchain(variant) as (plan, _, _, log):
            # Fetch the sources first, so that no timing includes a download.
            with TemporaryDirectory() as scratch:
                place_sources(plan, Path(scratch), log)
            wall, first = timed_build(variant, "--rebuild")
        overhead = wall - seconds_in(first, "configure", "make", "install")
        text = f"{overhead:.1f} s of {wall:.0f} s, {overhead / wall:.1%}"
        targets.check(f"{variant}, overhead", text, overhead <= wall * MAX_OVERHEAD)
        wall, second = timed_build(variant, "--set", f"mpich.patches={patch}")
        before, after = seconds_in(first, "make"), seconds_in(second, "make")
        text = f"{after:.0f} s of {before:.0f} s, {after / before:.3f}; {wall:.0f} s in all"
        is_met = after <= before * MAX_REBUILD_RATIO if HAS_TARGET.get(variant) else None
        targets.check(f"{variant}, make after a patch", f"{text}; {second['ccache']}", is_met)
    return targets.missed


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:] or list(HAS_TARGET))))
