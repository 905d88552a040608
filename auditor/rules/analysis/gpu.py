"""Which stored code a GPU can run, by its vendor's rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from auditor.core.model.gpu import GpuCode, GpuContainers, GpuModel, GpuSupport, GpuTarget
from auditor.core.model.install import File, Install, main_containers
from auditor.rules.analysis.profiles import load_data

_NVIDIA = re.compile(r"[a-z]+_(\d+)(\d)([af]?)")
TEGRA = ("sm_32", "sm_53", "sm_62", "sm_72", "sm_87", "sm_101", "sm_110")
"""NVIDIA's Arm boards, which share machine code with no other GPU."""
COMPILED_AT_START = ("ptx", "spirv")
# From LLVM's AMDGPU guide.
_GENERIC_TARGETS = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx94[0-2]|gfx950",
    "gfx10-1-generic": r"gfx101.",
    "gfx10-3-generic": r"gfx103.",
    "gfx11-generic": r"gfx11[05].",
    "gfx11-7-generic": r"gfx117.",
    "gfx12-generic": r"gfx120.",
    "gfx12-5-generic": r"gfx125.",
    "gfx13-generic": r"gfx131.",
}
_Code = TypeVar("_Code", GpuCode, GpuTarget)


@dataclass(frozen=True)
class Coverage:
    """How the containers that do a file's work serve one GPU."""

    served: int
    containers: int
    lacking: int
    """Those that it would need. One for a single GPU or family is an optional fast path."""
    runs: bool
    is_compiled_at_start: bool
    code: list[GpuTarget]


def coverage(file: File, arch: str) -> Coverage:
    """Any datatype may need any of yaksa's containers. Other libraries choose among theirs."""
    groups = main_containers(file, "cuda" if _NVIDIA.fullmatch(arch) else "rocm")
    is_yaksa = any(group.component == "yaksa" for group in groups)
    needed = groups if is_yaksa else list(filter(_is_general, groups)) or groups
    usable = {
        id(g): best_code_for(arch, [t for t in g.targets if not t.is_damaged]) for g in groups
    }
    lacking = sum(group.containers for group in needed if not usable[id(group)])
    has_most = 2 * lacking < sum(group.containers for group in needed)
    ready = {
        key: [t for t in code if t.kind not in COMPILED_AT_START] for key, code in usable.items()
    }
    return Coverage(
        served=sum(group.containers for group in groups if usable[id(group)]),
        containers=sum(group.containers for group in groups),
        lacking=lacking,
        runs=has_most and not (is_yaksa and lacking),
        is_compiled_at_start=any(usable[id(group)] and not ready[id(group)] for group in needed),
        code=[target for key, code in usable.items() for target in ready[key] or code],
    )


def _is_general(group: GpuContainers) -> bool:
    return not all(re.fullmatch(r"[a-z]+_\d+[af]", target.arch) for target in group.targets)


def best_code_for(asked: str, stored: Sequence[_Code]) -> list[_Code]:
    """The code that a GPU would pick: the nearest of each kind that it can run."""
    distances = [(code, _distance(asked, code)) for code in stored]
    usable = [(code, distance) for code, distance in distances if distance is not None]
    return [
        code
        for code, distance in usable
        if distance == min(other for rival, other in usable if rival.kind == code.kind)
    ]


def cubin_runs_on(target: str, gpu: str) -> bool:
    return _nvidia_distance(gpu, target, "cubin") is not None


def _distance(asked: str, code: GpuCode | GpuTarget) -> int | None:
    """0 for code made for this GPU, more the further off it is, and None if it cannot run."""
    if code.kind == "spirv":
        return None if _NVIDIA.fullmatch(asked) else 0
    if code.kind == "amdgpu":
        return _amd_distance(asked, code.arch)
    return _nvidia_distance(asked, code.arch, code.kind)


def _nvidia_distance(asked: str, target: str, kind: str) -> int | None:
    wanted, held = _NVIDIA.fullmatch(asked), _NVIDIA.fullmatch(target)
    if not wanted or not held or kind not in ("cubin", "ptx"):
        return None
    gap = int(wanted[1] + wanted[2]) - int(held[1] + held[2])
    # Plain PTX compiles for any later GPU. A cubin, or `f` PTX, stays within its major version.
    crosses_majors = kind == "ptx" and not held[3]
    is_tegra = any(f"sm_{each[1]}{each[2]}" in TEGRA for each in (wanted, held))
    is_bound = held[3] == "a" or (is_tegra and not crosses_majors)
    if gap < 0 or (is_bound and gap) or (wanted[1] != held[1] and not crosses_majors):
        return None
    return 2 * gap + (wanted[3] != held[3])


def _amd_distance(asked: str, target: str) -> int | None:
    wanted, *wanted_features = asked.split(":")
    held, *held_features = target.split(":")
    settings = {feature[:-1]: feature for feature in held_features}
    if any(settings.get(feature[:-1], feature) != feature for feature in wanted_features):
        return None
    if held == wanted:
        return 0
    return 1 if held in _GENERIC_TARGETS and re.fullmatch(_GENERIC_TARGETS[held], wanted) else None


def gpu_support(install: Install) -> GpuSupport | None:
    """For the MPI library, or failing that the file with the most GPU code."""
    holders = [file for file in install.files if file.gpu and not _leaves_it_to_libyaksa(file)]
    if not holders:
        return None
    file = max(holders, key=lambda file: (file.is_mpi_library, file.is_linked, file.gpu_bytes))
    backends = dict.fromkeys(code.backend for code in file.gpu)
    models = load_data("gpu_models")
    gpus = [_gpu(name, arch, file) for each in backends for arch, name in models[each].items()]
    return GpuSupport(path=file.path, gpus=gpus)


def _leaves_it_to_libyaksa(file: File) -> bool:
    return any(name.startswith("libyaksa") for name in file.needed) and not main_containers(file)


def _gpu(name: str, arch: str, file: File) -> GpuModel:
    found = coverage(file, arch)
    code = found.code if found.runs else []
    return GpuModel(
        name=name,
        arch=arch,
        runs="no"
        if not found.runs
        else "compiled-at-start"
        if found.is_compiled_at_start
        else "yes",
        code=list(dict.fromkeys(each.arch for each in code)),
        only_with=_demands(arch, code, file),
        containers=found.served,
        of_containers=found.containers,
    )


def _demands(arch: str, code: list[GpuTarget], file: File) -> str | None:
    stated = {feature for each in code for feature in each.arch.split(":")[1:]}
    opposites = {each: each[:-1] + ("-" if each.endswith("+") else "+") for each in stated}
    needed = [
        each for each in sorted(stated) if not coverage(file, f"{arch}:{opposites[each]}").runs
    ]
    return ":".join(needed) or None
