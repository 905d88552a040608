"""What `build` adds to a real build, and what ccache saves after a small patch."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import WORK, Targets, mpiaudit, toolchain_of

from auditor.build.workspace import place_sources

MAX_OVERHEAD, MAX_OF_FIRST = 0.03, 1 / 5
HAS_TARGET = {"cpu-ucx": True, "cuda11.2": True, "rocm5.2": False}
# A new text each time, so that no cache has seen this file.
PATCH = f"""\
--- a/src/util/mpir_strerror.c
+++ b/src/util/mpir_strerror.c
@@ -6,0 +7 @@
+const char MPIR_benchmark_mark[] = "{os.urandom(8).hex()}";
"""


def timed_build(variant: str, *options: object) -> tuple[float, dict[str, Any]]:
    began = time.monotonic()
    audit = mpiaudit("build", "--variant", variant, "--out", WORK, *options)
    return time.monotonic() - began, audit["provenance"]


def seconds_in(provenance: dict[str, Any], *phases: str) -> float:
    """MPICH's and UCX's together."""
    return sum(step["seconds"] for step in provenance["steps"] if step["phase"].endswith(phases))


def main(variants: list[str]) -> int:
    targets, patch = Targets(), WORK / "small.patch"
    WORK.mkdir(parents=True, exist_ok=True)
    patch.write_text(PATCH)
    for variant in variants:
        with toolchain_of(variant) as (plan, _, _, log):
            # Once beforehand, so that no figure includes a download.
            with TemporaryDirectory() as scratch:
                place_sources(plan, Path(scratch), log)
            wall, first = timed_build(variant, "--rebuild")
        outside = wall - seconds_in(first, "configure", "make", "install")
        found = f"{outside:.1f} s of {wall:.0f} s, {outside / wall:.1%}"
        targets.hold(f"{variant}, outside its tools", found, outside <= wall * MAX_OVERHEAD)
        wall, second = timed_build(variant, "--set", f"mpich.patches={patch}")
        before, after = seconds_in(first, "make"), seconds_in(second, "make")
        found = f"{after:.0f} s of {before:.0f} s, {after / before:.3f}; {wall:.0f} s in all"
        is_met = after <= before * MAX_OF_FIRST if HAS_TARGET.get(variant) else None
        targets.hold(f"{variant}, make after a patch", f"{found}; {second['ccache']}", is_met)
    return targets.missed


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:] or list(HAS_TARGET))))
