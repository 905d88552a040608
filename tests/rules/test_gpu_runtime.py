import pytest

from tests.support.audits import audit, status, subjects
from tests.support.binaries import cuda_code, library, mpich_record


@pytest.mark.parametrize(
    ("device", "others", "expected"),
    [
        ("ch4:ucx", ["libuct.so.0", "ucx/libuct_cuda.so.0"], "passed"),
        ("ch4:ucx", ["libuct.so.0", "ucx/libuct_rocm.so.0"], "failed"),
        ("ch4:ucx", ["libuct.so.0"], "failed"),
        ("ch4:ucx", [], "unknown"),
        ("ch4:ofi", ["libuct.so.0"], "not-applicable"),
    ],
)
def test_ucx_needs_a_module_for_the_gpu(tmp_path, device, others, expected):
    record = mpich_record("--with-cuda=/usr", device=device)
    library(tmp_path / "lib/libmpi.so", source=record, sections=cuda_code(80))
    for name in others:
        library(tmp_path / "lib" / name)
    assert status(audit(tmp_path), "gpu-transport-missing") == expected


def test_one_ucx_file_does_not_show_its_modules(tmp_path):
    result = audit(library(tmp_path / "libuct.so.0"), "gpu.backend=cuda")
    assert status(result, "gpu-transport-missing") == "unknown"


@pytest.mark.parametrize(
    ("name", "needed", "expected"),
    [
        ("libmpi.so", "libcuda.so.1", ["libcuda.so.1"]),
        ("libmpi.so", "libcudart.so.11.0", []),
        ("libuct_cuda.so", "libcuda.so.1", []),
    ],
)
def test_only_a_plugin_may_need_the_driver(tmp_path, name, needed, expected):
    stub = library(tmp_path / "stub.so", f"-Wl,-soname,{needed}")
    result = audit(library(tmp_path / name, "-Wl,--no-as-needed", stub))
    assert subjects(result, "gpu-driver-dependency") == expected
