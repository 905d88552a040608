"""How Spack's recipes for mpich and yaksa interpret a spec."""

from dataclasses import dataclass

from auditor.core.model.spack import OptionValue, SpecNode, option_text, versions_imply
from auditor.core.units import release_series
from auditor.spec.gpus import Backend

DEFAULTS: dict[str, OptionValue] = {
    **dict.fromkeys(("hwloc", "hydra", "romio", "wrapperrpath", "pci", "libxml2", "fortran"), True),
    **dict.fromkeys(("verbs", "slurm", "argobots", "vci", "hcoll", "xpmem", "level_zero"), False),
    **dict.fromkeys(("cuda", "rocm", "two_level_namespace"), False),
    "pmi": ("default",),
    "device": ("ch4",),
    "netmod": ("ofi",),
    "datatype-engine": ("auto",),
    "build_system": ("autotools",),
}
SHARED_SWITCHES = ("fortran", "romio", "hwloc", "slurm")
"""Boolean options that have the same name in a variant and in Spack."""
CONFIGURE_ARGS = {
    ("hydra", False): "--with-pm=no",
    ("wrapperrpath", False): "--enable-wrapper-rpath=no",
    ("vci", True): "--enable-thread-cs=per-vci",
}
ARCH_OPTIONS: dict[Backend, str] = {"cuda": "cuda_arch", "rocm": "amdgpu_target"}
COMPILERS = {"gcc": "gcc", "clang": "llvm", "oneapi": "intel-oneapi-compilers", "nvhpc": "nvhpc"}
"""The package of each compiler family, which Spack 1.0 also takes after `%`."""
KITS = {"cuda": "cuda", "rocm": "hip"}
DEPENDENCIES = (
    *("yaksa", "ucx", "libfabric", "hwloc", "pmix", "slurm", *KITS.values(), "argobots", "hcoll"),
    *("xpmem", "mxm", "cray-pmi", "oneapi-level-zero", "libxml2", "libpciaccess"),
)
PARTS_OF_MPI = ("yaksa", "ucx", "libfabric")
"""Libraries that MPICH embeds unless it is given external ones."""
YAKSA_BY_DEPTH = {2: "0.4:", 3: ":0.3"}
FIRST_WITH_ROCM = (4, 1)
FIRST_CUDA_FOR = {"sm_90": 12}
"""Architectures for which Spack requires a later CUDA than nvcc does."""
OLDEST_ROCM = (5, 7)
MPI_PROVIDERS = {
    *("mpich", "mvapich", "mvapich2", "mvapich2-gdr", "mvapich2x", "mvapich-plus", "openmpi"),
    *("intel-oneapi-mpi", "intel-mpi", "cray-mpich", "cray-mvapich2", "hpcx-mpi", "spectrum-mpi"),
    *("fujitsu-mpi", "mpt", "nmad", "mpitrampoline"),
}


def backend_of(spec: SpecNode) -> Backend:
    """Return the spec's GPU backend. Setting an architecture implies its backend."""
    enabled = (gpu for gpu, key in ARCH_OPTIONS.items() if spec.options.get(gpu, spec.words(key)))
    return next(enabled, "none")


def device_of(device: str, netmod: str) -> str:
    """Return the device in the form that `--with-device` takes."""
    return {"ch3": f"ch3:nemesis:{netmod}", "ch4": f"ch4:{netmod}"}.get(device, device)


def dependencies_of(spec: SpecNode) -> list[str]:
    """List the dependencies that the spec's options enable, and that toolchains also provide."""
    options = DEFAULTS | spec.options
    is_needed = {
        "yaksa": options["device"] == ("ch4",),
        "ucx": options["netmod"] == ("ucx",),
        "libfabric": options["netmod"] == ("ofi",),
        "hwloc": options["hwloc"],
        "pmix": options["pmi"] == ("pmix",),
        "slurm": options["slurm"],
        **{kit: backend == backend_of(spec) for backend, kit in KITS.items()},
    }
    return [name for name, needed in is_needed.items() if needed]


def has_yaksa_package(version: str) -> bool:
    return release_series(version)[0] == 4


def archs_of(node: SpecNode | None, backend: Backend) -> list[str]:
    words = node.words(ARCH_OPTIONS[backend]) if node and backend != "none" else ()
    return [f"sm_{word}" if backend == "cuda" and word[:1].isdigit() else word for word in words]


def asked_archs(spec: SpecNode) -> list[str]:
    backend, yaksa = backend_of(spec), spec.dependencies.get("yaksa")
    return list(dict.fromkeys(archs_of(spec, backend) + archs_of(yaksa, backend)))


def archs_text(backend: Backend, archs: list[str]) -> str:
    return option_text(ARCH_OPTIONS[backend], tuple(arch.removeprefix("sm_") for arch in archs))


def depth_of(yaksa: SpecNode | None) -> int | None:
    versions = yaksa.versions if yaksa else []
    return next((d for d, span in YAKSA_BY_DEPTH.items() if versions_imply(versions, [span])), None)


@dataclass(frozen=True)
class LostArchs:
    """Architectures that are set on `mpich`, but that its recipe never passes to the compiler."""

    option: str
    message: str
    remedy: str


def lost_archs(spec: SpecNode, version: str) -> LostArchs | None:
    backend = backend_of(spec)
    archs, yaksa = archs_of(spec, backend), spec.dependencies.get("yaksa")
    if not archs:
        return None
    option, yaksa_archs = archs_text(backend, archs), archs_of(yaksa, backend)
    if not has_yaksa_package(version) or (spec.is_concrete and not yaksa):
        message = f"Spack's recipe ignores {option}, so MPICH {version} chooses its own GPUs."
        flag = f"--with-{KITS[backend]}-sm={option.partition('=')[2]}"
        return LostArchs(option, message, f"A spec cannot fix this: add {flag} to the recipe.")
    is_propagated = ARCH_OPTIONS[backend] in spec.propagated and not yaksa_archs
    if is_propagated or set(archs) <= set(yaksa_archs):
        return None
    actual = f"has {archs_text(backend, yaksa_archs)}" if yaksa_archs else "is given none"
    message = f"{option} on mpich does not reach the kernels: they are in yaksa, which {actual}."
    return LostArchs(option, message, f"Add ^yaksa {option} to the spec.")
