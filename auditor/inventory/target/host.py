"""Find this machine's processor, page size and GPUs."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auditor.core.errors import UsageError
from auditor.core.model.target import TargetGpu

_NVIDIA_DEVICES, _AMD_DEVICES = (
    Path("/proc/driver/nvidia/gpus"),
    Path("/sys/class/kfd/kfd/topology/nodes"),
)
_QUERY = ("nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader")
_NVIDIA_ROW = re.compile(r"(?m)^(.+), (\d+)\.(\d), (\d[\d.]*)$")
_QUERY_SECONDS = 60


def hardware_facts() -> dict[str, Any]:
    from archspec.cpu import host

    rows = _NVIDIA_ROW.findall(_query_nvidia())
    if not rows and any(_NVIDIA_DEVICES.glob("*")):
        raise UsageError(f"this machine has NVIDIA GPUs, but `{' '.join(_QUERY)}` lists none")
    nvidia = (TargetGpu(name=name, arch=f"sm_{major}{minor}") for name, major, minor, _ in rows)
    return {
        "page_size": os.sysconf("SC_PAGE_SIZE"),
        "cpu": host().name,
        "gpus": list(dict.fromkeys([*nvidia, *_amd_gpus()])),
        "nvidia_driver": rows[0][3] if rows else None,
    }


def _query_nvidia() -> str:
    if not shutil.which(_QUERY[0]):
        return ""
    try:
        query = subprocess.run(_QUERY, capture_output=True, timeout=_QUERY_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise UsageError(f"nvidia-smi did not answer in {_QUERY_SECONDS} s") from None
    return query.stdout.decode(errors="replace")


def _amd_gpus() -> Iterator[TargetGpu]:
    """The kernel writes gfx90a as 90010, and a CPU as 0."""
    for path in sorted(_AMD_DEVICES.glob("*/properties")):
        try:
            text = path.read_text(encoding="ascii")
        except PermissionError:
            continue  # A scheduler hides the GPUs of other jobs.
        match = re.search(r"gfx_target_version (\d+)", text)
        if match and (number := int(match[1])):
            arch = f"gfx{number // 10_000}{number // 100 % 100:x}{number % 100:x}"
            yield TargetGpu(name=arch, arch=arch)
