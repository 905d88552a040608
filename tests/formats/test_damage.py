from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audits import audit
from tests.support.binaries import compile_c, cuda_code, library, mpich_record, rocm_code, run

KINDS = {"libmpi.so": "shared-library", "libmpi.a": "archive"}
# The scan reports this for an exception that a reader did not raise deliberately.
UNEXPECTED_ERROR = "its content was not understood"


@pytest.fixture(params=KINDS)
def path(request, tmp_path):
    content = {
        "source": mpich_record() + "int yaksa_init(void) { return 1; }",
        "sections": cuda_code(80) | rocm_code("gfx90a"),
    }
    library(tmp_path / "libmpi.so", "-Wl,-z,noseparate-code", **content)
    run("ar", "rc", tmp_path / "libmpi.a", compile_c(tmp_path / "x.o", "-c", **content))
    return tmp_path / request.param


def test_damage_within_an_image_hides_nothing_else(path):
    clean = path.read_bytes()
    assert clean.count(b"k" * 64) == 1
    for content in (clean, clean.replace(b"k" * 64, b"\xff" * 64)):
        path.write_bytes(content)
        (file,) = audit(path).files
        assert (file.kind, file.error) == (KINDS[path.name], None)
        assert {code.arch: code.bytes for code in file.gpu} == {"sm_80": 64, "gfx90a": 64}
        assert "yaksa" in file.components


def test_whatever_the_damage_the_bytes_add_up(path):
    clean = path.read_bytes()
    kinds = Counter()

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.integers(8, len(clean) - 1), st.integers(0, 255), max_size=40))
    def check(damage):
        path.write_bytes(bytes(damage.get(offset, byte) for offset, byte in enumerate(clean)))
        file = audit(path).files[0]
        kinds[file.kind] += 1
        assert UNEXPECTED_ERROR not in (file.error or "")
        for rows in (file.sections, file.components, file.symbols):
            assert sum(rows.values()) == len(clean)
            assert min(rows.values()) > 0

    check()
    # An unreadable file is one row, which adds up whatever the readers do.
    assert min(kinds[KINDS[path.name]], kinds["unreadable"]) >= kinds.total() / 20
