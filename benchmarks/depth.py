"""Measure the cost of a lower yaksa depth, by running the probe on cpu-ucx at depths 3 and 2."""

import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

from common import WORK, Targets, mpiaudit

from auditor.rules.remedies.edits import SLOWDOWN

ROUNDS, TOLERANCE = 11, 0.3


def build_at_depth(depth: int) -> Path:
    override = f"mpich.yaksa_depth={depth}"
    audit = mpiaudit("build", "--variant", "cpu-ucx", "--set", override, "--out", WORK)
    return Path(audit["location"]["roots"][0]).parent


if __name__ == "__main__":
    targets, runs = Targets(), {depth: build_at_depth(depth) for depth in (3, 2)}
    times = defaultdict(lambda: defaultdict(list))
    for _, (depth, run) in product(range(ROUNDS), runs.items()):
        latency, packing, _ = mpiaudit("measure", run, "--ranks", 1)["results"]
        times["latency of 1 byte"][depth].append(latency["rows"][0]["latency_us"])
        for row in packing["rows"]:
            label = f"nested {row['depth']} deep, {row['blocks']} blocks"
            times[label][depth].append(row["time_us"])
    ratios = {}
    for label, by_depth in times.items():
        # Other work on the machine can only add time.
        deep, shallow = min(by_depth[3]), min(by_depth[2])
        ratios[label] = shallow / deep
        targets.check(label, f"{shallow:.2f} µs against {deep:.2f} µs, {ratios[label]:.2f}", None)
    for blocks, quoted in SLOWDOWN.items():
        ratio = ratios[f"nested 3 deep, {blocks} blocks"]
        is_near = abs(quoted / ratio - 1) <= TOLERANCE
        targets.check(f"quoted slowdown, {blocks} blocks", f"{quoted} against {ratio:.2f}", is_near)
    sys.exit(bool(targets.missed))
