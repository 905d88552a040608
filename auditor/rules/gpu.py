"""Rules that compare the GPU support in the binaries with what was requested."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from auditor.core.model.install import File, main_containers
from auditor.core.units import format_size
from auditor.formats.elf import HEADERS, UNCLAIMED
from auditor.rules.analysis.gpu import best_code_for, coverage, worth_keeping
from auditor.rules.analysis.paths import GPU_DRIVER, is_known_plugin
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    NotNeededError,
    UnknownError,
    Violation,
    code_files,
    linked_files,
    rule,
)
from auditor.spec.gpus import MPICH_NAMES, VENDOR_NAMES, archs_option, backend_of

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
_OPEN_MPI_FILE, _UCX_FILE = (
    re.compile(r"libmpi|libopen-pal|(lib)?mca_"),
    re.compile(r"libuc[mpstx]"),
)
_LIBUCT = re.compile(r"libuct(-[0-9a-f]{8})?\.so")


def _requested_backends(context: RuleContext) -> list[str]:
    """Return the GPU backends from the variant, or else from the library's configure line."""
    if context.variant and len(context.variant.asked_backends) > 1:
        return list(context.variant.asked_backends)
    backend: str | None = context.variant.asked_backend if context.variant else None
    configure = context.install.identity.configure or ""
    for name, option in MPICH_NAMES.items():
        if backend is None and _is_configured_with(configure, option):
            backend = name
    is_open_mpi = context.install.identity.implementation == "openmpi"
    lacks_gpu_code = any(file.is_core_library and not file.gpu for file in context.install.files)
    if backend is None and not configure and lacks_gpu_code and not is_open_mpi:
        raise UnknownError("neither a variant nor the library says whether a GPU was requested")
    if backend in (None, "none"):
        raise NotApplicableError("no GPU was requested")
    return [str(backend)]


def _for_each_backend(
    context: RuleContext, check: Callable[[RuleContext, str], Iterator[Violation]]
) -> Iterator[Violation]:
    """Check every backend, even if one cannot be checked."""
    backends, skipped = _requested_backends(context), []
    for backend in backends:
        try:
            yield from check(context, backend)
        except (UnknownError, NotApplicableError) as reason:
            skipped.append(reason)
    unknown = [reason for reason in skipped if isinstance(reason, UnknownError)]
    if unknown or len(skipped) == len(backends):
        raise (unknown or skipped)[0]


def _is_configured_with(configure: str, package: str) -> bool | None:
    """Return None if the configure line does not mention the package."""
    uses = re.findall(rf"--(with|without)-{package}(?:=['\"]?([^\s'\"]*))?(?![\w-])", configure)
    return (uses[-1][0] == "with" and uses[-1][1] != "no") if uses else None


def _gpu_key(context: RuleContext) -> str | None:
    variant = context.variant
    if not variant or variant.asked_backend in (None, "none"):
        return None
    return "gpu.archs" if variant.gpu.archs else "gpu.backend"


def _needs_no_device_code(context: RuleContext) -> bool:
    """Open MPI and UCX only call the GPU's runtime, and have no kernels."""
    files = context.install.files
    has_ucx = any(file.name.startswith("libucp") for file in files)
    is_only_ucx = has_ucx and not any(file.is_core_library for file in files)
    return context.install.identity.implementation == "openmpi" or is_only_ucx


def _check_runtime_support(context: RuleContext, backend: str) -> Iterator[Violation]:
    """Check the plugins, needed libraries and configure line of Open MPI or UCX."""
    install, vendor = context.install, VENDOR_NAMES[backend]
    is_open_mpi = install.identity.implementation == "openmpi"
    project, pattern = ("Open MPI", _OPEN_MPI_FILE) if is_open_mpi else ("UCX", _UCX_FILE)
    linked = [file for file in install.files if file.is_linked]
    files = [file for file in linked if pattern.match(file.name)]
    has_support = any(
        _GPU_PLUGIN[backend].search(file.name) or any(map(_GPU_RUNTIME[backend].match, file.needed))
        for file in files
    )
    is_configured = _is_configured_with(install.identity.configure or "", backend)
    if is_configured is False:
        problem = f"was configured without {vendor}"
    elif has_support:
        return
    elif any(map(is_known_plugin, files)) or (install.identity.configure and not is_configured):
        problem = f"has no {vendor} plugin, and links no {vendor} library"
    else:
        raise UnknownError(f"{project} has no device code, and its plugins were not audited")
    main = max(files or linked or install.files, key=lambda f: (f.is_core_library, f.bytes))
    message = f"{vendor} was requested, but this {project} {problem}."
    yield Violation(main.path, backend, message, f"Configure {project} with --with-{backend}=PATH.")


def _kernel_libraries(context: RuleContext, backend: str) -> list[File]:
    """Return the libraries that should contain the kernels."""
    files = context.install.files
    libmpis = [file for file in files if file.is_core_library]
    if not libmpis:
        # A library with another name may take libmpi's place, but a launcher or binding may not.
        others = [
            file
            for file in code_files(context)
            if file.gpu or len(files) == 1 or not (file.kind == "program" or file.is_mpi_library)
        ]
        if not others:
            raise UnknownError("libmpi is not among these files")
        best = max(
            others,
            key=lambda f: (bool(main_containers(f, backend)), not f.is_loose_gpu_code, f.bytes),
        )
        if best.is_loose_gpu_code and len(others) > 1:
            raise UnknownError("the GPU code is in loose files, of which a program may load any")
        return [best]
    yaksas = [file for file in files if file.is_mpi_library and file.name.startswith("libyaksa")]
    by_path = {}
    for libmpi in libmpis:
        needs_yaksa = any(name.startswith("libyaksa") for name in libmpi.needed)
        if needs_yaksa and not yaksas:
            raise UnknownError("the kernels would be in libyaksa, which is not among these files")
        may_need_yaksa = libmpi.kind == "archive" and yaksas and not main_containers(libmpi)
        for file in yaksas if needs_yaksa or may_need_yaksa else [libmpi]:
            if not file.error and set(file.sections) - {HEADERS, UNCLAIMED}:
                by_path[file.path] = file
    if not by_path:
        raise UnknownError("the sections of the MPI library could not be read")
    return list(by_path.values())


def _other_gpu_libraries(context: RuleContext, backend: str) -> list[File]:
    """Skip smaller plugins, which may support few GPUs on purpose, like UCC's for NVLink SHARP."""
    shared = (file for file in context.install.files if file.kind == "shared-library")
    with_code = [f for f in shared if main_containers(f, backend) and not _UCX_FILE.match(f.name)]
    largest = max(with_code, key=lambda file: file.bytes, default=None)
    return [file for file in with_code if file is largest or not is_known_plugin(file)]


def _requested_archs(context: RuleContext) -> list[str]:
    if not context.variant or not context.variant.gpu.archs:
        raise NotApplicableError("no architectures were requested")
    return context.variant.gpu.archs


def _arch_check_inputs(context: RuleContext, backend: str) -> tuple[list[str], list[File]]:
    """Return the backend's requested architectures, and the libraries with its GPU code."""
    needs_no_code = _needs_no_device_code(context)
    files = [] if needs_no_code else _kernel_libraries(context, backend)
    if needs_no_code or not any(file.is_core_library for file in context.install.files):
        files += (file for file in _other_gpu_libraries(context, backend) if file not in files)
    if files := [file for file in files if main_containers(file, backend)]:
        return [arch for arch in _requested_archs(context) if backend_of(arch) == backend], files
    if needs_no_code:
        raise NotNeededError("Open MPI and UCX use a GPU without device code of their own")
    raise NotNeededError("there is no GPU code at all")


@rule(
    "gpu-code-missing",
    "error",
    remedy="Build with GPU support: for MPICH, --with-cuda=PATH or --with-hip=PATH.",
    asked_by=_gpu_key,
)
def gpu_code_missing(context: RuleContext) -> Iterator[Violation]:
    """A GPU build contains no device code.

    MPICH's check for HIP can fail silently, and `--with-rocm` is UCX's option, not MPICH's. The
    result is a small library that cannot pack GPU buffers. MPL's two helper kernels do not count.
    Open MPI and UCX need no device code, but must be built with support for the GPU. The requested
    GPU comes from the variant, or else from the configure line that the library records.
    """
    return _for_each_backend(context, _check_has_code)


def _check_has_code(context: RuleContext, backend: str) -> Iterator[Violation]:
    if _needs_no_device_code(context):
        yield from _check_runtime_support(context, backend)
        return
    vendor, option = VENDOR_NAMES[backend], MPICH_NAMES[backend]
    hint = " (--with-rocm is UCX's option)" if backend == "rocm" else ""
    mpich_remedy = (
        f"Configure MPICH with --with-{option}=PATH{hint} and the yaksa datatype engine, as "
        f"gpu.backend: {backend} does. If you did, yaksa's config.log shows why detection failed."
    )
    for file in _kernel_libraries(context, backend):
        if not main_containers(file, backend):
            has_helpers = any(code.backend == backend for code in file.gpu)
            contents = "only MPL's helper kernels" if has_helpers else f"no {vendor} device code"
            message = f"Contains {contents}, although {vendor} was requested."
            remedy = mpich_remedy if context.is_mpich(file.path) else f"Build it with {vendor}."
            yield Violation(file.path, backend, message, remedy)


@rule(
    "gpu-arch-missing",
    "error",
    remedy="Rebuild with the architecture in gpu.archs.",
    asked_by=lambda context: "gpu.archs" if context.variant and context.variant.gpu.archs else None,
)
def gpu_arch_missing(context: RuleContext) -> Iterator[Violation]:
    """A requested GPU has no code that it can run.

    Kernel launches fail on that GPU. Each source file's kernels are in a separate container, and
    every yaksa container must have an image for the GPU. A cubin also runs on later minor versions
    (sm_80 on sm_86), and PTX runs on any later GPU. On AMD, the processor must match, and so must
    any `xnack` or `sramecc` setting.
    """
    _requested_archs(context)
    return _for_each_backend(context, _check_has_archs)


def _check_has_archs(context: RuleContext, backend: str) -> Iterator[Violation]:
    archs, files = _arch_check_inputs(context, backend)
    doubts = []
    for file in files:
        targets = [target for group in main_containers(file, backend) for target in group.targets]
        present = ", ".join(dict.fromkeys(t.arch for t in targets if not t.is_damaged))
        for arch in archs:
            support = coverage(file, arch)
            share = f"in only {support.served:,} of its {support.containers:,} containers"
            if support.runs:
                if support.lacking:
                    doubts.append(f"{file.name} has code for {arch} {share}, and may need the rest")
                if any(target.is_too_large for target in support.code):
                    doubts.append(f"an image for {arch} in {file.name} is too large to decode")
                continue
            message = f"Has no code that {arch} can run; it has {present or 'only damaged code'}."
            if support.served:
                message = f"Has code that {arch} can run {share}."
            yield Violation(file.path, arch, message, _archs_remedy(context, file, backend, archs))
    if doubts:
        raise UnknownError(doubts[0])


@rule(
    "gpu-arch-surplus",
    "warning",
    remedy="Rebuild with only the architectures in gpu.archs.",
    cause="rule",
)
def gpu_arch_surplus(context: RuleContext) -> Iterator[Violation]:
    """A library has code for a GPU that was not requested.

    Each architecture adds a copy of every kernel. Without a list of architectures, MPICH 4.0 and
    4.1 build for ten, and later releases choose according to the build host.
    """
    _requested_archs(context)
    return _for_each_backend(context, _check_has_no_surplus)


def _check_has_no_surplus(context: RuleContext, backend: str) -> Iterator[Violation]:
    archs, files = _arch_check_inputs(context, backend)
    for file in files:
        sizes: Counter[str] = Counter()
        used = {arch.replace("sm_", "lto_") for arch in archs}
        for group in main_containers(file, backend):
            used |= {target.arch for arch in archs for target in best_code_for(arch, group.targets)}
            if file.slimmed:
                used |= {target.arch for target in worth_keeping(archs, group.targets)}
            for target in group.targets:
                sizes[target.arch] += target.bytes
        for arch in (arch for arch in sizes if arch not in used):
            message = f"Has {format_size(sizes[arch])} of code for {arch}, which was not requested."
            remedy = _archs_remedy(context, file, backend, archs)
            is_planned = context.size_plan_has(file, "fewer-archs")
            yield Violation(file.path, arch, message, remedy, see_remedies=is_planned)


def _archs_remedy(context: RuleContext, file: File, backend: str, archs: list[str]) -> str:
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
    remedy="Build it and its dependencies without GPU support. If you want GPU support, set "
    "gpu.backend.",
    for_mpich="Configure MPICH with --without-cuda --without-hip --without-ze, and use builds of "
    "UCX and hwloc without GPU support.",
)
def gpu_in_cpu_variant(context: RuleContext) -> Iterator[Violation]:
    """A CPU variant contains device code or needs a GPU library.

    Configure picks up any GPU toolkit that happens to be on the build host. The result is larger,
    and does not start on nodes without the GPU's driver.
    """
    if not context.variant or context.variant.asked_backend != "none":
        raise NotApplicableError("no variant sets gpu.backend: none")
    for file in code_files(context):
        for backend in dict.fromkeys(code.backend for code in file.gpu):
            size = format_size(sum(code.bytes for code in file.gpu if code.backend == backend))
            message = f"Contains {size} of {VENDOR_NAMES[backend]} device code in a CPU variant."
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

    UCX then mistakes device buffers for host memory, and cannot move them directly. Its configure
    only warns when it disables a GPU. If UCX is installed separately, audit its prefix too.
    """
    return _for_each_backend(context, _check_has_transport)


def _check_has_transport(context: RuleContext, backend: str) -> Iterator[Violation]:
    install = context.install
    device = install.identity.device
    if device and "ucx" not in device:
        raise NotApplicableError(f"{device} does not use UCX")
    module = f"libuct_{backend}"
    if any(file.is_linked and file.name.startswith(module) for file in install.files):
        return
    libucts = [file for file in install.files if file.is_linked and _LIBUCT.match(file.name)]
    if not libucts:
        raise UnknownError("UCX is not among these files")
    if install.files == libucts:
        raise UnknownError("UCX's modules are separate files, which were not audited")
    message = f"{VENDOR_NAMES[backend]} was requested, but this UCX has no {module}.so."
    yield Violation(libucts[0].path, backend, message, f"Build UCX with --with-{backend}=PATH.")


@rule(
    "gpu-driver-dependency",
    "note",
    remedy="Use a CPU build on nodes without a GPU. To link programs on such nodes, put the "
    "toolkit's stubs directory on LIBRARY_PATH, never in a run path.",
    for_mpich="A CPU variant sets gpu.backend: none.",
)
def gpu_driver_dependency(context: RuleContext) -> Iterator[Violation]:
    """A library or program does not load without NVIDIA's driver.

    The file needs `libcuda.so.1` or `libnvidia-ml.so.1`. These come with the driver, not the
    toolkit, so the file fails on login nodes and CPU nodes. This is true of every CUDA build of
    MPICH. Plugins are not reported.
    """
    for file in linked_files(context):
        if not is_known_plugin(file):
            for library in filter(GPU_DRIVER.match, file.needed):
                yield Violation(file.path, library, f"Needs {library}, from the GPU's driver.")
