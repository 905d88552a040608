import gzip
from pathlib import Path

import pytest

from tests.support.binaries import LTO, PTX, bundle, fatbin, fatbin_entry, fatbin_image
from tests.support.gpu_libraries import cubin, cuda, gpu_library, loaded_images

REAL = Path(__file__).parents[2] / "data/gpu"
SUFFIXES = {"a": 0x100000, "f": 0x200000}


def container(names):
    if not names.startswith(("sm", "compute")):
        return bundle(dict.fromkeys(names.split(), 20_000))
    entries = []
    for stem, _, number in (name.partition("_") for name in names.split()):
        kind = {"sm": 2, "compute": PTX, "lto": LTO, "index": 0x20}[stem]
        flags = SUFFIXES.get(number[-1], 0)
        entries.append(fatbin_entry(int(number.rstrip("af")), 20_000, kind, flags))
    return fatbin(*entries)


@pytest.mark.parametrize(
    ("stored", "keep", "kept"),
    [
        ("sm_70 sm_80 sm_90", "sm_86", "sm_80"),
        ("sm_70 sm_80 sm_86 sm_89", "sm_86", "sm_80 sm_86"),
        ("sm_70 sm_80 sm_90", "sm_70,sm_90", "sm_70 sm_90"),
        ("sm_80 sm_90 compute_80", "sm_80", "sm_80"),
        ("sm_70 sm_80 compute_80 compute_100", "sm_90", "compute_80"),
        ("sm_70 sm_80 compute_80", "sm_80,sm_90", "sm_80 compute_80"),
        ("sm_80 sm_90 sm_90a", "sm_90", "sm_90 sm_90a"),
        ("sm_100a sm_100f sm_120", "sm_103", "sm_100f"),
        ("sm_70 sm_80 lto_80", "sm_80", "sm_80 lto_80"),
        ("sm_70 sm_80 compute_80", "sm_87", "sm_80 compute_80"),
        ("sm_70 sm_80 index_80", "sm_80", "sm_70 sm_80"),
        ("gfx908 gfx90a:xnack+ gfx90a:xnack-", "gfx90a", "gfx90a:xnack+ gfx90a:xnack-"),
        ("gfx908 gfx90a:xnack+ gfx90a:xnack-", "gfx90a:xnack-", "gfx90a:xnack-"),
        ("gfx90a gfx11-generic gfx12-generic", "gfx1100", "gfx11-generic"),
        ("gfx90a gfx942 gfx99-generic amdgcnspirv", "gfx942", "gfx942 gfx99-generic amdgcnspirv"),
    ],
)
def test_what_a_gpu_can_run_is_kept(stored, keep, kept, slim, tmp_path):
    section = ".hip_fatbin" if "gfx" in keep else ".nv_fatbin"
    library = gpu_library(tmp_path / "libgpu.so", [container(stored)], section=section)
    assert slim(library, "--keep", keep)[0] == 0
    assert [list(images) for images in loaded_images("out")] == [kept.split()]


def test_the_choice_is_made_for_each_container(mpiaudit, tmp_path):
    containers = [*[container("sm_80 sm_86")] * 2, container("sm_70 compute_70")]
    containers += [container("sm_100f"), container("sm_90 sm_100")]
    library = gpu_library(tmp_path / "libgpu.so", containers)
    outcome = mpiaudit("slim", library, "--keep=sm_80", "--to=out", "--json=-")
    kept = [["sm_80"], ["sm_80"], ["compute_70"], ["sm_100f"], ["sm_90"]]
    assert list(map(list, loaded_images("out"))) == kept
    assert "sm_80 in only 3 of its 5 containers" in outcome.json["notices"][0]
    # The copy must not hide from an audit that one container never served the GPU.
    verdicts = [
        mpiaudit("audit", path, "--set=gpu.archs=[sm_80]").code for path in (library, "out")
    ]
    assert verdicts == [4, 4]


@pytest.mark.parametrize("keep", ["sm_70", "sm_90,sm_100", "gfx90a", "sm_90,gfx90a"])
@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_nothing_is_written_if_a_gpu_would_not_be_served(keep, options, mpiaudit, tmp_path):
    library = gpu_library(tmp_path / "libgpu.so", [cuda(80, 90)] * 2)
    outcome = mpiaudit("slim", library, "--keep", keep, "--to=out", *options)
    assert (outcome.code, list(tmp_path.iterdir())) == (1, [library])
    assert f"{keep.split(',')[-1]} would not be served" in outcome.out


def test_containers_left_with_a_suffixed_target_are_still_required(slim, mpiaudit, tmp_path):
    containers = [*[container("sm_80 sm_90a")] * 3, container("compute_80")]
    _, file = slim(gpu_library(tmp_path / "libgpu.so", containers), "--keep=sm_90")
    assert ("A100" in file["gpus_lost"], "H100/H200" in file["gpus_kept"]) == (True, True)
    slim("out", "--codec=zstd", to="again")
    for copy in ("out", "again"):
        codes = [mpiaudit("audit", copy, f"--set=gpu.archs=[sm_{sm}]").code for sm in (80, 90)]
        assert codes == [1, 0]


def test_a_gap_for_a_kept_gpu_stays_visible(slim, mpiaudit, tmp_path):
    containers = [*[container("sm_80 sm_90a sm_100")] * 2, container("sm_70 sm_75 sm_90a")]
    assert slim(gpu_library(tmp_path / "libgpu.so", containers), "--keep=sm_80,sm_90")[0] == 0
    assert mpiaudit("audit", "out", "--set=gpu.archs=[sm_80]").code == 4


def test_a_gpu_that_loses_any_container_is_listed_as_lost(slim, tmp_path):
    containers = [container("sm_80 sm_90"), *[container("compute_70")] * 2]
    _, file = slim(gpu_library(tmp_path / "libgpu.so", containers), "--keep=sm_90")
    assert "A100" in file["gpus_lost"]


def test_an_unknown_entry_is_given_as_the_reason(slim, tmp_path):
    _, file = slim(gpu_library(tmp_path / "libgpu.so", [container("sm_70 sm_80 index_80")]))
    assert (file["status"], "unknown kind of entry" in file["reason"]) == ("unchanged", True)


def test_mpls_helper_kernels_do_not_serve_a_gpu(mpiaudit, tmp_path):
    yaksa = fatbin(fatbin_image(90, cubin(90) + b"yaksuri_cudai_kernel_pack_SUM_int"))
    helper = bytearray(fatbin_image(52, b".version 7.0 .entry MPL_gpu_kernel_trigger"))
    helper[0] = PTX
    library = gpu_library(tmp_path / "libmpi.so", [yaksa, fatbin(helper), fatbin(helper)])
    assert mpiaudit("slim", library, "--keep=sm_80", "--to=out").code == 1
    assert mpiaudit("slim", library, "--keep=sm_90", "--to=out").code == 0
    assert list(map(list, loaded_images("out"))) == [["sm_90"], ["compute_52"], ["compute_52"]]


@pytest.mark.parametrize("codec", ["lz4", "zstd", "none"])
@pytest.mark.parametrize(
    ("name", "keep", "kept"),
    [
        ("cuda11-lz4.fatbin", "sm_86", ["sm_86"]),
        ("cuda11-lz4.fatbin", "sm_90", ["compute_86"]),
        ("cuda13-plain.fatbin", "sm_80,sm_90", ["sm_80", "compute_80"]),
        ("cuda13-zstd.fatbin", "sm_103", ["sm_100f"]),
        ("hip5.bundle.gz", "gfx1030", ["gfx1030"]),
    ],
)
def test_real_containers(name, keep, kept, codec, slim, tmp_path):
    content, is_hip = (REAL / name).read_bytes(), name.endswith(".gz")
    containers = [gzip.decompress(content) if is_hip else content] * 12
    section = ".hip_fatbin" if is_hip else ".nv_fatbin"
    library = gpu_library(tmp_path / "libgpu.so", containers, section=section)
    _, file = slim(library, "--keep", keep, "--codec", codec)
    assert (file["status"] == "slimmed") == ("plain" not in name or codec != "none")
    expected = {arch: loaded_images(library)[0][arch].rstrip(b"\0") for arch in kept}
    for images in loaded_images("out"):
        assert {arch: code.rstrip(b"\0") for arch, code in images.items()} == expected
