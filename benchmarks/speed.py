"""Compare a full audit's time with other tools in the same run, and check its peak memory."""

import shutil
import subprocess
import sys
import tempfile
from math import ceil
from pathlib import Path
from statistics import median

import packages
from common import MPIAUDIT, VARIANTS, WORK, Targets, build, compile_bytecode, time_command

RUNS = 5
HUGE_BYTES = 1.7e9
MAX_MEMORY = 300e6


def compare_with(targets: Targets, library: Path, tool: list[str], max_ratio: float) -> None:
    outputs = ("--json", WORK / "speed.json", "--html", WORK / "speed.html")
    # The tools alternate. The first round only fills the page cache, and is discarded.
    rounds = [
        (time_command(MPIAUDIT, "audit", library, *outputs), time_command(*tool, library))
        for _ in range(RUNS + 1)
    ][1:]
    audit_s, tool_s = (median(row[side][0] for row in rounds) for side in (0, 1))
    name = f"{library.name} of {library.stat().st_size:,} bytes"
    text = f"{audit_s:.2f} s, {audit_s / tool_s:.2f} times {Path(tool[0]).name}'s {tool_s:.2f} s"
    targets.check(f"{name}, time", text, audit_s <= tool_s * max_ratio)
    peak = max(row[0][1] for row in rounds)
    targets.check(f"{name}, peak memory", f"{peak / 1e6:.0f} MB", peak <= MAX_MEMORY)


def huge_library() -> Path:
    """Link a real libmpi's yaksa with many renamed copies of its CUDA objects."""
    library = WORK / "huge/libmpi.so.12"
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    archive = Path(build(VARIANTS / "cuda11.2-wide.yaml")["location"]["roots"][0], "lib/libmpi.a")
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
        # An archive's objects are compiled for a program, and assume that all data is local.
        Path(directory, "local").write_text("{ local: *; };")
        local_data = ("--version-script=local", "--defsym=stderr=_DYNAMIC")
        run("ld", "-shared", "-z", "muldefs", *local_data, *on_cpu, *copies, "-o", "linked")
        Path(directory, "linked").rename(library)
    return library


if __name__ == "__main__":
    cubloaty = shutil.which("cubloaty", path=MPIAUDIT.parent)
    if not cubloaty:
        sys.exit("cubloaty is missing. Run: pip install -e '.[benchmarks]'")
    compile_bytecode()
    targets = Targets()
    compare_with(targets, packages.nccl(), [cubloaty], 1 / 3)
    compare_with(targets, huge_library(), ["openssl", "dgst", "-sha256"], 2)
    sys.exit(bool(targets.missed))
