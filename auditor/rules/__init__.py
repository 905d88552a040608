"""Facts to findings, with no I/O. Importing a module here registers its rules."""

from auditor.rules import (
    code,
    gpu,
    gpu_bytes,
    gpu_runtime,
    readable,
    search_paths,
    size,
    spec,
    waste,
)

__all__ = [
    "code",
    "gpu",
    "gpu_bytes",
    "gpu_runtime",
    "readable",
    "search_paths",
    "size",
    "spec",
    "waste",
]
