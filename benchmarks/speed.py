"""A full audit's time against other tools in the same run, and its peak memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import packages
from common import MPIAUDIT, VARIANTS, WORK, Targets, built

RUNS = 5
HUGE_BYTES = 1.7e9
MOST_MEMORY = 300e6


def timed(*argv: object) -> tuple[float, int]:
    """Seconds and peak resident bytes."""
    began = time.monotonic()
    child = subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"{argv[0]} failed")
    return time.monotonic() - began, usage.ru_maxrss * 1024


def race(targets: Targets, library: Path, rival: list[object], most: float) -> None:
    outputs = ("--json", WORK / "speed.json", "--html", WORK / "speed.html")
    # In turns, and the first round only fills the page cache.
    rounds = [
        (timed(MPIAUDIT, "audit", library, *outputs), timed(*rival, library))
        for _ in range(RUNS + 1)
    ][1:]
    ours, theirs = (median(each[side][0] for each in rounds) for side in (0, 1))
    name = f"{library.name} of {library.stat().st_size:,} bytes"
    found = f"{ours:.2f} s, {ours / theirs:.2f} times {Path(str(rival[0])).name}'s {theirs:.2f} s"
    targets.hold(f"{name}, time", found, ours <= theirs * most)
    peak = max(each[0][1] for each in rounds)
    targets.hold(f"{name}, peak memory", f"{peak / 1e6:.0f} MB", peak <= MOST_MEMORY)


def huge_library() -> Path:
    """A real libmpi's objects, with its CUDA ones again and again under new names."""
    library = WORK / "huge/libmpi.so.12"
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    install = Path(built(VARIANTS / "cuda11.2-wide.yaml")["location"]["roots"][0])
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:

        def run(*argv: object) -> str:
            words = list(map(str, argv))
            return subprocess.check_output(words, cwd=scratch, text=True)

        archive = install / "lib/libmpi.a"
        members = run("ar", "t", archive).split()
        kernels = [name for name in members if name.startswith("yaksuri_cudai_pup_")]
        run("ar", "x", archive, *kernels)
        run("ld", "-r", *kernels, "-o", "kernels.o")
        listing = run("nm", "--defined-only", "--format=just-symbols", "kernels.o")
        names = {name for name in listing.split() if "yaksuri_" in name}
        missing = HUGE_BYTES - (install / "lib/libmpi.so").stat().st_size
        copies = [
            f"copy{n}"
            for n in range(round(missing / Path(scratch, "kernels.o").stat().st_size + 0.5))
        ]
        for copy in copies:
            Path(scratch, "names").write_text("".join(f"{n} {n}.{copy}\n" for n in names))
            run("objcopy", "--redefine-syms=names", "kernels.o", f"{copy}.o")
        # An archive's objects are not position-independent, so they make a program.
        whole = ("--whole-archive", archive, *(f"{copy}.o" for copy in copies))
        run("ld", "--unresolved-symbols=ignore-all", "-z", "muldefs", "-e0", *whole, "-o", "linked")
        Path(scratch, "linked").rename(library)
    return library


if __name__ == "__main__":
    cubloaty = shutil.which("cubloaty", path=MPIAUDIT.parent)
    if not cubloaty:
        sys.exit("cubloaty is missing. Run: pip install -e '.[benchmarks]'")
    targets = Targets()
    race(targets, packages.nccl(), [cubloaty], 1 / 3)
    race(targets, huge_library(), ["openssl", "dgst", "-sha256"], 2)
    sys.exit(bool(targets.missed))
