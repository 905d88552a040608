"""Find what a variant's toolchain cannot deliver. A build is refused for it; an audit is not."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from auditor.core.model.spack import version_numbers
from auditor.core.units import release_series
from auditor.spec import cpus, gpus
from auditor.spec.conda import conda_platform
from auditor.spec.conflicts import Conflict
from auditor.spec.cpus import CPU_OPTIONS
from auditor.spec.gpus import VENDOR_NAMES
from auditor.spec.problems import did_you_mean
from auditor.spec.toolchain import GpuKit, Toolchain, shipped_toolchains
from auditor.spec.variant import Variant

_RPM_IMAGES = {
    "dnf": r"rocky(linux)?|alma(linux)?|centos|rhel|ubi|fedora|oraclelinux|amazonlinux",
    "zypper": r"opensuse|sles?|leap|tumbleweed|bci",
}


def exceeded_limits(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    if kit := toolchain.kit(variant.gpu.backend):
        yield from _check_archs(variant, kit)
        yield from _check_kit_release(variant, toolchain, kit)
    yield from _check_cpu_flags(variant, toolchain)


def unfit_toolchain(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    """Yield the problems that must fail a matrix's cell, where the others only skip it."""
    yield from _check_glibc(variant, toolchain)
    yield from _check_manager(toolchain)
    yield from _check_stated_versions(toolchain)


def _unsupported_archs(variant: Variant, kit: GpuKit) -> list[str]:
    backend = variant.gpu.backend
    archs = [arch.split(":")[0] for arch in variant.gpu.archs if gpus.backend_of(arch) == backend]
    if kit.archs:
        return [arch for arch in archs if arch not in kit.archs]
    return [arch for arch in archs if not gpus.can_compile(backend, kit.version, arch)]


def _has_newer_glibc(variant: Variant, toolchain: Toolchain) -> bool:
    wanted, actual = variant.policy.glibc, toolchain.target_glibc
    return bool(wanted and actual and release_series(actual) > release_series(wanted))


def _suggest_toolchains(variant: Variant) -> str:
    """Name the shipped toolchains that have the variant's GPUs and glibc."""

    def fits(toolchain: Toolchain) -> bool:
        if variant.gpu.backend == "none":
            return not toolchain.cuda and not toolchain.rocm
        kit = toolchain.kit(variant.gpu.backend)
        return kit is not None and not _unsupported_archs(variant, kit)

    names = [t.name for t in shipped_toolchains() if fits(t) and not _has_newer_glibc(variant, t)]
    return f"Set toolchain: {' or '.join(names)}." if names else ""


def _check_archs(variant: Variant, kit: GpuKit) -> Iterator[Conflict]:
    vendor = VENDOR_NAMES[variant.gpu.backend]
    supported = kit.archs or gpus.known_archs(variant.gpu.backend, kit.version)
    for arch in _unsupported_archs(variant, kit):
        first = gpus.first_release_for(arch)
        is_newer = first and release_series(first) > release_series(kit.version)
        needs = f"It needs {vendor} {first} or later. " if is_newer else ""
        fix = needs + ((first and _suggest_toolchains(variant)) or did_you_mean("", supported))
        message = f"{vendor} {kit.version} cannot compile for {arch}"
        yield Conflict("toolchain gpu.archs", message, fix)


def _check_kit_release(variant: Variant, toolchain: Toolchain, kit: GpuKit) -> Iterator[Conflict]:
    gpu, vendor = variant.gpu, VENDOR_NAMES[variant.gpu.backend]
    kit_name, kit_series = f"{vendor} {kit.version}", release_series(kit.version)
    major, first_mpich = gpus.FIRST_MPICH_FOR[gpu.backend]
    version = variant.mpich.version
    if kit_series[0] >= major and version_numbers(version) < version_numbers(first_mpich):
        fix = f"Use MPICH {first_mpich} or later, or a {vendor} before {major}."
        message = f"MPICH {version} does not compile with {kit_name}"
        yield Conflict("toolchain mpich.version gpu.backend", message, fix)
    gcc, max_gcc = toolchain.compilers.gcc, gpus.newest_gcc_for(kit.version)
    uses_gcc = gpu.backend == "cuda" and toolchain.compilers.family == "gcc"
    if uses_gcc and gcc and release_series(gcc)[0] > max_gcc:
        fix = f"Give the toolchain gcc {max_gcc} or older."
        yield Conflict("toolchain gpu.backend", f"gcc {gcc} is too new for {kit_name}", fix)
    if gpu.backend == "rocm" and gpu.compress and kit_series < gpus.FIRST_ROCM_THAT_COMPRESSES:
        fix = "Set gpu.compress: false, or use ROCm 6.2 or later with MPICH 4.2.3 or later."
        yield Conflict("toolchain gpu.compress", f"{kit_name} cannot compress kernels", fix)
    # yaksa's configure applies these substitutions, meant for its host compiler, to all flags.
    for flag in gpu.flags if gpu.backend == "cuda" else ():
        if match := re.search("nvc|pgcc", flag):
            message = f"yaksa's configure would rewrite the {match[0]!r} in {flag!r}"
            yield Conflict("gpu.flags", message, "Use a link to the path, with another name.")


def _check_glibc(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    if _has_newer_glibc(variant, toolchain):
        wanted, actual = variant.policy.glibc, toolchain.target_glibc
        message = f"{toolchain.name} links against glibc {actual}, which is newer than {wanted}"
        fix = f"Use conda's compilers, with a sysroot of {wanted} or older."
        yield Conflict("toolchain policy.glibc", message, _suggest_toolchains(variant) or fix)


def _check_cpu_flags(variant: Variant, toolchain: Toolchain) -> Iterator[Conflict]:
    family, version = toolchain.compilers.family, toolchain.compilers.release
    for key in ("cflags", "cxxflags") if version else ():
        for flag in getattr(variant.mpich, key):
            option, _, name = flag.partition("=")
            first = cpus.first_compiler_for(name, family) if option in CPU_OPTIONS else None
            if first and version and _is_older(version, first):
                message = f"{family} {version} cannot compile for {name}"
                fix = f"Use a toolchain with {family} {first} or later, or an older processor."
                yield Conflict(f"toolchain mpich.{key}", message, fix)


def _is_older(version: str, first: str) -> bool:
    """Compare only as many numbers as both have: gcc 12 may well be 12.3."""
    numbers, others = version_numbers(version), version_numbers(first)
    return numbers[: len(others)] < others[: len(numbers)]


def _check_manager(toolchain: Toolchain) -> Iterator[Conflict]:
    """Catch Debian's packages on an image that is plainly not Debian's, before it is pulled."""
    if not toolchain.packages or "manager" in toolchain.model_fields_set:
        return
    without_registry = re.sub(r"^([a-z-]+://)?[^/]*[.:][^/]*/", "", toolchain.image)
    name = PurePosixPath(toolchain.image).name if toolchain.image_file else without_registry
    for manager, pattern in _RPM_IMAGES.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", name.lower()):
            message = f"{toolchain.image} has no apt, so it cannot install the toolchain's packages"
            yield Conflict("toolchain", message, f"Set manager: {manager}, and list its packages.")


def _check_stated_versions(toolchain: Toolchain) -> Iterator[Conflict]:
    """The other checks and the flags rely on these keys, so they must agree with the packages."""
    for key, stated, package in (
        ("compilers.gcc", toolchain.compilers.gcc, f"gcc_impl_{conda_platform()}"),
        ("cuda.version", toolchain.cuda and toolchain.cuda.version, "cuda-version"),
    ):
        actual = toolchain.conda.version_of(package) if toolchain.conda else None
        if stated and actual and (_is_older(stated, actual) or _is_older(actual, stated)):
            message = f"{toolchain.name} has {package} {actual}, but its {key} is {stated}"
            yield Conflict("toolchain", message, f'Set {key}: "{actual}" in the toolchain.')
