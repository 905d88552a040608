"""What a lower yaksa depth costs: the probe, in turns, on cpu-ucx at depths 3 and 2."""

import sys
from collections import defaultdict
from pathlib import Path

from common import WORK, Targets, mpiaudit

from auditor.rules.remedies.edits import SLOWDOWN

TURNS, TOLERANCE = 11, 0.3


def run_of(depth: int) -> Path:
    asked = f"mpich.yaksa_depth={depth}"
    audit = mpiaudit("build", "--variant", "cpu-ucx", "--set", asked, "--out", WORK)
    return Path(audit["location"]["roots"][0]).parent


if __name__ == "__main__":
    targets, runs = Targets(), {depth: run_of(depth) for depth in (3, 2)}
    times = defaultdict(lambda: defaultdict(list))
    for depth, run in [*runs.items()] * TURNS:
        latency, packing, _ = mpiaudit("measure", run, "--ranks", 1)["results"]
        times["latency of 1 byte"][depth].append(latency["rows"][0]["latency_us"])
        for row in packing["rows"]:
            times[f"nested {row['depth']} deep, {row['blocks']} blocks"][depth].append(
                row["time_us"]
            )
    ratios = {}
    for what, by_depth in times.items():
        # Other work on the machine can only add time.
        deep, shallow = min(by_depth[3]), min(by_depth[2])
        ratios[what] = shallow / deep
        targets.hold(what, f"{shallow:.2f} µs against {deep:.2f} µs, {ratios[what]:.2f}", None)
    for blocks, said in SLOWDOWN.items():
        found = ratios[f"nested 3 deep, {blocks} blocks"]
        is_near = abs(said / found - 1) <= TOLERANCE
        targets.hold(
            f"the remedy's figure for {blocks} blocks", f"{said} against {found:.2f}", is_near
        )
    sys.exit(bool(targets.missed))
