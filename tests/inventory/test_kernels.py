import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor.inventory.kernels import bytes_by_kernel
from tests.support.audits import audit
from tests.support.binaries import bundle, compressed_bundle, fatbin, fatbin_image
from tests.support.yaksa import device_code, libmpi, routine_names

NAMES = [
    *routine_names("cudai_kernel_pack_SUM", 2),
    *(f"ncclDevFunc_AllReduce_{suffix}" for suffix in ("Sum_f32", "Max_i8", "Min_i8")),
    "_ZN3lib6detail4scanIiEEvPT_",
    "_ZN3lib6detail4scanIfEEvPT_",
    "one_of_a_kind",
]
CONTAINERS = {
    "plain": lambda code: (".nv_fatbin", fatbin(fatbin_image(70, code), fatbin_image(80, code))),
    "lz4": lambda code: (".nv_fatbin", fatbin(fatbin_image(80, code, "lz4"))),
    "zstd": lambda code: (".nv_fatbin", fatbin(fatbin_image(80, code, "zstd"))),
    "hip": lambda code: (".hip_fatbin", bundle({"gfx90a": len(code)}, kernel=code)),
    "packed hip": lambda code: (
        ".hip_fatbin",
        compressed_bundle(bundle(dict.fromkeys(["gfx908", "gfx90a"], len(code)), kernel=code), 2),
    ),
}


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return device_code(tmp_path_factory.mktemp("code"), NAMES, 4000, "-ffunction-sections")


@pytest.mark.parametrize("container", CONTAINERS)
def test_families_add_up_to_the_gpu_code(tmp_path, code, container):
    path = libmpi(tmp_path / "lib/libmpi.so", depth=1, blob=CONTAINERS[container](code))
    (file,) = audit(path, kernels=True).files
    assert [(family.name, family.kernels) for family in file.kernels] == [
        ("yaksa pack, depth 2", 16),
        ("yaksa pack, depth 1", 4),
        ("ncclDevFunc_AllReduce_*", 3),
        ("lib::detail::scan", 2),
        ("one_of_a_kind", 1),
    ]
    assert sum(family.bytes for family in file.kernels) == file.gpu_bytes
    unpacked = sum(row.unpacked_bytes for row in file.gpu)
    assert sum(family.unpacked_bytes for family in file.kernels) == unpacked
    assert file.gpu[0].sample.depth_shares == pytest.approx({1: 4 / 26, 2: 16 / 26}, abs=0.01)


def test_families_are_listed_only_on_request(tmp_path, mpiaudit):
    path = libmpi(tmp_path / "lib/libmpi.so", depth=2, sms=(80,))
    assert mpiaudit("audit", path, "--json", "-").json["files"][0]["kernels"] is None
    assert "yaksa pack, depth 2" in mpiaudit("audit", path, "--kernels", "--html", "a.html").out
    assert "yaksa pack, depth 2" in (tmp_path / "a.html").read_text()


def test_ptx_names_its_kernels_too():
    ptx = b".version 8\n.visible .entry big(\n" + b"x" * 900 + b".func (.param .b32 r) small()\n"
    sizes = bytes_by_kernel(ptx, len(ptx))
    assert sizes[b"big"] > 900 > 60 > sizes[b"small"]


@given(st.data())
def test_a_damaged_image_still_adds_up(code, data):
    damaged = bytearray(code[: data.draw(st.sampled_from([len(code), 20, 70, len(code) - 9]))])
    # The headers are at the two ends.
    for at in data.draw(st.lists(st.integers(-min(9000, len(damaged)), 19) | st.integers(0, 63))):
        damaged[at % len(damaged)] = data.draw(st.integers(0, 255))
    sizes = bytes_by_kernel(bytes(damaged), 12345)
    assert sum(sizes.values()) == 12345
    assert min(sizes.values()) >= 0
