import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audits import audit
from tests.support.binaries import compile_c, cuda_code, library, mpich_record, rocm_code, run


@pytest.mark.parametrize("name", ["libmpi.so", "libmpi.a"])
def test_whatever_the_damage_the_bytes_add_up(name, tmp_path):
    content = {
        "source": mpich_record() + "int yaksa_init(void) { return 1; }",
        "sections": cuda_code(80) | rocm_code("gfx90a"),
    }
    library(tmp_path / "libmpi.so", "-Wl,-z,noseparate-code", **content)
    run("ar", "rc", tmp_path / "libmpi.a", compile_c(tmp_path / "x.o", "-c", **content))
    path = tmp_path / name
    clean = path.read_bytes()

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.integers(8, len(clean) - 1), st.integers(0, 255), max_size=40))
    def check(damage):
        path.write_bytes(bytes(damage.get(offset, byte) for offset, byte in enumerate(clean)))
        file = audit(path).files[0]
        for rows in (file.sections, file.components, file.symbols):
            assert sum(rows.values()) == len(clean)
            assert min(rows.values()) > 0

    check()
