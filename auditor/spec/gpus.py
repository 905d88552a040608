"""GPU architecture names, and the CUDA releases that support each architecture."""

import re
from typing import Literal

from auditor.core.units import release_series

Backend = Literal["none", "cuda", "rocm"]
VENDOR_NAMES = {"cuda": "CUDA", "rocm": "ROCm"}
MPICH_NAMES = {"cuda": "cuda", "rocm": "hip"}
"""The name of each backend in MPICH's options and yaksa's directories."""
FIRST_ROCM_THAT_COMPRESSES = (6, 2)

_CUDA_ARCH = re.compile(r"sm_\d{2,3}[af]?")
_ROCM_ARCH = re.compile(
    r"gfx([0-9a-f]{3,4}|\d{1,2}(-\d)?-generic)(:(sramecc|xnack)[+-]){0,2}|amdgcnspirv"
)

# Architectures, the CUDA release that added them, and the release that removed them.
_CUDA_ARCHS: list[tuple[str, str, str | None]] = [
    ("35 37", "5.0", "12.0"),
    ("50 52 53", "7.0", "13.0"),
    ("60 61 62", "8.0", "13.0"),
    ("70 72", "9.0", "13.0"),
    ("75", "10.0", None),
    ("80", "11.0", None),
    ("86", "11.1", None),
    ("87", "11.4", None),
    ("89 90", "11.8", None),
    ("90a", "12.0", None),
    ("100 100a 120 120a", "12.8", None),
    ("101 101a", "12.8", "13.0"),
    ("101f", "12.9", "13.0"),
    ("100f 103 103a 103f 120f 121 121a 121f", "12.9", None),
    ("88 110 110a 110f", "13.0", None),
]
# The newest gcc that works from each CUDA release on. 11.1 to 11.3 accept gcc 10 but fail with it.
_NEWEST_GCC = {
    "0": 8,
    "11.0": 9,
    "11.4": 10,
    "11.6": 11,
    "12.0": 12,
    "12.4": 13,
    "12.8": 14,
    "13.0": 15,
}


def backend_of(arch: str) -> Backend | None:
    if _CUDA_ARCH.fullmatch(arch):
        return "cuda"
    return "rocm" if _ROCM_ARCH.fullmatch(arch) else None


def cuda_archs(cuda: str) -> list[str]:
    return [
        f"sm_{number}"
        for numbers, first, dropped in _CUDA_ARCHS
        if release_series(first) <= release_series(cuda)
        and (not dropped or release_series(cuda) < release_series(dropped))
        for number in numbers.split()
    ]


def first_cuda_for(arch: str) -> str | None:
    number = arch.removeprefix("sm_")
    return next((first for numbers, first, _ in _CUDA_ARCHS if number in numbers.split()), None)


def newest_gcc_for(cuda: str) -> int:
    series = release_series(cuda)
    return max(gcc for first, gcc in _NEWEST_GCC.items() if release_series(first) <= series)


def archs_option_name(backend: str) -> str:
    return f"--with-{MPICH_NAMES[backend]}-sm"


def archs_option(backend: str, archs: list[str]) -> str:
    listed = ",".join(arch.removeprefix("sm_") for arch in archs)
    return f"{archs_option_name(backend)}={listed}"
