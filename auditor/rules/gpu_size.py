"""Rules about how GPU code is stored."""

from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.core.units import format_size, plural
from auditor.rules.context import RuleContext
from auditor.rules.registry import Violation, plan_for, require_files, rule, size_limit
from auditor.rules.remedies.edits import can_compress

# Code objects carry a little unwind data in a debug section, whatever the flags.
_MIN_DEBUG_SHARE = 0.05
_FOR_MPICH = "Take -G out of nvcc's flags (gpu.flags, or NVCC_FLAGS)."
_COMPRESS = {
    "cuda": "Give nvcc -Xfatbin -compress-all.",
    "rocm": "Give hipcc --offload-compress, from ROCm 6.2.",
}


def _gpu_files(context: RuleContext) -> list[File]:
    return require_files(context, [file for file in context.install.files if file.gpu], "GPU code")


@rule(
    "gpu-code-uncompressed",
    "warning",
    remedy=" ".join(_COMPRESS.values()),
    for_mpich="Set gpu.compress: true; MPICH takes nvcc's flags in NVCC_FLAGS.",
    limit=1_000_000,
)
def gpu_code_uncompressed(context: RuleContext) -> Iterator[Violation]:
    """Over 1 MB of GPU code is stored as it is.

    Neither vendor's compiler compresses machine code unless asked, and yaksa's kernels are so
    alike that they shrink tenfold. The saving is measured on a sample of the file's own images.
    With a ROCm that cannot compress, it is a note.
    """
    least = size_limit("gpu-code-uncompressed", context.policy)
    for file in _gpu_files(context):
        for backend in dict.fromkeys(code.backend for code in file.gpu):
            plain = [
                (code.uncompressed_bytes, code.sample.packed_share or 1)
                for code in file.gpu
                if code.backend == backend and code.uncompressed_bytes
            ]
            if (size := sum(size for size, _ in plain)) <= least:
                continue
            packed = format_size(round(sum(size * share for size, share in plain)))
            message = f"Stores {format_size(size)} of GPU code that would compress to {packed}."
            if can_compress(context.install, backend, context.toolchain):
                plan = plan_for(context, file)
                is_planned = bool(plan and plan.has("compress"))
                remedy = _COMPRESS[backend]
                yield Violation(file.path, backend, message, remedy, None, is_planned, bytes=size)
            else:
                remedy = "This ROCm cannot compress; 6.2 and later can."
                yield Violation(file.path, backend, message, remedy, "note", bytes=size)


@rule("gpu-debug-code", "warning", remedy="Take -G out of nvcc's flags.")
def gpu_debug_code(context: RuleContext) -> Iterator[Violation]:
    """GPU code was compiled for debugging.

    nvcc's `-G` turns optimisation off, so the kernels are several times larger and slower;
    `-lineinfo` does not, and is not reported. hipcc's `-g` only adds DWARF. yaksa's makefile
    always passes it, so for yaksa's HIP kernels this is a note.
    """
    for file in _gpu_files(context):
        if images := sum(code.debug_images or 0 for code in file.gpu):
            message = f"Has {plural(images, 'GPU image')} compiled with -G."
            yield Violation(
                file.path, "-G", message, _FOR_MPICH if context.is_mpich(file.path) else None
            )
        size = round(sum(code.bytes * (code.sample.debug_share or 0) for code in file.gpu))
        if size > file.gpu_bytes * _MIN_DEBUG_SHARE:
            message = f"About {format_size(size)} of its GPU code is debug information."
            if "yaksa" in file.gpu_components:
                remedy = "Patch -g out of src/backend/hip/Makefile.mk in yaksa; it has no option."
                yield Violation(file.path, "-g", message, remedy, "note")
            else:
                yield Violation(file.path, "-g", message, "Take -g out of hipcc's flags.")
