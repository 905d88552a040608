"""Compare a full audit's time with other tools in the same run, and check its peak memory."""

import subprocess
import sys
import sysconfig
import tempfile
from math import ceil
from pathlib import Path
from statistics import median

import packages
from common import MPIAUDIT, VARIANTS, WORK, Targets, build, compile_bytecode, time_command

RUNS = 5
HUGE_BYTES = 1.7e9
MAX_MEMORY = 300e6
SHA256 = ("openssl", "dgst", "-sha256")
CUBLOATY = MPIAUDIT.with_name("cubloaty")


def compare_with(
    targets: Targets, path: Path, tool: str, argv: tuple[object, ...], max_ratio: float
) -> int:
    """Check the audit's time against the tool's, and return the audit's peak memory."""
    outputs = ("--json", WORK / "speed.json", "--html", WORK / "speed.html")
    # The tools alternate. The first round only fills the page cache, and is discarded.
    rounds = [
        (time_command(MPIAUDIT, "audit", path, *outputs), time_command(*argv))
        for _ in range(RUNS + 1)
    ][1:]
    audit_s, tool_s = (median(row[side][0] for row in rounds) for side in (0, 1))
    text = f"{audit_s:.2f} s, {audit_s / tool_s:.2f} times {tool}'s {tool_s:.2f} s"
    targets.check(f"{path.name}, time", text, audit_s <= tool_s * max_ratio)
    return max(row[0][1] for row in rounds)


def compare_with_hash(targets: Targets, library: Path, max_ratio: float) -> None:
    peak = compare_with(targets, library, "openssl", (*SHA256, library), max_ratio)
    name = f"{library.name} of {library.stat().st_size:,} bytes, peak memory"
    targets.check(name, f"{peak / 1e6:.0f} MB", peak <= MAX_MEMORY)


def package(targets: Targets) -> None:
    path = packages.conda("mpich", "4.1.1", "h846660c_100")
    with tempfile.TemporaryDirectory() as directory:
        extract = ("micromamba", "package", "extract", path, Path(directory, "package"))
        compare_with(targets, path, "micromamba", extract, 5)


def system_libraries(targets: Targets) -> None:
    directory = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    script = f'find "$0" -type f -print0 | xargs -0 -n 200 -P "$(nproc)" {" ".join(SHA256)}'
    compare_with(targets, directory, "openssl", ("sh", "-c", script, directory), 6)


def nccl(targets: Targets) -> None:
    library = packages.nccl()
    compare_with_hash(targets, library, 1.8)
    compare_with(targets, library, "cubloaty", (CUBLOATY, library), 1 / 3)


def huge(targets: Targets) -> None:
    compare_with_hash(targets, huge_library(), 1.3)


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
    if not CUBLOATY.exists():
        sys.exit("cubloaty is missing. Run: pip install -e '.[benchmarks]'")
    compile_bytecode()
    targets = Targets()
    for benchmark in (package, system_libraries, nccl, huge):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark(targets)
    sys.exit(bool(targets.missed))
