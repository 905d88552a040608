import shutil

import pytest

from auditor.inventory.scan import scan_file
from tests.support import binaries
from tests.support.binaries import LTO, PTX, bundle, compressed_bundle, fatbin, fatbin_entry

TARGETS = {"gfx9-generic": 1000, "gfx90a:sramecc+:xnack-": 3000}


@pytest.fixture
def scan(tmp_path):
    def scan_sections(sections):
        return scan_file(binaries.library(tmp_path / "libx.so", sections=sections), "libx.so")

    return scan_sections


def rows(file):
    return [(c.arch, c.kind, c.images, c.bytes, c.unpacked_bytes) for c in file.gpu]


def test_fat_binaries_are_summed_by_architecture_and_section(scan):
    first = fatbin(fatbin_entry(80, 96), fatbin_entry(90, 8, flags=0x100000, header=80))
    second = fatbin(
        fatbin_entry(80, 32, flags=0x2000, unpacked=500),
        fatbin_entry(120, 16, PTX, flags=0x200000),
        fatbin_entry(90, 24, LTO),
        fatbin_entry(90, 40, kind=0x80),
    )
    file = scan(
        {".nv_fatbin": first + bytes(8) + second, "__nv_relfatbin": fatbin(fatbin_entry(80))}
    )
    assert sorted(rows(file)) == [
        ("compute_120f", "ptx", 1, 16, 16),
        ("lto_90", "lto", 1, 24, 24),
        ("sm_80", "cubin", 1, 64, 64),
        ("sm_80", "cubin", 2, 128, 596),
        ("sm_90", "other", 1, 40, 40),
        ("sm_90a", "cubin", 1, 8, 8),
    ]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_output(write, tmp_path):
    kernel = write("__global__ void k(int *x) { *x = 1; }", "k.cu")
    binaries.run("nvcc", "-cubin", "-arch=sm_80", kernel, "-o", tmp_path / "k.cubin")
    codes = "-gencode=arch=compute_80,code=[sm_80,compute_80]"
    binaries.run("nvcc", "-c", codes, "-Xfatbin", "-compress-all", kernel, "-o", tmp_path / "k.o")
    by_arch = {code.arch: code for code in scan_file(tmp_path / "k.o", "k.o").gpu}
    assert {arch: code.kind for arch, code in by_arch.items()} == {
        "sm_80": "cubin",
        "compute_80": "ptx",
    }
    assert by_arch["sm_80"].bytes < by_arch["sm_80"].unpacked_bytes
    assert by_arch["sm_80"].unpacked_bytes == pytest.approx(
        (tmp_path / "k.cubin").stat().st_size, abs=64
    )


def test_plain_bundles_end_to_end(scan):
    file = scan({".hip_fatbin": bundle(TARGETS).ljust(8192, b"\0") + bundle(TARGETS) + b"\0"})
    assert rows(file) == [
        (target, "amdgpu", 2, 2 * size, 2 * size) for target, size in TARGETS.items()
    ]


@pytest.mark.parametrize(
    ("version", "method"), [(1, "zlib"), (1, "zstd"), (2, "zstd"), (3, "zstd")]
)
def test_a_compressed_bundle_shares_its_bytes_among_its_targets(version, method, scan):
    packed = compressed_bundle(bundle(TARGETS), version, method)
    small, plain, big = scan({".hip_fatbin": packed + bundle({"gfx908": 8})}).gpu
    assert (big.unpacked_bytes, small.unpacked_bytes, plain.arch) == (3000, 1000, "gfx908")
    assert len(packed) - 34 <= big.bytes + small.bytes < len(packed)
    assert big.bytes == pytest.approx(3 * small.bytes, abs=3)


@pytest.mark.parametrize("version", [1, 2])
def test_llvms_offload_binaries(version, scan):
    nvidia = "nvptx64-nvidia-cuda"
    entries = [
        ("amdgcn-amd-amdhsa", "gfx90a:xnack-", 2, b"a" * 24),
        (nvidia, "sm_80", 1, b"b" * 16),
        (nvidia, "sm_80", 2, b"c" * 8),
        (nvidia, "sm_90", 4, fatbin(fatbin_entry(90, 32))),
        ("x86_64-pc-linux-gnu", "", 1, b"d" * 8),
    ]
    groups = [entries] if version == 2 else [[entry] for entry in entries]
    content = b"".join(binaries.offload_binary(*group, version=version) for group in groups)
    assert rows(scan({".llvm.offloading": content})) == [
        ("gfx90a:xnack-", "amdgpu", 1, 24, 24),
        ("sm_80", "cubin", 1, 16, 16),
        ("sm_90", "cubin", 1, 32, 32),
        ("lto_80", "lto", 1, 8, 8),
    ]


def test_an_object_with_relocatable_hip_code(tmp_path, write):
    path, code = binaries.compile_c(tmp_path / "k.o", "-c"), write(b"BC" * 8, "code")
    for label in ("hip-amdgcn-amd-amdhsa--gfx90a:xnack-", "host-x86_64-pc-linux-gnu-"):
        binaries.run("objcopy", f"--add-section=__CLANG_OFFLOAD_BUNDLE__{label}={code}", path)
    assert rows(scan_file(path, "k.o")) == [("gfx90a:xnack-", "amdgpu", 1, 16, 16)]


@pytest.mark.parametrize(
    "sections",
    [
        {".nv_fatbin": fatbin(fatbin_entry(80))[:-8]},
        {".nv_fatbin": fatbin(fatbin_entry(80, header=0))},
        {".nv_fatbin": b"not a fat binary"},
        {".hip_fatbin": bundle(TARGETS)[:-8]},
        {".hip_fatbin": bundle(TARGETS)[:40]},
        {".nv_fatbin": fatbin(fatbin_entry(80, flags=0x8000, unpacked=1 << 40))},
        {".hip_fatbin": compressed_bundle(bundle(TARGETS) + bytes(40_000_000), 1)},
        {".llvm.offloading": binaries.offload_binary(("amdgcn", "gfx90a", 1, bytes(16)))[:-8]},
        {".hip_fatbin": compressed_bundle(bundle(TARGETS), 1)[:-8]},
    ],
)
def test_damaged_gpu_code_is_unreadable(sections, scan):
    assert scan(sections).kind == "unreadable"
