"""Rules about size."""

from collections.abc import Iterator

from auditor.inventory.facts import File
from auditor.rules.registry import Case, Fault, rule
from auditor.rules.selection import some
from auditor.spec.gpus import MPICH_NAMES
from auditor.units import count, format_size

MPI_LIBRARY_LIMIT = 200_000_000
_RAISE_LIMIT = "If the size is intended, raise policy.max_file_size."


@rule("oversized-file", "error", remedy=f"Leave out what users do not run. {_RAISE_LIMIT}")
def oversized_file(case: Case) -> Iterator[Fault]:
    """A file is larger than its limit.

    Every node of a job reads the library at start-up, usually from a shared file system. MPI
    libraries, their archives and libyaksa are limited to 200 MB. `policy.max_file_size` replaces
    that limit and applies to every file.
    """
    chosen = case.variant.policy.max_file_size if case.variant else None
    limit = chosen or MPI_LIBRARY_LIMIT
    files = [file for file in case.install.files if chosen or file.is_mpi_library]
    for file in some(case, files, "MPI library"):
        if file.bytes > limit:
            message = f"Is {format_size(file.bytes)}, over the limit of {format_size(limit)}."
            yield Fault(file.path, "size", message + _bulk(file), _remedy(case, file))


def _gpu_bytes(file: File) -> int:
    return sum(code.bytes for code in file.gpu)


def _bulk(file: File) -> str:
    if _gpu_bytes(file) > file.bytes / 2:
        archs = count(len({code.arch for code in file.gpu}), "architecture")
        return f" GPU code for {archs} takes {format_size(_gpu_bytes(file))}."
    if not file.sections:
        return ""
    name, size = max(file.sections.items(), key=lambda section: section[1])
    return f" Its largest section is {name}, {format_size(size)}."


def _remedy(case: Case, file: File) -> str | None:
    edits = []
    if file.is_mpi_library and case.install.identity.implementation != "openmpi":
        edits = list(_edits(case, file))
    debug = sum(size for name, size in file.sections.items() if name.startswith(".debug"))
    if debug > file.bytes / 4:
        edits.append(f"strip its {format_size(debug)} of debug information")
    return f"To shrink it: {'; '.join(edits)}. {_RAISE_LIMIT}" if edits else None


def _edits(case: Case, file: File) -> Iterator[str]:
    if file.kind == "archive":
        yield "build no static library (mpich.static: false, or --disable-static)"
        return
    if _gpu_bytes(file) > file.bytes / 10:
        backend = file.gpu[0].backend
        if len({code.arch for code in file.gpu}) > 1:
            option = f"--with-{MPICH_NAMES[backend]}-sm"
            yield f"list only the GPUs that you have (gpu.archs, or {option})"
        if any(c.kind == "cubin" and c.bytes == c.unpacked_bytes for c in file.gpu):
            flags = 'NVCC_FLAGS="-Xfatbin -compress-all"'
            yield f"compress the kernels (gpu.compress: true, or {flags})"
    depth = case.install.identity.yaksa_depth
    if depth == 3 or (file.gpu and depth is None):
        yield "have yaksa generate code to depth 2, not 3 (mpich.yaksa_depth: 2)"
