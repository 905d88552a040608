"""Rules that hold the GPU code in the bytes against what was asked for."""

import re
from collections import Counter
from collections.abc import Iterator

from auditor.core.model.install import File, main_containers
from auditor.core.units import format_size
from auditor.formats.elf import HEADERS, UNCLAIMED
from auditor.rules.analysis.gpu import best_code_for, coverage
from auditor.rules.analysis.paths import is_known_plugin
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    NotNeededError,
    UnknownError,
    Violation,
    code_files,
    linked_files,
    plan_for,
    rule,
)
from auditor.spec.gpus import MPICH_NAMES, VENDOR_NAMES, archs_option

_GPU_LIBRARY = re.compile(
    r"lib(cuda|cudart|nvidia-ml|XNVCtrl|nccl|amdhip64|hsa-runtime64|rocm_smi64|rccl|ze_loader)[.-]"
)
_GPU_RUNTIME = {
    "cuda": re.compile(r"libcuda(rt)?[.-]"),
    "rocm": re.compile(r"lib(amdhip64|hsa-runtime64)[.-]"),
}
_GPU_PLUGIN = {
    "cuda": re.compile(r"(accelerator|common|coll|uct)_cuda|smcuda"),
    "rocm": re.compile(r"(accelerator|uct)_rocm"),
}
_OF_OPEN_MPI, _OF_UCX = re.compile(r"libmpi|libopen-pal|(lib)?mca_"), re.compile(r"libuc[mpstx]")
_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so")
_UCX_TRANSPORTS = re.compile(r"libuct(-[0-9a-f]{8})?\.so")


def asked_backend(context: RuleContext) -> str:
    """From the variant, or else from the library's own configure line."""
    backend: str | None = context.variant.asked_backend if context.variant else None
    configure = context.install.identity.configure or ""
    for name, option in MPICH_NAMES.items():
        if backend is None and _is_configured_with(configure, option):
            backend = name
    is_open_mpi = context.install.identity.implementation == "openmpi"
    is_bare = any(file.is_core_library and not file.gpu for file in context.install.files)
    if backend is None and not configure and is_bare and not is_open_mpi:
        raise UnknownError("neither a variant nor the library says whether a GPU was asked for")
    if backend in (None, "none"):
        raise NotApplicableError("no GPU was asked for")
    return str(backend)


def _is_configured_with(configure: str, package: str) -> bool | None:
    """None if the line does not name the package."""
    uses = re.findall(rf"--(with|without)-{package}(?:=['\"]?([^\s'\"]*))?(?![\w-])", configure)
    return (uses[-1][0] == "with" and uses[-1][1] != "no") if uses else None


def _asks_for_a_gpu(context: RuleContext) -> str | None:
    variant = context.variant
    if not variant or variant.asked_backend in (None, "none"):
        return None
    return "gpu.archs" if variant.gpu.archs else "gpu.backend"


def _needs_no_device_code(context: RuleContext) -> bool:
    """Open MPI and UCX use a GPU through its runtime's own functions."""
    files = context.install.files
    has_ucx = any(file.name.startswith("libucp") for file in files)
    is_ucx_alone = has_ucx and not any(file.is_core_library for file in files)
    return context.install.identity.implementation == "openmpi" or is_ucx_alone


def _gpu_support_missing(context: RuleContext, backend: str) -> Iterator[Violation]:
    """For Open MPI or UCX, by its plugins, the libraries that it needs and its configure line."""
    install, vendor = context.install, VENDOR_NAMES[backend]
    linked = [file for file in install.files if file.is_linked]
    is_open_mpi = install.identity.implementation == "openmpi"
    own = [file for file in linked if (_OF_OPEN_MPI if is_open_mpi else _OF_UCX).match(file.name)]
    has_support = any(
        _GPU_PLUGIN[backend].search(file.name) or any(map(_GPU_RUNTIME[backend].match, file.needed))
        for file in own
    )
    is_configured = _is_configured_with(install.identity.configure or "", backend)
    if has_support and is_configured is not False:
        return
    project = "Open MPI" if is_open_mpi else "UCX"
    has_plugins = any(map(is_known_plugin, own))
    if is_configured is False:
        why = f"was configured without {vendor}"
    elif has_plugins or (install.identity.configure and not is_configured):
        why = f"has no {vendor} plugin, and links no {vendor} library"
    else:
        raise UnknownError(
            f"{project} holds no device code, and its plugins are not among these files"
        )
    main = max(own or linked or install.files, key=lambda file: (file.is_core_library, file.bytes))
    message = f"{vendor} was asked for, but this {project} {why}."
    yield Violation(main.path, backend, message, f"Configure {project} with --with-{backend}=PATH.")


def _holders(context: RuleContext, backend: str) -> list[File]:
    """The libraries that should hold the kernels."""
    files = context.install.files
    cores = [file for file in files if file.is_core_library]
    if not cores:
        # A library of another name may stand in for libmpi; a launcher or a binding may not.
        others = [
            file
            for file in code_files(context)
            if file.gpu or len(files) == 1 or not (file.kind == "program" or file.is_mpi_library)
        ]
        if not others:
            raise UnknownError("libmpi is not among these files")
        return [max(others, key=lambda f: (bool(main_containers(f, backend)), f.bytes))]
    yaksas = [file for file in files if file.is_mpi_library and file.name.startswith("libyaksa")]
    holders: list[File] = []
    for core in cores:
        needs_yaksa = any(name.startswith("libyaksa") for name in core.needed)
        engines = [core]
        if needs_yaksa and not yaksas:
            raise UnknownError("the kernels would be in libyaksa, which is not among these files")
        if needs_yaksa or (core.kind == "archive" and yaksas and not main_containers(core)):
            engines = yaksas
        holders += filter(_shows_sections, engines)
    if not holders:
        raise UnknownError("the sections of the MPI library could not be read")
    return list({holder.path: holder for holder in holders}.values())


def _other_libraries(context: RuleContext, backend: str) -> list[File]:
    """A lesser plugin may be for a few GPUs on purpose, as UCC's for NVLink SHARP is."""
    shared = (file for file in context.install.files if file.kind == "shared-library")
    found = [f for f in shared if main_containers(f, backend) and not _OF_UCX.match(f.name)]
    largest = max(found, key=lambda file: file.bytes, default=None)
    return [file for file in found if file is largest or not is_known_plugin(file)]


def _shows_sections(file: File) -> bool:
    return not file.error and not set(file.sections) <= {HEADERS, UNCLAIMED}


def _asked_archs(context: RuleContext) -> tuple[list[str], list[File], str]:
    """The architectures, the libraries that have GPU code at all, and the backend."""
    if not context.variant or not context.variant.gpu.archs:
        raise NotApplicableError("no architectures were asked for")
    backend = asked_backend(context)
    has_libmpi = any(file.is_core_library for file in context.install.files)
    holders = [] if _needs_no_device_code(context) else _holders(context, backend)
    if _needs_no_device_code(context) or not has_libmpi:
        holders += (file for file in _other_libraries(context, backend) if file not in holders)
    holders = [file for file in holders if main_containers(file, backend)]
    if not holders and _needs_no_device_code(context):
        raise NotNeededError("Open MPI and UCX use a GPU without device code of their own")
    if not holders:
        raise NotNeededError("there is no GPU code at all")
    return context.variant.gpu.archs, holders, backend


@rule(
    "gpu-code-missing",
    "error",
    remedy="Build it with the GPU turned on: for MPICH, --with-cuda=PATH or --with-hip=PATH.",
    asked_by=_asks_for_a_gpu,
)
def gpu_code_missing(context: RuleContext) -> Iterator[Violation]:
    """A GPU build holds no device code.

    MPICH's probe for HIP can fail without a word, and `--with-rocm` is UCX's option, not MPICH's.
    The result is a small library that cannot pack GPU buffers; MPL's two helper kernels do not
    count. Open MPI and UCX need no device code, but must have been built with the GPU's support.
    The variant says which GPU was asked for; without one, the library's own configure line does.
    """
    backend = asked_backend(context)
    if _needs_no_device_code(context):
        yield from _gpu_support_missing(context, backend)
        return
    vendor, option = VENDOR_NAMES[backend], MPICH_NAMES[backend]
    trap = " (--with-rocm is UCX's option)" if backend == "rocm" else ""
    for_mpich = (
        f"Configure MPICH with --with-{option}=PATH{trap} and the yaksa datatype engine, as "
        f"gpu.backend: {backend} does. If it was, yaksa's config.log says why the probe failed."
    )
    for file in _holders(context, backend):
        if not main_containers(file, backend):
            has_helpers = any(code.backend == backend for code in file.gpu)
            what = "only MPL's helper kernels" if has_helpers else f"no {vendor} device code"
            message = (
                f"{vendor} was asked for, but there {'are' if has_helpers else 'is'} {what} in it."
            )
            remedy = (
                for_mpich if context.is_mpich(file.path) else f"Build it with {vendor} turned on."
            )
            yield Violation(file.path, backend, message, remedy)


@rule(
    "gpu-arch-missing",
    "error",
    remedy="Rebuild with the architecture in gpu.archs.",
    asked_by=lambda context: "gpu.archs" if context.variant and context.variant.gpu.archs else None,
)
def gpu_arch_missing(context: RuleContext) -> Iterator[Violation]:
    """A GPU that was asked for has no code that it can run.

    A kernel launch fails. Each source file's kernels are in a container of their own, and every
    one of yaksa's must have an image for the GPU. A cubin also runs on later minor versions of its
    major (sm_80 on sm_86), and PTX on any later GPU. On AMD, the processor and any stated `xnack`
    or `sramecc` setting must match.
    """
    archs, holders, backend = _asked_archs(context)
    doubts = []
    for file in holders:
        targets = [each for group in main_containers(file, backend) for each in group.targets]
        held = ", ".join(dict.fromkeys(each.arch for each in targets if not each.is_damaged))
        for arch in archs:
            found = coverage(file, arch)
            share = f"in only {found.served:,} of its {found.containers:,} containers"
            if found.runs:
                if found.lacking:
                    doubts.append(f"{file.name} has code for {arch} {share}, and may need the rest")
                if any(target.is_too_large for target in found.code):
                    doubts.append(f"an image for {arch} in {file.name} is too large to decode")
                continue
            message = f"Has no code that {arch} can run; it holds {held or 'none that decodes'}."
            if found.served:
                message = f"Has code that {arch} can run {share}."
            yield Violation(file.path, arch, message, _rebuild_for(context, file, backend, archs))
    if doubts:
        raise UnknownError(doubts[0])


@rule("gpu-arch-surplus", "warning", remedy="Rebuild with only the architectures in gpu.archs.")
def gpu_arch_surplus(context: RuleContext) -> Iterator[Violation]:
    """There is code for a GPU that was not asked for.

    Each architecture is one more copy of every kernel. Unless it is given a list, MPICH 4.0 and
    4.1 build ten, and later releases choose by the build host.
    """
    archs, holders, backend = _asked_archs(context)
    for file in holders:
        unused: Counter[str] = Counter()
        used = {arch.replace("sm_", "lto_") for arch in archs}
        for group in main_containers(file, backend):
            used |= {target.arch for arch in archs for target in best_code_for(arch, group.targets)}
            for target in group.targets:
                unused[target.arch] += target.bytes
        for arch in (arch for arch in unused if arch not in used):
            message = (
                f"Holds {format_size(unused[arch])} of code for {arch}, which was not asked for."
            )
            plan = plan_for(context, file)
            is_planned = bool(plan and plan.has("fewer-archs"))
            remedy = _rebuild_for(context, file, backend, archs)
            yield Violation(file.path, arch, message, remedy, see_remedies=is_planned)


def _rebuild_for(context: RuleContext, file: File, backend: str, archs: list[str]) -> str:
    if context.is_mpich(file.path):
        option = archs_option(backend, archs)
        return f"Rebuild with {option}, as gpu.archs: [{', '.join(archs)}] does."
    if backend == "rocm":
        return f"Rebuild it with hipcc's {' '.join(f'--offload-arch={arch}' for arch in archs)}."
    flags = (f"-gencode arch={arch.replace('sm_', 'compute_')},code={arch}" for arch in archs)
    return f"Rebuild it with nvcc's {' '.join(flags)}."


@rule(
    "gpu-in-cpu-variant",
    "error",
    remedy="Build it and its dependencies without GPU support. If the GPU is wanted, set "
    "gpu.backend.",
    for_mpich="Configure MPICH with --without-cuda --without-hip --without-ze, and use a UCX and "
    "an hwloc that know no GPU.",
)
def gpu_in_cpu_variant(context: RuleContext) -> Iterator[Violation]:
    """A CPU variant holds device code or needs a GPU library.

    Configure picks up a GPU toolkit that happens to be on the build host. The result is larger,
    and does not start on nodes without the GPU's driver.
    """
    if not context.variant or context.variant.asked_backend != "none":
        raise NotApplicableError("no variant says gpu.backend: none")
    for file in code_files(context):
        for backend in dict.fromkeys(code.backend for code in file.gpu):
            size = format_size(sum(code.bytes for code in file.gpu if code.backend == backend))
            message = f"Holds {size} of {VENDOR_NAMES[backend]} device code in a CPU variant."
            yield Violation(file.path, backend, message)
        for library in filter(_GPU_LIBRARY.match, file.needed):
            yield Violation(file.path, library, f"Needs {library}, which CPU nodes do not have.")


@rule(
    "gpu-transport-missing",
    "warning",
    remedy="Build UCX with --with-cuda=PATH or --with-rocm=PATH.",
    for_mpich="In a variant, ucx.provider: embedded does that.",
)
def gpu_transport_missing(context: RuleContext) -> Iterator[Violation]:
    """A GPU build's UCX has no module for that GPU.

    UCX then takes a device buffer for host memory, and cannot move it directly. Its configure
    only warns when it drops a GPU. Name UCX's prefix too if it is not part of the install.
    """
    backend, install = asked_backend(context), context.install
    device = install.identity.device
    if device and "ucx" not in device:
        raise NotApplicableError(f"{device} does not use UCX")
    hosts = [file for file in install.files if file.is_linked and _UCX_TRANSPORTS.match(file.name)]
    module = f"libuct_{backend}"
    if any(file.is_linked and file.name.startswith(module) for file in install.files):
        return
    if not hosts:
        raise UnknownError("UCX is not among these files")
    if install.files == hosts:
        raise UnknownError("UCX's modules would be in files beside this one")
    message = f"{VENDOR_NAMES[backend]} was asked for, but this UCX has no {module}.so."
    remedy = f"Build UCX with --with-{backend}=PATH."
    yield Violation(hosts[0].path, backend, message, remedy)


@rule(
    "gpu-driver-dependency",
    "note",
    remedy="Give nodes without a GPU a build for CPUs. To link there, put the toolkit's stubs "
    "directory on LIBRARY_PATH, and never in a run path.",
    for_mpich="A variant for CPUs has gpu.backend: none.",
)
def gpu_driver_dependency(context: RuleContext) -> Iterator[Violation]:
    """A library or program does not load without NVIDIA's driver.

    It needs `libcuda.so.1` or `libnvidia-ml.so.1`, which come with the driver and not with the
    toolkit, so it fails on login nodes and CPU nodes. Every CUDA build of MPICH does. Plugins are
    not reported.
    """
    for file in linked_files(context):
        if not is_known_plugin(file):
            for library in filter(_DRIVER.match, file.needed):
                yield Violation(file.path, library, f"Needs {library}, from the GPU's driver.")
