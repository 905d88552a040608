"""Compare our reading of real nvcc and hipcc output with what the vendors' tools report.

tests/data/gpu/README.md has the commands that gave the files and the expected values.
"""

import gzip
from pathlib import Path

import pytest

from auditor.formats import elf
from auditor.formats.gpu import loose
from auditor.formats.gpu.kernels import code_by_kernel
from auditor.inventory.gpu_containers import containers_in
from auditor.inventory.scan import opened, scan_file
from tests.support.audits import audit
from tests.support.binaries import library, run

DATA = Path(__file__).parents[1] / "data/gpu"
KERNELS = {b"fill", b"_Z5twiceIiEvPT_", b"_Z5twiceIfEvPT_"}
# Each file's section, whether it is compressed, and the kind and unpacked size of each image.
# cuobjdump leaves out the NUL that ends PTX, and the padding to 8 bytes of uncompressed PTX.
# It does not extract LTO images.
FILES = {
    "cuda11-lz4.fatbin": (
        ".nv_fatbin",
        True,
        {"sm_70": ("cubin", 5224), "sm_86": ("cubin", 5608), "compute_86": ("ptx", 1044 + 1)},
    ),
    "cuda13-plain.fatbin": (
        ".nv_fatbin",
        False,
        {"sm_80": ("cubin", 6184), "compute_80": ("ptx", 1044 + 4)},
    ),
    "cuda13-zstd.fatbin": (
        ".nv_fatbin",
        True,
        {"sm_90a": ("cubin", 6944), "sm_100f": ("cubin", 10576), "compute_100f": ("ptx", 1084 + 1)},
    ),
    "cuda13-rdc.fatbin": (
        "__nv_relfatbin",
        True,
        {"sm_80": ("cubin", 6016), "lto_80": ("lto", None)},
    ),
    "hip5.bundle.gz": (
        ".hip_fatbin",
        False,
        {"gfx90a:xnack-": ("amdgpu", 5632), "gfx1030": ("amdgpu", 4608)},
    ),
}
# A fat binary's header, and at most this much for each entry's.
CONTAINER_HEADER, ENTRY_HEADER = 16, 128


def content(name):
    data = (DATA / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def library_with(name, directory, copies=1):
    """The linker puts the objects' sections end to end, at their alignment."""
    section, data = FILES[name][0], content(name)
    padding = bytes(-len(data) % (4096 if section == ".hip_fatbin" else 8))
    return library(directory / "libx.so", sections={section: padding.join([data] * copies)})


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("name", FILES)
def test_architectures_kinds_and_sizes(name, copies, tmp_path):
    section, is_compressed, images = FILES[name]
    (file,) = audit(library_with(name, tmp_path, copies)).files
    assert {code.arch: (code.section, code.kind, code.images) for code in file.gpu} == {
        arch: (section, kind, copies) for arch, (kind, _) in images.items()
    }
    for code in file.gpu:
        if size := images[code.arch][1]:
            assert code.unpacked_bytes == copies * size
        if is_compressed:
            assert code.uncompressed_bytes == 0 < code.bytes < code.unpacked_bytes
        else:
            assert code.uncompressed_bytes == code.bytes == code.unpacked_bytes


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".fatbin")])
def test_images_fill_a_fat_binary_except_for_its_headers(name, tmp_path):
    (file,) = audit(library_with(name, tmp_path)).files
    headers = len(content(name)) - sum(code.bytes for code in file.gpu) - CONTAINER_HEADER
    assert 0 < headers <= ENTRY_HEADER * len(file.gpu)


@pytest.mark.parametrize("name", FILES)
def test_every_image_names_its_kernels(name, tmp_path):
    path = library_with(name, tmp_path)
    with opened(path) as region:
        containers = containers_in(elf.read_elf(region))
        images = [image for container in containers for image in container.intact]
        kernels = {image.arch: set(code_by_kernel(image.content())) for image in images}
    assert kernels == {
        arch: set() if kind == "lto" else KERNELS for arch, (kind, _) in FILES[name][2].items()
    }
    (file,) = audit(path, kernels=True).files
    families = {family.name: family.kernels for family in file.kernels if family.kernels}
    assert families == {"twice": 2, "fill": 1}


def test_relocatable_hip_code_in_an_archive(write, tmp_path):
    run("ar", "rcs", tmp_path / "libx.a", write(content("hip5-rdc.o.gz"), "kernels.o"))
    (file,) = audit(tmp_path / "libx.a").files
    rows = [(code.arch, code.kind, code.images, code.bytes) for code in file.gpu]
    assert rows == [("gfx90a", "amdgpu", 1, 21436)]


@pytest.mark.parametrize(
    ("name", "archs"),
    [
        ("cuda11-lz4.fatbin", ["sm_70", "sm_86"]),
        ("cuda13-plain.fatbin", ["sm_80"]),
        ("cuda13-zstd.fatbin", ["sm_90a", "sm_100f"]),
        ("hip5.bundle.gz", ["gfx90a:xnack-", "gfx1030"]),
    ],
)
def test_loose_containers_and_images_are_gpu_code(name, archs, tmp_path):
    content = (Path(__file__).parents[1] / "data/gpu" / name).read_bytes()
    container = tmp_path / "kernels"
    container.write_bytes(gzip.decompress(content) if name.endswith(".gz") else content)
    is_compiled = ("cubin", "amdgpu").__contains__
    assert [code.arch for code in scan_file(container, "x").gpu if is_compiled(code.kind)] == archs
    with opened(container) as region:
        for image in (i for i in loose.container_images(region) if is_compiled(i.kind)):
            (tmp_path / "image").write_bytes(image.content())
            (code,) = scan_file(tmp_path / "image", "x").gpu
            assert (code.arch, code.bytes) == (image.arch, image.unpacked_bytes)
