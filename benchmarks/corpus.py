"""Check audits of real packages against figures from readelf, nm and cuobjdump."""

import sys
from typing import Any

import packages
from common import Targets, file_named, mpiaudit

COMPONENT_TOLERANCE = 0.03
# Stored bytes and images, in .nv_fatbin and then in __nv_relfatbin.
NCCL = {
    "sm_60": [(19_465_624, 58), (18_962_696, 129)],
    "sm_61": [(19_650_744, 58), (19_144_904, 129)],
    "sm_70": [(18_355_672, 58), (17_317_528, 129)],
    "sm_80": [(18_305_848, 58), (17_455_344, 129)],
    "sm_90": [(34_303_936, 58), (30_718_776, 129)],
    "sm_100": [(41_050_704, 58), (35_990_160, 129)],
    "sm_100f": [(1_274_856, 20)],
    "sm_120": [(36_481_304, 58), (31_345_952, 129)],
    "compute_120": [(9_764_200, 56), (44_558_688, 129)],
}
ROCRAND = {
    "gfx803": 1_812_792,
    "gfx900:xnack-": 1_804_920,
    "gfx906:xnack-": 1_803_176,
    "gfx908:xnack-": 1_804_200,
    "gfx90a:xnack+": 1_716_600,
    "gfx90a:xnack-": 1_716_776,
    "gfx1030": 1_642_416,
}
targets = Targets()


def check_identity(name: str, audit: dict[str, Any], *expected: object) -> None:
    keys = ("version", "device", "max_vcis", "datatype_engine", "yaksa_depth")
    targets.equal(f"{name}, identity", tuple(audit["identity"][key] for key in keys), expected)


def check_library(name: str, file: dict[str, Any], size: int, yaksa: int) -> None:
    totals = {file["bytes"], *(sum(file[rows].values()) for rows in ("sections", "components"))}
    targets.equal(f"{name}, bytes and the sums of its rows", totals, {size})
    targets.near(f"{name}, yaksa", file["components"]["yaksa"], yaksa, COMPONENT_TOLERANCE)


def count_routines(file: dict[str, Any]) -> int:
    return sum(level["symbols"] for level in file["yaksa_levels"])


def conda() -> None:
    old = mpiaudit("audit", packages.conda("mpich", "4.2.3", "h1a8bee6_104"))
    new = mpiaudit("audit", packages.conda("mpich", "5.0.2", "h76636b3_0"))
    check_identity("conda 4.2.3", old, "4.2.3", "ch4:ofi ucx", 64, "yaksa", 3)
    check_identity("conda 5.0.2", new, "5.0.2", "ch4:ucx ofi", 64, "yaksa", 2)
    before, after = file_named(old, "libmpi.so"), file_named(new, "libmpi.so")
    check_library("conda 4.2.3", before, 49_392_280, 39_643_081)
    check_library("conda 5.0.2", after, 13_927_960, 6_756_838)
    targets.equal("conda 4.2.3, generated routines", count_routines(before), 16_952)
    targets.equal("conda 5.0.2, generated routines", count_routines(after), 3_302)
    in_abi = file_named(new, "libmpi_abi.so")["components"]["yaksa"]
    targets.near("conda 5.0.2, yaksa again in libmpi_abi", in_abi, 6_756_838, COMPONENT_TOLERANCE)
    targets.equal("conda 5.0.2, .bss in the file", after["sections"].get(".bss", 0), 0)
    saved = before["components"]["yaksa"] - after["components"]["yaksa"]
    targets.near("conda, size reduction due to yaksa", saved, 32_886_243, COMPONENT_TOLERANCE)


def conda_diff() -> None:
    releases = (("4.2.3", "h1a8bee6_104"), ("5.0.2", "h76636b3_0"))
    diff = mpiaudit("diff", *(packages.conda("mpich", *release) for release in releases))
    targets.equal("conda, the library's change", diff["files"][0]["delta_bytes"], -35_464_320)
    for phrase in (
        "shrank by 35,464,320 bytes",
        "yaksa explains 32.9 MB: yaksa's depth fell from 3 to 2",
        "libmpi_abi.so.1.0.0 is new",
        "mpicc, mpicxx and mpifort lost the rpath",
    ):
        targets.check("conda, the diff says", phrase, phrase in " ".join(diff["summary"]))


def debian() -> None:
    audit = mpiaudit("audit", *packages.debian("libmpich12", "libmpich-dev"))
    check_identity("Debian", audit, "4.0.2", "ch4:ucx", 1, "yaksa", 3)
    check_library("Debian, stripped", file_named(audit, "libmpich.so"), 41_555_056, 34_079_588)
    archive = file_named(audit, "libmpich.a")
    check_library("Debian, archive", archive, 56_914_954, 34_079_588)
    members = archive["members"]
    targets.equal("Debian, members", len(members), 1_440)
    targets.equal("Debian, members over 1 MiB", sum(m["bytes"] > 1 << 20 for m in members), 0)
    sizes = [member["loaded_bytes"] for member in members if "yaks" in member["name"]]
    targets.equal("Debian, members named for yaksa", (len(sizes), sum(sizes)), (482, 36_610_516))
    open_mpi = mpiaudit("audit", *packages.debian("libopenmpi3"))["identity"]
    targets.equal("Debian's Open MPI, heterogeneous", open_mpi["heterogeneous"], False)


def wheels() -> None:
    audit = mpiaudit("audit", packages.wheel("mpich", "5.0.2"))
    check_identity("wheel", audit, "5.0.2", "ch4:ucx ofi", 64, "yaksa", 2)
    evidence = audit["identity"]["evidence"]["max_vcis"]
    targets.equal("wheel, max VCIs is marked as inferred", evidence["inferred"], True)
    ucx = mpiaudit("audit", packages.wheel("libucx-cu12", "1.22.0"))
    targets.equal("UCX, bytes", sum(file["bytes"] for file in ucx["files"]), 152_182_322)
    waste = [ucx["waste"][key] for key in ("duplicates", "static_archives", "debug_info")]
    targets.equal("UCX, waste", waste, [53_626_702, 55_746_038, 29_386_659])


def gpu_code() -> None:
    (nccl,) = mpiaudit("audit", packages.nccl())["files"]
    sizes = [nccl["bytes"], nccl["sections"][".nv_fatbin"], nccl["sections"]["__nv_relfatbin"]]
    targets.equal("NCCL, file and sections", sizes, [420_925_848, 198_691_128, 215_576_608])
    rows = sorted(nccl["gpu"], key=lambda row: row["section"])
    targets.equal("NCCL, rows", len(rows), sum(map(len, NCCL.values())))
    for arch, expected in NCCL.items():
        actual = [(row["bytes"], row["images"]) for row in rows if row["arch"] == arch]
        targets.equal(f"NCCL, {arch}", actual, expected)
    rocrand = file_named(mpiaudit("audit", *packages.debian("librocrand1")), "librocrand.so")
    targets.equal("rocRAND, section", rocrand["sections"][".hip_fatbin"], 12_317_225)
    targets.equal(
        "rocRAND, targets", {row["arch"]: row["bytes"] for row in rocrand["gpu"]}, ROCRAND
    )


if __name__ == "__main__":
    for benchmark in (conda, conda_diff, debian, wheels, gpu_code):
        benchmark()
    sys.exit(bool(targets.missed))
