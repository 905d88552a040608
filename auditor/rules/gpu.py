"""Rules that hold the GPU code in the bytes against what was asked for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from auditor.formats.elf import HEADERS, UNCLAIMED
from auditor.inventory.facts import File, GpuCode
from auditor.rules.coverage import serving
from auditor.rules.registry import Case, Fault, NotApplicableError, UnknownError, rule
from auditor.rules.selection import code_files, plan_for
from auditor.spec.gpus import MPICH_NAMES, VENDOR_NAMES, archs_option
from auditor.units import format_size

_GPU_LIBRARY = re.compile(
    r"lib(cuda|cudart|nvidia-ml|XNVCtrl|nccl|amdhip64|hsa-runtime64|rocm_smi64|rccl|ze_loader)[.-]"
)


@dataclass(frozen=True)
class _Holder:
    """A library that should hold the kernels, and those that it or its libyaksa holds."""

    file: File
    code: list[GpuCode]


def asked_backend(case: Case) -> str:
    """From the variant, or else from the library's own configure line."""
    backend: str | None = case.variant.asked_backend if case.variant else None
    configure = case.install.identity.configure or ""
    for name, option in MPICH_NAMES.items():
        uses = re.findall(rf"--(with|without)-{option}(?:=['\"]?([^\s'\"]*))?(?![\w-])", configure)
        if backend is None and uses and uses[-1][0] == "with" and uses[-1][1] != "no":
            backend = name
    is_open_mpi = case.install.identity.implementation == "openmpi"
    is_bare = any(file.is_core_library and not file.gpu for file in case.install.files)
    if backend is None and not configure and is_bare and not is_open_mpi:
        raise UnknownError("neither a variant nor the library says whether a GPU was asked for")
    if backend in (None, "none"):
        raise NotApplicableError("no GPU was asked for")
    return str(backend)


def _holders(case: Case, backend: str) -> list[_Holder]:
    files = case.install.files
    cores = [file for file in files if file.is_core_library]
    is_ucx_alone = not cores and any(file.name.startswith("libucp") for file in files)
    if case.install.identity.implementation == "openmpi" or is_ucx_alone:
        raise UnknownError("Open MPI and UCX can use a GPU without holding device code")

    def code_in(file: File) -> list[GpuCode]:
        return [code for code in file.gpu if code.backend == backend]

    if not cores:
        # A library of another name may stand in for libmpi; a launcher or a binding may not.
        others = [
            file
            for file in code_files(case)
            if file.gpu or len(files) == 1 or not (file.kind == "program" or file.is_mpi_library)
        ]
        if not others:
            raise UnknownError("libmpi is not among these files")
        largest = max(others, key=lambda file: (bool(code_in(file)), file.bytes))
        return [_Holder(largest, code_in(largest))]
    yaksas = [file for file in files if file.is_mpi_library and file.name.startswith("libyaksa")]
    holders = []
    for core in cores:
        needs_yaksa = any(name.startswith("libyaksa") for name in core.needed)
        engines = [core]
        if needs_yaksa and not yaksas:
            raise UnknownError("the kernels would be in libyaksa, which is not among these files")
        if needs_yaksa or (core.kind == "archive" and yaksas and not core.gpu):
            engines = yaksas
        holders += [_Holder(file, code_in(file)) for file in engines if _shows_sections(file)]
    if not holders:
        raise UnknownError("the sections of the MPI library could not be read")
    return list({holder.file.path: holder for holder in holders}.values())


def _shows_sections(file: File) -> bool:
    return not file.error and not set(file.sections) <= {HEADERS, UNCLAIMED}


def _asked_archs(case: Case) -> tuple[list[str], list[_Holder], str]:
    """The architectures, the libraries that have GPU code at all, and the configure option."""
    if not case.variant or not case.variant.gpu.archs:
        raise NotApplicableError("no architectures were asked for")
    backend = asked_backend(case)
    holders = [holder for holder in _holders(case, backend) if holder.code]
    if not holders:
        raise NotApplicableError("there is no GPU code at all")
    archs = case.variant.gpu.archs
    return archs, holders, archs_option(backend, archs)


@rule(
    "gpu-code-missing",
    "error",
    remedy="Configure MPICH with --with-cuda=PATH or --with-hip=PATH, and use yaksa.",
)
def gpu_code_missing(case: Case) -> Iterator[Fault]:
    """A GPU build holds no device code.

    MPICH's probe for HIP can fail without a word, and `--with-rocm` is UCX's option, not MPICH's.
    The result is a small library that cannot pack GPU buffers. The variant says which GPU was
    asked for; without one, the library's own configure line does.
    """
    backend = asked_backend(case)
    vendor, option = VENDOR_NAMES[backend], MPICH_NAMES[backend]
    trap = " (--with-rocm is UCX's option)" if backend == "rocm" else ""
    remedy = (
        f"Configure MPICH with --with-{option}=PATH{trap} and the yaksa datatype engine, as "
        f"gpu.backend: {backend} does. If it was, yaksa's config.log says why the probe failed."
    )
    for holder in _holders(case, backend):
        if not holder.code:
            message = f"{vendor} was asked for, but there is no {vendor} device code in it."
            yield Fault(holder.file.path, backend, message, remedy)


@rule("gpu-arch-missing", "error", remedy="Rebuild with the architecture in gpu.archs.")
def gpu_arch_missing(case: Case) -> Iterator[Fault]:
    """A GPU that was asked for has no code that it can run.

    Its first kernel launch fails. A cubin also runs on later minor versions of its major (sm_80
    on sm_86), and PTX on any later GPU. On AMD, the processor and any stated `xnack` or `sramecc`
    setting must match.
    """
    archs, holders, option = _asked_archs(case)
    for holder in holders:
        held = ", ".join(dict.fromkeys(code.arch for code in holder.code))
        for arch in archs:
            if not serving(arch, holder.code):
                message = f"Has no code that {arch} can run; it holds {held}."
                yield Fault(holder.file.path, arch, message, _rebuild_for(archs, option))


@rule("gpu-arch-surplus", "warning", remedy="Rebuild with only the architectures in gpu.archs.")
def gpu_arch_surplus(case: Case) -> Iterator[Fault]:
    """There is code for a GPU that was not asked for.

    Each architecture is one more copy of every kernel. Unless it is given a list, MPICH 4.0 and
    4.1 build ten, and later releases choose by the build host.
    """
    archs, holders, option = _asked_archs(case)
    for holder in holders:
        used = {code.arch for arch in archs for code in serving(arch, holder.code)}
        used |= {arch.replace("sm_", "lto_") for arch in archs}
        for arch in dict.fromkeys(code.arch for code in holder.code if code.arch not in used):
            size = format_size(sum(code.bytes for code in holder.code if code.arch == arch))
            message = f"Holds {size} of code for {arch}, which was not asked for."
            plan = plan_for(case, holder.file)
            is_planned = bool(plan and plan.has("fewer-archs"))
            remedy = _rebuild_for(archs, option)
            yield Fault(holder.file.path, arch, message, remedy, see_remedies=is_planned)


def _rebuild_for(archs: list[str], option: str) -> str:
    return f"Rebuild with {option}, as gpu.archs: [{', '.join(archs)}] does."


@rule(
    "gpu-in-cpu-variant",
    "error",
    remedy="Configure MPICH with --without-cuda --without-hip --without-ze, and use a UCX and an "
    "hwloc built without GPU support. If the GPU is wanted, set gpu.backend.",
)
def gpu_in_cpu_variant(case: Case) -> Iterator[Fault]:
    """A CPU variant holds device code or needs a GPU library.

    Configure picks up a GPU toolkit that happens to be on the build host. The result is larger,
    and does not start on nodes without the GPU's driver.
    """
    if not case.variant or case.variant.asked_backend != "none":
        raise NotApplicableError("no variant says gpu.backend: none")
    for file in code_files(case):
        for backend in dict.fromkeys(code.backend for code in file.gpu):
            size = format_size(sum(code.bytes for code in file.gpu if code.backend == backend))
            message = f"Holds {size} of {VENDOR_NAMES[backend]} device code in a CPU variant."
            yield Fault(file.path, backend, message)
        for library in filter(_GPU_LIBRARY.match, file.needed):
            yield Fault(file.path, library, f"Needs {library}, which CPU nodes do not have.")
