"""Check `slim` on real libraries, with the vendors' tools as oracles."""

import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import packages
from common import (
    MPIAUDIT,
    VARIANTS,
    WORK,
    Targets,
    build,
    compile_bytecode,
    file_named,
    mpiaudit,
    time_command,
)
from speed import MAX_MEMORY, RUNS, huge_library

from auditor.core.files import file_digest, remove_tree
from auditor.formats import ar, elf
from auditor.formats.gpu import fatbin
from auditor.inventory.scan import opened

COPY = WORK / "slim/copy"
PREDICTION_TOLERANCE = 0.05
targets = Targets()


def slim(name: str, path: Path, keep: str, codec: str = "lz4") -> int:
    """Slim a file to COPY, check both predictions of its size, and return the size."""
    remove_tree(COPY)
    command = ("slim", path, "--keep", keep, "--codec", codec)
    (predicted,) = mpiaudit(*command, "--dry-run")["files"]
    mpiaudit(*command, "--to", COPY)
    size = COPY.stat().st_size
    targets.equal(f"{name}, the dry run's size", predicted["bytes_after"], size)
    for advice in mpiaudit("audit", path, f"--set=gpu.archs=[{keep}]")["gpu_advice"]:
        ways = {way["id"]: way["bytes"] for way in advice["ways"]}
        if codec == "lz4":
            advised = ways.get("slim") or ways["compress"]
            targets.near(f"{name}, the audit's size", advised, size, PREDICTION_TOLERANCE)
    return size


def cubins(library: Path, arch: str) -> Counter[str]:
    with tempfile.TemporaryDirectory(dir=WORK) as directory:
        extract = (packages.cuda_tool("cuobjdump"), "-all", "-xelf", "all", library)
        subprocess.run(extract, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        return Counter(map(file_digest, Path(directory).glob(f"*.{arch}.cubin")))


def nvidia_library(name: str, library: Path, limit: int) -> None:
    size = slim(name, library, "sm_90")
    targets.check(f"{name}, size", f"{library.stat().st_size:,} to {size:,}", size <= limit)
    before, after = cubins(library, "sm_90"), cubins(COPY, "sm_90")
    targets.check(f"{name}, identical cubins", f"{after.total()}", bool(after) and before == after)


def third_parties() -> None:
    nvidia_library("NCCL", packages.nccl(), 75_000_000)
    mvapich = packages.conda_prefix("mvapich=4.1=shs_cuda_h2427944_3")
    nvidia_library("MVAPICH", (mvapich / "lib/libmpi.so").resolve(), 24_500_000)
    rocrand = packages.debian_file("librocrand1", "librocrand.so.1.1")
    size = slim("rocRAND", rocrand, "gfx90a")
    targets.check("rocRAND, size", f"{rocrand.stat().st_size:,} to {size:,}", None)
    for target in ("gfx90a:xnack+", "gfx90a:xnack-"):
        before, after = unbundle(rocrand, target), unbundle(COPY, target)
        targets.check(
            f"rocRAND, {target} unbundles", f"{len(after):,} bytes", before == after != b""
        )


def unbundle(library: Path, target: str) -> bytes:
    bundle, code = WORK / "slim/bundle", WORK / "slim/code"
    with opened(library) as region:
        bundle.write_bytes(elf.section_bytes(elf.read_elf(region), ".hip_fatbin"))
    files = (
        f"--input={bundle}",
        f"--output={code}",
        f"--targets=hipv4-amdgcn-amd-amdhsa--{target}",
    )
    subprocess.run(("clang-offload-bundler-15", "--unbundle", "--type=o", *files), check=True)
    return code.read_bytes()


def gpu_sections(archive: Path) -> list[bytes]:
    with opened(archive) as region:
        objects = (elf.read_elf(m.data) for m in ar.members(region) if elf.is_elf(m.data))
        sections = (elf.section_bytes(each, name) for each in objects for name in fatbin.SECTIONS)
        return list(filter(None, sections))


def real_build() -> None:
    install = Path(build(VARIANTS / "cuda11.2-wide.yaml")["location"]["roots"][0])
    archive, pruned = install / "lib/libmpi.a", WORK / "slim/nvprune.a"
    slim("libmpi.a", archive, "sm_80", "none")
    nvprune = (packages.cuda_tool("nvprune"), "-gencode=arch=compute_80,code=sm_80")
    subprocess.run((*nvprune, archive, "-o", pruned), check=True)
    ours, theirs = gpu_sections(COPY), gpu_sections(pruned)
    same = sum(map(bytes.__eq__, ours, theirs))
    is_met = bool(ours) and ours == theirs
    targets.check("libmpi.a, GPU sections equal to nvprune's", f"{same} of {len(ours)}", is_met)

    slim("wide libmpi", (install / "lib/libmpi.so").resolve(), "sm_70,sm_80")
    remove_tree(COPY)
    slimmed = file_named(mpiaudit("slim", install, "--variant=cuda11.2", "--to", COPY), "libmpi.so")
    probes = measure_instead_of(install, COPY)
    targets.equal("wide, slimmed, probes that did not pass", probes, {"device-buffers": "unknown"})
    rebuilt = file_named(build("cuda11.2"), "libmpi.so")
    targets.near("wide libmpi against a rebuild", slimmed["bytes_after"], rebuilt["bytes"], 0.1)


def measure_instead_of(install: Path, copy: Path) -> dict[str, str]:
    """Run the probes on the copy, in the install's container. Return those that do not pass."""
    run = WORK / "slim/run"
    remove_tree(run)
    shutil.copytree(install.parent, run, ignore=lambda *_: ["install", "debug"])
    copy.rename(run / "install")
    (measurement,) = mpiaudit("measure", run)["measurements"]
    is_copy = measurement["library_sha256"] == file_digest(run / "install/lib/libmpi.so")
    targets.check("wide, slimmed, the library that was measured", measurement["library"], is_copy)
    return {p["name"]: p["status"] for p in measurement["probes"] if p["status"] != "passed"}


def speed() -> None:
    library, rounds = huge_library(), []
    slim("huge", library, "sm_80")
    for _ in range(RUNS):
        remove_tree(COPY)
        slimming = time_command(MPIAUDIT, "slim", library, "--keep=sm_80", "--to", COPY)
        rounds.append((*slimming, time_command("openssl", "dgst", "-sha256", library)[0]))
    slim_s, hash_s = (median(row[column] for row in rounds) for column in (0, 2))
    name = f"{library.stat().st_size:,} bytes to {COPY.stat().st_size:,}"
    text = f"{slim_s:.2f} s, {slim_s / hash_s:.2f} times openssl's {hash_s:.2f} s"
    targets.check(f"{name}, time", text, slim_s <= 3 * hash_s)
    peak = max(row[1] for row in rounds)
    targets.check(f"{name}, peak memory", f"{peak / 1e6:.0f} MB", peak <= MAX_MEMORY)


if __name__ == "__main__":
    if not shutil.which("clang-offload-bundler-15"):
        sys.exit("clang-offload-bundler-15 is missing. Install clang-tools-15.")
    compile_bytecode()
    for benchmark in (third_parties, real_build, speed):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
    sys.exit(bool(targets.missed))
