"""Determine which of a file's GPU code a given GPU can run, by its vendor's rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from auditor.core.model.gpu import GpuCode, GpuModel, GpuSupport, GpuTarget, backend_of_kind
from auditor.core.model.install import File, Install, main_containers
from auditor.rules.analysis.profiles import load_data
from auditor.spec.gpus import backend_of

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
    """How many of a file's main GPU code containers have code for one GPU."""

    served: int
    containers: int
    lacking: int
    """Required containers that lack it. Containers for one GPU or family are optional."""
    runs: bool
    is_compiled_at_start: bool
    code: list[GpuTarget]


def coverage(file: File, arch: str) -> Coverage:
    """yaksa needs every container, since a datatype may use any. Other libraries need most."""
    groups = main_containers(file, "cuda" if _NVIDIA.fullmatch(arch) else "rocm")
    is_yaksa = any(group.component == "yaksa" for group in groups)
    # Slimming may have left a general-purpose container with only the code for a kept GPU.
    users = [arch] if not file.slimmed or arch in file.slimmed.keep else [arch, *file.slimmed.keep]
    required = [
        group
        for group in groups
        if _is_general_purpose(group.targets) or any(best_code_for(u, group.targets) for u in users)
    ]
    has_general_purpose = any(_is_general_purpose(group.targets) for group in groups)
    needed = required if has_general_purpose and not is_yaksa else groups
    usable = {
        id(g): best_code_for(arch, [t for t in g.targets if not t.is_damaged]) for g in groups
    }
    lacking = sum(group.containers for group in needed if not usable[id(group)])
    is_mostly_covered = 2 * lacking < sum(group.containers for group in needed)
    precompiled = {
        key: [t for t in code if t.kind not in COMPILED_AT_START] for key, code in usable.items()
    }
    return Coverage(
        served=sum(group.containers for group in groups if usable[id(group)]),
        containers=sum(group.containers for group in groups),
        lacking=lacking,
        runs=is_mostly_covered and not (is_yaksa and lacking),
        is_compiled_at_start=any(usable[id(g)] and not precompiled[id(g)] for g in needed),
        code=[target for key, code in usable.items() for target in precompiled[key] or code],
    )


def _is_general_purpose(targets: Sequence[GpuTarget]) -> bool:
    return not all(re.fullmatch(r"[a-z]+_\d+[af]", target.arch) for target in targets)


def best_code_for(gpu_arch: str, stored: Sequence[_Code]) -> list[_Code]:
    """Return the code that the GPU would load: the closest match of each kind that it can run."""
    distances = [(code, _distance(gpu_arch, code)) for code in stored]
    usable = [(code, distance) for code, distance in distances if distance is not None]
    return [
        code
        for code, distance in usable
        if distance == min(d for other, d in usable if other.kind == code.kind)
    ]


def worth_keeping(gpus: Sequence[str], stored: Sequence[GpuTarget]) -> list[GpuTarget]:
    """Return the code of one container that the GPUs may load. Other vendors' code stays."""
    backend = backend_of_kind(stored[0].kind) if stored else None
    if not (gpus := [gpu for gpu in gpus if backend_of(gpu) == backend]):
        return list(stored)
    # What is linked or compiled later, or has a target that we do not know, may serve any GPU.
    kept = [code for code in stored if not _has_known_target(code)]
    for gpu in gpus:
        usable = [code for code in stored if _distance(gpu, code) is not None]
        kept += [code for code in usable if code.kind != "ptx"] or usable
        if gpu in TEGRA:
            # NVIDIA does not promise it, but its Arm boards do load a desktop's cubins.
            kept += (c for c in stored if c.kind == "cubin" and c.arch[:-1] == gpu[:-1])
    # If the container were empty, or seemed optional, an audit could not tell that code is missing.
    has_gap = not all(best_code_for(gpu, stored) for gpu in gpus)
    if not kept or (has_gap and _is_general_purpose(stored) and not _is_general_purpose(kept)):
        kept.append(min(stored, key=lambda code: (not _is_general_purpose([code]), code.bytes)))
    return [code for code in stored if any(code is other for other in kept)]


def _has_known_target(code: GpuTarget) -> bool:
    is_generic = "generic" in code.arch
    if code.kind == "amdgpu" and is_generic:
        return code.arch.partition(":")[0] in _GENERIC_TARGETS
    return code.kind in ("cubin", "ptx") or (code.kind == "amdgpu" and code.arch.startswith("gfx"))


def cubin_runs_on(target: str, gpu: str) -> bool:
    return _nvidia_distance(gpu, target, "cubin") is not None


def _distance(gpu_arch: str, code: GpuCode | GpuTarget) -> int | None:
    """Return 0 for code built for this GPU, more for a looser match, and None if it cannot run."""
    if code.kind == "spirv":
        return None if _NVIDIA.fullmatch(gpu_arch) else 0
    if code.kind == "amdgpu":
        return _amd_distance(gpu_arch, code.arch)
    return _nvidia_distance(gpu_arch, code.arch, code.kind)


def _nvidia_distance(gpu_arch: str, target: str, kind: str) -> int | None:
    gpu, code = _NVIDIA.fullmatch(gpu_arch), _NVIDIA.fullmatch(target)
    if not gpu or not code or kind not in ("cubin", "ptx"):
        return None
    gpu_major, gpu_minor, gpu_suffix = gpu.groups()
    major, minor, suffix = code.groups()
    gap = int(gpu_major + gpu_minor) - int(major + minor)
    # Plain PTX compiles for any later GPU. A cubin, or `f` PTX, stays within its major version.
    crosses_majors = kind == "ptx" and not suffix
    is_tegra = f"sm_{gpu_major}{gpu_minor}" in TEGRA or f"sm_{major}{minor}" in TEGRA
    needs_exact_match = suffix == "a" or (is_tegra and not crosses_majors)
    if gap < 0 or (needs_exact_match and gap) or (gpu_major != major and not crosses_majors):
        return None
    return 2 * gap + int(gpu_suffix != suffix)


def _amd_distance(gpu_arch: str, target: str) -> int | None:
    gpu, *gpu_features = gpu_arch.split(":")
    code, *code_features = target.split(":")
    settings = {feature[:-1]: feature for feature in code_features}
    if any(settings.get(feature[:-1], feature) != feature for feature in gpu_features):
        return None
    if code == gpu:
        return 0
    return 1 if code in _GENERIC_TARGETS and re.fullmatch(_GENERIC_TARGETS[code], gpu) else None


def gpu_support(install: Install) -> GpuSupport | None:
    """List the GPUs supported by the MPI library, or else by the file with the most GPU code."""
    candidates = [file for file in install.files if file.gpu and not _uses_external_yaksa(file)]
    # A directory of loose code usually has one file for each GPU.
    if len(candidates) > 1:
        candidates = [file for file in candidates if not file.is_loose_gpu_code]
    if not candidates:
        return None
    file = max(candidates, key=lambda file: (file.is_mpi_library, file.is_linked, file.gpu_bytes))
    gpus = [_gpu_model(name, arch, file) for arch, name in gpu_models(file).items()]
    return GpuSupport(path=file.path, gpus=gpus) if gpus else None


def gpu_models(file: File) -> dict[str, str]:
    """Map architectures to the names of their GPUs, for each vendor that the file has code for."""
    targets = (target for group in file.gpu_containers for target in group.targets)
    backends = dict.fromkeys(backend_of_kind(code.kind) for code in file.gpu or targets)
    models = load_data("gpu_models")
    return {arch: name for key in backends for arch, name in models.get(key, {}).items()}


def _uses_external_yaksa(file: File) -> bool:
    return any(name.startswith("libyaksa") for name in file.needed) and not main_containers(file)


def _gpu_model(name: str, arch: str, file: File) -> GpuModel:
    covered = coverage(file, arch)
    code = covered.code if covered.runs else []
    how: Literal["compiled-at-start", "yes"]
    how = "compiled-at-start" if covered.is_compiled_at_start else "yes"
    return GpuModel(
        name=name,
        arch=arch,
        runs=how if covered.runs else "no",
        code=list(dict.fromkeys(target.arch for target in code)),
        only_with=_required_features(arch, code, file),
        containers=covered.served,
        of_containers=covered.containers,
    )


def _required_features(arch: str, code: list[GpuTarget], file: File) -> str | None:
    """Return the AMD features, such as xnack-, whose opposite setting has no usable code."""
    required = []
    for feature in sorted({feature for target in code for feature in target.arch.split(":")[1:]}):
        opposite = feature[:-1] + ("-" if feature.endswith("+") else "+")
        if not coverage(file, f"{arch}:{opposite}").runs:
            required.append(feature)
    return ":".join(required) or None
