"""Rules about how GPU code is stored."""

from collections.abc import Iterator

from auditor.core.units import format_size, plural
from auditor.rules.context import RuleContext
from auditor.rules.registry import Violation, require_files, rule, size_limit
from auditor.rules.remedies.edits import can_compress

# Code objects always have a little unwind data in a debug section, whatever the flags.
_MIN_DEBUG_SHARE = 0.05
_COMPRESS_REMEDIES = {
    "cuda": "Pass -Xfatbin -compress-all to nvcc.",
    "rocm": "Pass --offload-compress to hipcc (from ROCm 6.2, with MPICH 4.2.3).",
}
_COMPRESS_IN_MPICH = "Set gpu.compress: true; MPICH takes nvcc's flags in NVCC_FLAGS."


@rule(
    "gpu-code-uncompressed",
    "warning",
    remedy=" ".join([*_COMPRESS_REMEDIES.values(), _COMPRESS_IN_MPICH]),
    limit=1_000_000,
)
def gpu_code_uncompressed(context: RuleContext) -> Iterator[Violation]:
    """Over 1 MB of GPU code is stored uncompressed.

    Neither vendor's compiler compresses machine code by default, and yaksa's kernels are so similar
    that they shrink tenfold. The saving is measured on a sample of the file's images. The finding
    is a note if the ROCm version cannot compress.
    """
    limit = size_limit("gpu-code-uncompressed", context.policy)
    for file in require_files(context, lambda file: file.gpu, "GPU code"):
        # A program passes loose code to the driver itself, and may not expect it compressed.
        for backend in () if file.is_loose_gpu_code else _COMPRESS_REMEDIES:
            sizes_and_ratios = [
                (code.uncompressed_bytes, code.sample.packed_share or 1)
                for code in file.gpu
                if code.backend == backend and code.uncompressed_bytes
            ]
            if (size := sum(size for size, _ in sizes_and_ratios)) <= limit:
                continue
            compressed = format_size(round(sum(size * ratio for size, ratio in sizes_and_ratios)))
            message = f"Stores {format_size(size)} of GPU code that would compress to {compressed}."
            if can_compress(context.install, backend, context.toolchain):
                fix, in_plan = _COMPRESS_REMEDIES[backend], context.size_plan_has(file, "compress")
                fix += f" {_COMPRESS_IN_MPICH}" if context.is_mpich(file.path) else ""
                yield Violation(file.path, backend, message, fix, see_remedies=in_plan, bytes=size)
            else:
                fix = "This ROCm cannot compress; 6.2 and later can, and need MPICH 4.2.3 or later."
                yield Violation(file.path, backend, message, fix, "note", bytes=size)


@rule("gpu-debug-code", "warning", remedy="Remove -G from nvcc's flags.")
def gpu_debug_code(context: RuleContext) -> Iterator[Violation]:
    """GPU code was compiled for debugging.

    nvcc's `-G` turns optimisation off, so the kernels are several times larger and slower.
    `-lineinfo` does not, and is not reported. hipcc's `-g` only adds DWARF. yaksa's makefile
    always passes `-g`, so the finding is a note for yaksa's HIP kernels.
    """
    for file in require_files(context, lambda file: file.gpu, "GPU code"):
        if images := sum(code.debug_images or 0 for code in file.gpu):
            message = f"Has {plural(images, 'GPU image')} compiled with -G."
            where = " (gpu.flags, or NVCC_FLAGS)" if context.is_mpich(file.path) else ""
            yield Violation(file.path, "-G", message, f"Remove -G from nvcc's flags{where}.")
        size = round(sum(code.bytes * (code.sample.debug_share or 0) for code in file.gpu))
        if size > file.gpu_bytes * _MIN_DEBUG_SHARE:
            message = f"About {format_size(size)} of its GPU code is debug information."
            if "yaksa" in file.gpu_components:
                remedy = "Patch -g out of yaksa's src/backend/hip/Makefile.mk; no option does this."
                yield Violation(file.path, "-g", message, remedy, "note")
            else:
                yield Violation(file.path, "-g", message, "Remove -g from hipcc's flags.")
