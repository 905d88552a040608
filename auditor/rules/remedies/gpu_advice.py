"""List the ways to shrink any large library that is mostly GPU code, with the size each leaves."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from auditor.core.model.gpu import (
    ArchitectureSize,
    GpuAdvice,
    GpuTarget,
    WayToShrink,
    arch_order,
    backend_of_kind,
)
from auditor.core.model.install import File, Install, main_containers
from auditor.core.model.remedies import Remedies
from auditor.formats.elf_edit.containers import READERS
from auditor.formats.elf_edit.linked import LARGEST_PAGE
from auditor.formats.elf_edit.references import WRAPPER_SECTIONS
from auditor.rules.analysis.gpu import best_code_for, coverage, gpu_models, worth_keeping
from auditor.spec.gpus import backend_of

_LARGE_FILE = 20_000_000
_MIN_SAVING = 0.05
# With no GPU named, the commands use the first of these that the file has code for.
_EXAMPLE_GPUS = ("sm_90", "sm_80", "gfx942", "gfx90a")


def gpu_advice(
    install: Install, gpus: Sequence[str], plan: Remedies | None, locate: Callable[[str], str]
) -> list[GpuAdvice]:
    """`gpus` are those asked for, if any, and `locate` gives a file's path for a command.

    `plan` already says how to rebuild MPICH.
    """
    files = [
        file
        for file in install.files
        if file.bytes >= _LARGE_FILE and file.gpu_bytes > file.bytes / 2 and not file.hard_link_to
    ]
    return [
        _advise(file, locate(file.path), gpus, has_plan=bool(plan and file.is_mpi_library))
        for file in sorted(files, key=lambda file: (not file.is_linked, -file.bytes))
    ]


def _advise(file: File, path: str, gpus: Sequence[str], *, has_plan: bool) -> GpuAdvice:
    sizes: Counter[str] = Counter()
    for code in file.gpu:
        sizes[code.arch] += code.bytes
    is_asked = bool(served := [gpu for gpu in gpus if _serves(file, gpu)])
    served = served or _example_gpu(file)
    debug_bytes = round(sum(code.bytes * (code.sample.debug_share or 0) for code in file.gpu))
    ways = [*_slim_ways(file, path, served, is_asked=is_asked)]
    if not has_plan:
        ways += _rebuild_ways(file, served, debug_bytes)
    return GpuAdvice(
        path=file.path,
        bytes=file.bytes,
        gpu_bytes=file.gpu_bytes,
        debug_bytes=debug_bytes,
        architectures=[
            ArchitectureSize(
                arch=arch,
                bytes=sizes[arch],
                slimmed_bytes=_slimmed_size(file, [arch])
                if _can_slim(file) and _serves(file, arch)
                else None,
            )
            for arch in sorted(sizes, key=arch_order)
        ],
        ways=sorted(
            (way for way in ways if way.bytes < file.bytes * (1 - _MIN_SAVING)),
            key=lambda way: way.id != "no-debug",
        ),
    )


def _serves(file: File, gpu: str) -> bool:
    return backend_of(gpu) is not None and coverage(file, gpu).runs


def _example_gpu(file: File) -> list[str]:
    compiled = {t.arch.partition(":")[0] for group in main_containers(file) for t in group.targets}
    candidates = [*_EXAMPLE_GPUS, *reversed(gpu_models(file)), *sorted(compiled, key=arch_order)]
    ranked = sorted(candidates, key=lambda gpu: gpu not in compiled)
    return next(([gpu] for gpu in ranked if _serves(file, gpu)), [])


def _can_slim(file: File) -> bool:
    is_traceable = not file.is_linked or file.machine in LARGEST_PAGE
    is_fixed = file.hardening is not None and not file.hardening.pie
    return is_traceable and not is_fixed and not file.sections.keys().isdisjoint(WRAPPER_SECTIONS)


def _slim_ways(file: File, path: str, gpus: list[str], *, is_asked: bool) -> Iterator[WayToShrink]:
    if not _can_slim(file):
        return
    command, copy = f"mpiaudit slim {shlex.quote(path)}", shlex.quote(f"slim/{file.name}")
    compressed = _slimmed_size(file, [])
    if gpus and (size := _slimmed_size(file, gpus)) < compressed * (1 - _MIN_SAVING):
        whose = "" if is_asked else "your GPUs, such as "
        yield WayToShrink(
            id="slim",
            title=f"Slim it now, for {whose}{', '.join(gpus)}",
            command=f"{command} --keep {','.join(gpus)} --to {copy}",
            bytes=size,
        )
    title = "Compress it now, and keep every GPU"
    yield WayToShrink(
        id="compress", title=title, command=f"{command} --to {copy}", bytes=compressed
    )


def _slimmed_size(file: File, gpus: Sequence[str]) -> int:
    rows = {(code.section, code.kind, code.arch): code for code in file.gpu}
    size = float(file.bytes)
    for group in (group for group in file.gpu_containers if group.section in READERS):
        kept = worth_keeping(gpus, group.targets)
        for target in group.targets:
            code = rows[group.section, target.kind, target.arch]
            if target not in kept:
                size -= _with_overhead(file, group.section, target)
            elif code.sample.slim_share is not None:
                raw = target.bytes * (code.uncompressed_bytes or 0) / code.bytes
                size -= raw * (1 - code.sample.slim_share)
    return round(size)


def _with_overhead(file: File, section: str, target: GpuTarget) -> float:
    """Add the images' share of their section's headers and padding."""
    rows = [code for code in file.gpu if code.section == section]
    overhead = max(file.sections.get(section, 0) - sum(code.bytes for code in rows), 0)
    images = sum(code.images for code in rows)
    if target.kind == "amdgpu":
        # A bundle's index is padded to a page too, and stays.
        images += 2 * sum(g.containers for g in file.gpu_containers if g.section == section)
    return target.bytes + overhead * target.images / images


def _rebuild_ways(file: File, gpus: list[str], debug_bytes: int) -> Iterator[WayToShrink]:
    yield WayToShrink(
        id="no-debug",
        title="Rebuild without debug information in GPU code, which strip leaves there",
        command="Remove -g from hipcc's flags, or add -Xarch_device -g0",
        bytes=file.bytes - debug_bytes,
    )
    for backend in dict.fromkeys(map(backend_of, gpus)):
        own = [gpu for gpu in gpus if backend_of(gpu) == backend]
        size = float(file.bytes)
        for group in file.gpu_containers:
            if backend_of_kind(group.targets[0].kind) == backend:
                used = [code for gpu in own for code in best_code_for(gpu, group.targets)]
                used = [code for code in used if code.kind != "ptx"] or used
                unused = (target for target in group.targets if target not in used)
                size -= sum(_with_overhead(file, group.section, target) for target in unused)
        title, option = f"Rebuild it for {', '.join(own)} only", _rebuild_option(file, own)
        yield WayToShrink(id="rebuild", title=title, command=option, bytes=round(size))


def _rebuild_option(file: File, gpus: list[str]) -> str:
    if backend_of(gpus[0]) == "rocm":
        is_old = any(re.match(r"libamdhip64\.so\.[1-5]\b", name) for name in file.needed)
        return f"cmake -D{'AMD' if is_old else ''}GPU_TARGETS={shlex.quote(';'.join(gpus))}" + (
            " (GPU_TARGETS from ROCm 6)" if is_old else ""
        )
    numbers = [gpu.removeprefix("sm_") for gpu in gpus]
    gencode = shlex.quote(" ".join(f"-gencode=arch=compute_{n},code=sm_{n}" for n in numbers))
    name = file.soname or file.name
    if name.startswith("libnccl"):
        return f"make NVCC_GENCODE={gencode}"
    if name.startswith("libucc"):
        return f"./configure --with-nvcc-gencode={gencode}"
    if name.startswith("libtorch"):
        versions = (re.sub(r"(\d[af]?)$", r".\1", number) for number in numbers)
        return f"TORCH_CUDA_ARCH_LIST={shlex.quote(';'.join(versions))}"
    return f"cmake -DCMAKE_CUDA_ARCHITECTURES={shlex.quote(';'.join(f'{n}-real' for n in numbers))}"
