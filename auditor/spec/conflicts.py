"""Find combinations of settings that cannot work, before anything is built."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from auditor.core.units import release_series
from auditor.spec import gpus
from auditor.spec.gpus import VENDOR_NAMES
from auditor.spec.problems import did_you_mean
from auditor.spec.toolchain import RESERVED_DIRECTORIES, Toolchain, ucx_provider
from auditor.spec.variant import Variant

_NETMODS = {"ch4": ["ucx", "ofi"], "ch3": ["tcp", "ofi", "sock"]}
# These options must be set by their keys, or the audit would expect a different build.
_OPTIONS_WITH_A_KEY = {
    "prefix": "prefix",
    "device": "mpich.device",
    "datatype-engine": "mpich.datatype_engine",
    "cuda": "gpu.backend",
    "hip": "gpu.backend",
    "cuda-sm": "gpu.archs",
    "hip-sm": "gpu.archs",
}


@dataclass(frozen=True)
class Conflict:
    keys: str
    """The dotted keys involved, separated by spaces."""
    message: str
    suggestion: str


def conflicts(variant: Variant, toolchain: Toolchain | None) -> Iterator[Conflict]:
    yield from _check_device(variant)
    yield from _check_gpu(variant)
    if toolchain:
        yield from _check_mpich_release(variant)
        yield from _check_ucx(variant, toolchain)
        yield from _check_configure_args(variant)
        yield from _check_prefix(variant, toolchain)
        yield from _check_libraries(variant, toolchain)
        yield from _check_gpu_kit(variant, toolchain)


def _check_device(variant: Variant) -> Iterator[Conflict]:
    mpich = variant.mpich
    allowed = _NETMODS[mpich.channel]
    if mpich.netmod and mpich.netmod not in allowed and variant.states("mpich", "device"):
        message = f"{mpich.channel} has no {mpich.netmod} netmod"
        yield Conflict("mpich.device mpich.netmod", message, did_you_mean("", allowed))
    if mpich.channel != "ch3":
        return
    for key, is_requested, feature in (
        ("datatype_engine", mpich.datatype_engine == "yaksa", "yaksa"),
        ("pmi", mpich.pmi == "pmix", "PMIx"),
        ("pmi", mpich.pmi == "pmi2" and "ofi" in mpich.netmods, "PMI-2 with ofi"),
        ("max_vcis", (mpich.max_vcis or 1) > 1, "more than one VCI"),
    ):
        if is_requested:
            fix = f"Use a ch4 device, or leave mpich.{key} out."
            yield Conflict(f"mpich.device mpich.{key}", f"ch3 does not support {feature}", fix)


def _check_gpu(variant: Variant) -> Iterator[Conflict]:
    backend = variant.asked_backend
    for arch in variant.gpu.archs:
        arch_backend = gpus.backend_of(arch)
        if arch_backend is None:
            yield Conflict("gpu.archs", f"{arch!r} is not an architecture", suggest_arch(arch))
        elif backend == "none":
            fix = f"Set gpu.backend: {arch_backend}, or leave gpu.archs out."
            yield Conflict("gpu.backend gpu.archs", f"{arch} needs a GPU backend", fix)
        elif arch_backend not in variant.asked_backends:
            message = (
                f"{arch} is for {VENDOR_NAMES[arch_backend]}, and MPICH supports one GPU backend"
            )
            fix = "Build CUDA and ROCm as two variants. To audit both, leave gpu.backend out."
            yield Conflict("gpu.backend gpu.archs", message, fix)
    if backend in (None, "none"):
        return
    if variant.mpich.channel == "ch3":
        fix = "Use mpich.device: ch4:ucx or ch4:ofi."
        yield Conflict("gpu.backend mpich.device", "ch3 has no GPU support", fix)
    if variant.mpich.datatype_engine == "dataloop":
        message = "dataloop cannot pack GPU buffers"
        fix = "Use yaksa. To make it smaller, set mpich.yaksa_depth: 2 and list fewer gpu.archs."
        yield Conflict("gpu.backend mpich.datatype_engine", message, fix)


def suggest_arch(arch: str) -> str:
    digits = arch.lower().removeprefix("compute").removeprefix("sm").lstrip("_-").replace(".", "")
    guess = next(filter(gpus.backend_of, [f"sm_{digits}", arch.lower()]), None)
    return f"Did you mean {guess}?" if guess else "Write it like sm_80 or gfx90a."


def _check_mpich_release(variant: Variant) -> Iterator[Conflict]:
    mpich = variant.mpich
    series = release_series(mpich.version)
    if series == (4, 0) and mpich.yaksa_depth == 1 and mpich.engine == "yaksa":
        message = "yaksa depth 1 does not compile on MPICH 4.0"
        yield Conflict("mpich.version mpich.yaksa_depth", message, "Use depth 2, or MPICH 4.1.")
    if series > (4, 0) and mpich.full_device == "ch3:nemesis:ofi":
        message = "ch3 lost its ofi netmod in MPICH 4.1"
        yield Conflict("mpich.version mpich.device mpich.netmod", message, "Use ch4:ofi.")


def _check_ucx(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    ucx, provider = variant.ucx, ucx_provider(variant, toolchain)
    if provider in ("toolchain", "embedded") and (ucx.version or ucx.source):
        message = f"the {provider} UCX has its own version"
        fix = "Set ucx.provider: source, or leave ucx.version and ucx.source out."
        yield Conflict("ucx.provider ucx.version ucx.source", message, fix)
    if provider == "toolchain" and ucx.configure_args:
        message = "the toolchain's UCX is already built, so these arguments would do nothing"
        yield Conflict("ucx.provider ucx.configure_args", message, "Set ucx.provider: embedded.")


def _check_configure_args(variant: Variant) -> Iterator[Conflict]:
    for argument in variant.mpich.configure_args:
        option = argument.partition("=")[0]
        name = option.removeprefix("--without-").removeprefix("--with-").removeprefix("--")
        if option.startswith("--") and name in _OPTIONS_WITH_A_KEY:
            fix = f"Set {_OPTIONS_WITH_A_KEY[name]} instead."
            yield Conflict("mpich.configure_args", f"the recipe sets {option} itself", fix)
        if not argument.startswith("-") and "=" not in argument:
            fix = "Write --option=value, and quote any list item that contains a comma."
            yield Conflict("mpich.configure_args", f"{argument!r} is not an option", fix)


def _check_prefix(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    fix = "Choose a dedicated directory, such as /opt/mpich."
    top = Path(variant.prefix).parts[1]
    if top in RESERVED_DIRECTORIES:
        yield Conflict("prefix", f"the container needs /{top} for itself", fix)
    for mount in filter(Path(variant.prefix).is_relative_to, toolchain.mount_points):
        advice = "Choose another prefix, or mount only the directories beside it."
        yield Conflict("toolchain prefix", f"the toolchain has {mount} read-only", advice)
    builds_ucx = ucx_provider(variant, toolchain) in ("embedded", "source")
    if builds_ucx and toolchain.is_hidden_by(variant.prefix):
        message = f"a UCX built from source cannot share {variant.prefix} with the toolchain"
        yield Conflict("prefix ucx.provider", message, fix)


def _check_libraries(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    mpich, libraries = variant.mpich, toolchain.libraries
    for key, is_missing, feature, fallback in (
        ("fortran", mpich.fortran and not toolchain.compilers.fc, "Fortran compiler", "false"),
        ("hwloc", mpich.hwloc and not libraries.hwloc, "hwloc", "false"),
        ("slurm", mpich.slurm and not libraries.slurm, "Slurm library", "false"),
        ("pmi", mpich.pmi == "pmix" and not libraries.pmix, "PMIx", "default"),
    ):
        if is_missing:
            fix = f"Set mpich.{key}: {fallback}, or use another toolchain."
            yield Conflict(f"toolchain mpich.{key}", f"{toolchain.name} has no {feature}", fix)
    backend = variant.gpu.backend
    if ucx_provider(variant, toolchain) == "toolchain" and not toolchain.has_ucx_for(backend):
        support = "" if backend == "none" else f" with {VENDOR_NAMES[backend]} support"
        message = f"{toolchain.name} has no UCX{support}"
        yield Conflict("toolchain gpu.backend ucx.provider", message, "Set ucx.provider: embedded.")


def _check_gpu_kit(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    gpu = variant.gpu
    if gpu.backend == "none":
        return
    vendor, kit = VENDOR_NAMES[gpu.backend], toolchain.kit(gpu.backend)
    if not gpu.archs:
        message = "no architectures are listed, and upstream's default depends on the build host"
        fix = f"List the GPUs you have: gpu.archs: [{'sm_80' if vendor == 'CUDA' else 'gfx90a'}]."
        yield Conflict("gpu.archs gpu.backend", message, fix)
    if kit is None:
        fix = f"Use a {vendor} toolchain; `mpiaudit variants list` shows them."
        yield Conflict("toolchain gpu.backend", f"{toolchain.name} has no {vendor}", fix)
