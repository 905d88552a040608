"""Which stored code a GPU can run, by its vendor's rules."""

import re

from auditor.inventory.facts import GpuCode

_NVIDIA = re.compile(r"[a-z]+_(\d+)(\d)([af]?)")
# From LLVM's AMDGPU guide.
_GENERIC_TARGETS = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx94[0-2]|gfx950",
    "gfx10-1-generic": r"gfx101.",
    "gfx10-3-generic": r"gfx103.",
    "gfx11-generic": r"gfx11..",
    "gfx12-generic": r"gfx120.",
}


def serving(asked: str, stored: list[GpuCode]) -> list[GpuCode]:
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


def _distance(asked: str, code: GpuCode) -> int | None:
    """0 for code made for this GPU, more the further off it is, and None if it cannot run."""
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
    if gap < 0 or (held[3] == "a" and gap) or (wanted[1] != held[1] and not crosses_majors):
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
