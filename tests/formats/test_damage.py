from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.inventory.scan import scan_file
from tests.support.binaries import cuda_code, library, rocm_code


def test_whatever_the_damage_the_bytes_add_up(tmp_path):
    path = library(
        tmp_path / "libx.so", "-Wl,-z,noseparate-code", sections=cuda_code(80) | rocm_code("gfx90a")
    )
    clean = path.read_bytes()

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.integers(8, len(clean) - 1), st.integers(0, 255), max_size=40))
    def check(damage):
        path.write_bytes(bytes(damage.get(offset, byte) for offset, byte in enumerate(clean)))
        file = scan_file(path, "libx.so")
        assert sum(file.sections.values()) == sum(file.components.values()) == len(clean)
        assert all(size > 0 for size in file.sections.values())

    check()
