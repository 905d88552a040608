"""MPICH's configure arguments, for each release from 4.0 to 5.0.

Every feature is switched on or off by name, so that nothing depends on what configure finds.
"""

import re
from collections.abc import Iterator

from auditor.formats.flags import last
from auditor.spec.gpus import MPICH_NAMES, archs_option
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.variant import Variant
from auditor.units import release


def configure_arguments(variant: Variant, toolchain: Toolchain) -> list[str]:
    mpich, libraries = variant.mpich, toolchain.libraries
    return [
        f"--prefix={variant.prefix}",
        "--enable-shared",
        _switch("static", mpich.static),
        "--disable-maintainer-mode",
        "--disable-dependency-tracking",
        "--disable-silent-rules",
        *_device(variant, toolchain),
        f"--with-datatype-engine={mpich.engine}",
        *(["--with-yaksa=embedded"] if mpich.engine == "yaksa" else []),
        *_gpu(variant, toolchain),
        _switch("fortran", mpich.fortran),
        _switch("romio", mpich.romio),
        _with("hwloc", libraries.hwloc if mpich.hwloc else "embedded"),
        _with("slurm", libraries.slurm if mpich.slurm else "no"),
        *_process_manager(variant, toolchain),
        *_optimisation(variant),
        *(f"{name}={' '.join(words)}" for name, words in _variables(variant, toolchain) if words),
        *mpich.configure_args,
    ]


def _switch(feature: str, is_on: bool) -> str:
    return f"--{'enable' if is_on else 'disable'}-{feature}"


def _with(library: str, place: str | None) -> str:
    """Told `/usr`, MPICH 5.0 would put /usr/lib at the head of the run path."""
    return f"--with-{library}={'yes' if place == '/usr' else place}"


def _device(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    mpich = variant.mpich
    yield f"--with-device={mpich.full_device}"
    if provider := ucx_provider(variant, toolchain):
        yield _with("ucx", toolchain.libraries.ucx if provider == "toolchain" else variant.prefix)
    if "ofi" in mpich.netmods:
        option = "libfabric" if mpich.channel == "ch4" else "ofi"
        yield _with(option, toolchain.libraries.libfabric or "embedded")
    if mpich.max_vcis is None or mpich.channel != "ch4":
        return
    if release(mpich.version) == (4, 0):
        # 4.0 has one VCI, and refuses the option, unless it locks each VCI by itself.
        if mpich.max_vcis == 1:
            return
        yield "--enable-thread-cs=per-vci"
    yield f"--with-ch4-max-vcis={mpich.max_vcis}"


def _gpu(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    kit = toolchain.kit(variant.gpu.backend)
    for backend, option in MPICH_NAMES.items():
        if kit and backend == variant.gpu.backend:
            yield from (f"--with-{option}={kit.prefix}", archs_option(backend, variant.gpu.archs))
        else:
            yield f"--without-{option}"
    yield "--without-ze"


def _process_manager(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    pmi = variant.mpich.pmi
    has_new_names = release(variant.mpich.version) >= (4, 2)
    if pmi == "pmix":
        yield from ("--with-pm=no", f"--with-pmix={toolchain.libraries.pmix}")
        if has_new_names:
            yield "--with-pmi=pmix"
        return
    yield "--with-pm=hydra"
    if pmi == "pmi":
        # Spack passes `pmi` from 4.2, which configure takes for the path of an outside library.
        yield f"--with-pmi={'pmi1' if has_new_names else 'simple'}"
    elif pmi == "pmi2":
        yield f"--with-pmi={'pmi2' if has_new_names else 'pmi2/simple'}"


def _optimisation(variant: Variant) -> Iterator[str]:
    """MPICH puts its own -O2 after MPICHLIB_CFLAGS, unless it is told the level this way."""
    level = last(variant.mpich.cflags, "-O")
    if level and re.fullmatch(r"-O[0-3s]", level):
        yield f"--enable-fast={level[1:]}"


def _variables(variant: Variant, toolchain: Toolchain) -> Iterator[tuple[str, list[str]]]:
    """Flags go in MPICHLIB_* where that exists: plain CFLAGS would be copied into mpicc."""
    mpich, compilers = variant.mpich, toolchain.compilers
    series = release(mpich.version)
    yield "CC", [compilers.cc]
    yield "CXX", [compilers.cxx]
    yield "MPICHLIB_CFLAGS", mpich.cflags
    yield "MPICHLIB_CXXFLAGS", mpich.cxxflags
    yield "MPICHLIB_CPPFLAGS", mpich.cppflags
    yield "MPICHLIB_LDFLAGS" if series >= (4, 3) else "LDFLAGS", mpich.ldflags
    if mpich.fortran and compilers.fc:
        # 4.0 stops without this flag; later releases add it to mpif77 alone, by themselves.
        needs_leniency = series == (4, 0) and release(compilers.gcc) >= (10, 0)
        fflags = ["-fallow-argument-mismatch", *mpich.fflags] if needs_leniency else mpich.fflags
        yield "FC", [compilers.fc]
        yield "F77", [compilers.fc]
        yield "MPICHLIB_FFLAGS", fflags
        yield "MPICHLIB_FCFLAGS", fflags
        # Its test suite's configure asks again, and does not see MPICHLIB_FFLAGS.
        yield "pac_cv_prog_f77_mismatched_args", ["yes"] if needs_leniency else []
    if variant.gpu.backend == "cuda":
        # nvcc is not given MPICH's visibility flag, and would export every kernel.
        compress = ["-Xfatbin", "-compress-all"] if variant.gpu.compress else []
        # yaksa's configure cuts off " -std=" and all that follows it.
        flags = [f"-{flag}" if flag.startswith("-std=") else flag for flag in variant.gpu.flags]
        yield "NVCC_FLAGS", ["-Xcompiler", "-fvisibility=hidden", *compress, *flags]
