"""A full audit's time against other tools in the same run, and its peak memory."""

import shutil
import subprocess
import sys
import tempfile
from math import ceil
from pathlib import Path
from statistics import median

import packages
from common import MPIAUDIT, VARIANTS, WORK, Targets, built, compile_bytecode, timed

RUNS = 5
HUGE_BYTES = 1.7e9
MAX_MEMORY = 300e6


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
    targets.hold(f"{name}, peak memory", f"{peak / 1e6:.0f} MB", peak <= MAX_MEMORY)


def huge_library() -> Path:
    """A real libmpi's yaksa, with its CUDA objects again and again under new names."""
    library = WORK / "huge/libmpi.so.12"
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    archive = Path(built(VARIANTS / "cuda11.2-wide.yaml")["location"]["roots"][0], "lib/libmpi.a")
    with tempfile.TemporaryDirectory(dir=library.parent) as directory:

        def run(*argv: object) -> list[str]:
            return subprocess.check_output(list(map(str, argv)), cwd=directory, text=True).split()

        members = run("ar", "t", archive)
        on_cpu, on_gpu = (
            [name for name in members if name.startswith(f"yaksuri_{backend}_pup_")]
            for backend in ("seqi", "cudai")
        )
        run("ar", "x", archive, *on_cpu, *on_gpu)
        run("ld", "-r", *on_gpu, "-o", "kernels.o")
        defined = run("nm", "--defined-only", "--format=just-symbols", "kernels.o")
        names = {name for name in defined if "yaksuri_" in name}
        times = ceil(HUGE_BYTES / Path(directory, "kernels.o").stat().st_size)
        copies = [f"copy{number}" for number in range(times)]
        for copy in copies:
            Path(directory, "names").write_text("".join(f"{n} {n}.{copy}\n" for n in names))
            run("objcopy", "--redefine-syms=names", "kernels.o", copy)
        # An archive's objects are compiled for a program, and take all data to be their own.
        Path(directory, "local").write_text("{ local: *; };")
        own_data = ("--version-script=local", "--defsym=stderr=_DYNAMIC")
        run("ld", "-shared", "-z", "muldefs", *own_data, *on_cpu, *copies, "-o", "linked")
        Path(directory, "linked").rename(library)
    return library


if __name__ == "__main__":
    cubloaty = shutil.which("cubloaty", path=MPIAUDIT.parent)
    if not cubloaty:
        sys.exit("cubloaty is missing. Run: pip install -e '.[benchmarks]'")
    compile_bytecode()
    targets = Targets()
    race(targets, packages.nccl(), [cubloaty], 1 / 3)
    race(targets, huge_library(), ["openssl", "dgst", "-sha256"], 2)
    sys.exit(bool(targets.missed))
