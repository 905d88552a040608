"""Compare the time and memory for software trees of 20 and 200 copies of a real MPICH."""

import os
import shutil
import sys
from pathlib import Path
from time import monotonic

import packages
from common import WORK, Targets, compile_bytecode
from scale import audit_argv, peak_with_workers

FEW, MANY = 20, 200
MAX_TIME_RATIO, MAX_MEMORY_RATIO = 12, 1.5
MODULE = 'prepend_path("LD_LIBRARY_PATH", "{prefix}/lib")\n'


def make_tree(installs: int, template: Path) -> Path:
    """The copies are hard links. Each is still read and checked by itself."""
    root = WORK / f"software-{installs}"
    shutil.rmtree(root, ignore_errors=True)
    (root / "modules/mpich").mkdir(parents=True)
    for number in range(installs):
        prefix = root / f"mpich/{number}"
        shutil.copytree(template, prefix, symlinks=True, copy_function=os.link)
        (root / f"modules/mpich/{number}.lua").write_text(MODULE.format(prefix=prefix))
    return root


def measure(tree: Path) -> tuple[float, int]:
    start = monotonic()
    peak = peak_with_workers(audit_argv(tree))
    return monotonic() - start, peak


if __name__ == "__main__":
    compile_bytecode()
    targets, template = Targets(), WORK / "wheel/mpich-5.0.2.data/data"
    shutil.unpack_archive(packages.wheel("mpich", "5.0.2"), WORK / "wheel", "zip")
    (few_s, few_peak), (many_s, many_peak) = (measure(make_tree(n, template)) for n in (FEW, MANY))
    text = f"{many_s:.1f} s, {many_s / few_s:.1f} times the {few_s:.1f} s of {FEW}"
    targets.check(f"{MANY} installs, time", text, many_s <= few_s * MAX_TIME_RATIO)
    text = f"{many_peak / 1e6:.0f} MB, {many_peak / few_peak:.2f} times the {few_peak / 1e6:.0f} MB"
    targets.check(f"{MANY} installs, memory", text, many_peak <= few_peak * MAX_MEMORY_RATIO)
    sys.exit(bool(targets.missed))
