"""Kernels that nvcc compiled, slimmed and then launched. `make test-gpu` runs these."""

import ctypes
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.binaries import run

pytestmark = pytest.mark.gpu
SOURCES = Path(__file__).parents[1] / "data/gpu"
_MAJOR, _MINOR = 75, 76
_FIRST_DRIVER_WITH_ZSTD = 12040


@pytest.fixture(scope="module")
def gpu():
    """Return the first GPU's SM number, and the driver's CUDA version."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("no NVIDIA driver is installed, so no kernel was launched")
    major, minor, version = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, 0):
        pytest.skip("the driver finds no GPU, so no kernel was launched")
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, 0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    if not shutil.which("nvcc"):
        pytest.fail("there is a GPU, but nvcc is not on the PATH")
    return major.value * 10 + minor.value, version.value


@pytest.fixture(scope="module", params=["plain", "rdc", "ptx", "unserved"])
def original(request, gpu, tmp_path_factory):
    sm, directory = gpu[0], tmp_path_factory.mktemp(request.param)
    known = sorted(map(int, re.findall(r"(?m)_(\d+)$", run("nvcc", "--list-gpu-code"))))
    others = [number for number in known if number // 10 != sm // 10][-2:]
    own = max(number for number in known if number <= sm)
    stem = "compute" if request.param == "ptx" else "sm"
    targets = [f"-gencode=arch=compute_{n},code={stem}_{n}" for n in (own, *others)]
    nvcc = ("nvcc", "-Xcompiler=-fPIC", "-Xfatbin=-compress=false")
    inputs = [SOURCES / "launch.cu", SOURCES / "kernels.cu"]
    if request.param == "rdc":
        inputs += ["-rdc=true", "-DSEPARATE", SOURCES / "step.cu"]
    if request.param == "unserved":
        # One container has nothing for this GPU, as in libraries with code for one family.
        run(*nvcc, *targets[1:], "-c", inputs.pop(), "-o", directory / "other.o")
        inputs += [directory / "other.o", SOURCES / "step.cu"]
    run(*nvcc, *targets, "-shared", *inputs, "-o", directory / "liblaunch.so")
    return directory / "liblaunch.so"


def launch(library, loading):
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).launch())"
    environment = os.environ | {"CUDA_MODULE_LOADING": loading, "CUDA_CACHE_DISABLE": "1"}
    return list(map(int, run(sys.executable, "-c", script, library, env=environment).split()))


def expected_results():
    values = list(range(32))
    for rounds in (1, 100, 400):
        for step in range(rounds):
            values = [(value * 3 + 1) % 2**32 ^ (value >> 3) ^ step for value in values]
    return values


@pytest.mark.parametrize("codec", ["lz4", "zstd", "none"])
def test_slimmed_kernels_compute_the_same(codec, original, gpu, mpiaudit, tmp_path):
    if codec == "zstd" and gpu[1] < _FIRST_DRIVER_WITH_ZSTD:
        pytest.skip("this driver is too old for zstd")
    options = (f"--keep=sm_{gpu[0]}", f"--codec={codec}", "--to=slim.so", "--json=-")
    outcome = mpiaudit("slim", original, *options)
    assert (outcome.code, outcome.json["files"][0]["status"]) == (0, "slimmed")
    for loading in ("EAGER", "LAZY"):
        assert launch(original, loading) == expected_results()
        assert launch(tmp_path / "slim.so", loading) == expected_results()
