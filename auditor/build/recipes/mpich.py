"""Turn a variant into the exact steps that build MPICH."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from auditor.build.recipes.autotools import make_steps, site_run_path
from auditor.build.recipes.deploy import deploy_steps
from auditor.build.recipes.ucx import ucx_steps
from auditor.build.steps import KERNEL_LAUNCHER, MPICH_DIR, PATCH_DIR, STAGE_DIR, Command, Step
from auditor.core.model.spack import version_numbers
from auditor.core.units import release_series
from auditor.formats.flags import last_flag
from auditor.spec.gpus import MPICH_NAMES, archs_option
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.variant import Variant

YAKSA_DIRECTORIES = ("modules/yaksa", "src/mpi/datatype/typerep/yaksa")
"""Where yaksa is before MPICH 5.0, and from then on."""
_COPY_INSTEAD_OF_COMPILING = (
    's|^CMD="${@} -o $NPIC_FILEPATH"$|CMD="cp $PIC_FILEPATH $NPIC_FILEPATH"|'
)
SKIPPED_KERNEL = re.compile(rb"^cp \S+/\.libs/\S+\.o \S+\.o$", re.MULTILINE)
"""Matches the log line of a kernel that was copied instead of compiled a second time."""
_LAUNCH_COMPILER = f'/^CMD="${{@}} /{{n;n;s|^eval "$CMD"$|eval "${KERNEL_LAUNCHER} $CMD"|}}'


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...]
    install_dir: str
    """The path of the install inside the container."""


def recipe_for(variant: Variant, toolchain: Toolchain) -> Recipe:
    # The install is mounted at its real prefix where possible, so that MPICH links a
    # source-built UCX by its final path and no staging directory reaches a run path.
    destdir = STAGE_DIR if toolchain.is_hidden_by(variant.prefix) else ""
    install_dir = destdir + variant.prefix
    env = _gpu_compiler_environment(variant) | _libfabric_environment(variant, toolchain)

    configure = ("./configure", *configure_arguments(variant, toolchain))
    install = ("make", "install", *([f"DESTDIR={destdir}"] if destdir else []))
    steps = (
        *_patch_steps(variant),
        *ucx_steps(variant, toolchain),
        *_yaksa_steps(variant),
        Step("configure", Command(configure, MPICH_DIR, env), "configure"),
        *make_steps("make", MPICH_DIR, env),
        Step("install", Command(install, MPICH_DIR, env), "make"),
        *deploy_steps(variant, toolchain, install_dir),
    )
    return Recipe(steps, install_dir)


def patch_name(index: int) -> str:
    return f"{index + 1:02}.patch"


def _patch_steps(variant: Variant) -> Iterator[Step]:
    for index, _ in enumerate(variant.mpich.patches):
        argv = ("patch", "-p1", "--batch", "--forward", "-i", f"{PATCH_DIR}/{patch_name(index)}")
        yield Step(f"patch {index + 1}", Command(argv, MPICH_DIR))


def _gpu_compiler_environment(variant: Variant) -> dict[str, str]:
    if variant.gpu.backend != "rocm":
        return {}
    # yaksa's HIP rule has no flags variable, so hipcc gets its flags from the environment.
    # Without a target, hipcc would look for a GPU on the build host.
    flags = ["-fvisibility=hidden", *variant.gpu.flags]
    if variant.gpu.compress:
        flags.append("--offload-compress")
    return {
        "HCC_AMDGPU_TARGET": ",".join(variant.gpu.archs),
        "HIPCC_COMPILE_FLAGS_APPEND": " ".join(flags),
    }


def _libfabric_environment(variant: Variant, toolchain: Toolchain) -> dict[str, str]:
    # MPICH asks pkg-config what a static libfabric would need, and links all of that too.
    is_shared = "ofi" in variant.mpich.netmods and toolchain.libraries.libfabric
    return {"PKG_CONFIG_LIBDIR": "/nonexistent"} if is_shared else {}


def _yaksa_steps(variant: Variant) -> Iterator[Step]:
    mpich = variant.mpich
    if mpich.engine != "yaksa":
        return
    directory = f"{MPICH_DIR}/{YAKSA_DIRECTORIES[release_series(mpich.version) >= (5, 0)]}"
    gpu = MPICH_NAMES.get(variant.gpu.backend)
    backends = ["seq", gpu] if gpu else ["seq"]
    nesting = f"--pup-max-nesting={mpich.yaksa_depth}"

    def generate(*argv: str) -> Step:
        return Step("generate", Command(argv, directory))

    if mpich.yaksa_depth == 1:
        # Depth 1 has fewer source files than the tarball's makefiles list.
        yield generate("./autogen.sh", nesting)
    elif mpich.yaksa_depth:
        for backend in backends:
            yield generate("python3", f"src/backend/{backend}/genpup.py", nesting)
        # The generator rewrites these makefiles unchanged. With a newer mtime, `make` would
        # ask for the automake version that upstream used.
        pup_directories = [f"src/backend/{backend}/pup" for backend in backends]
        rewritten = ("-name", "Makefile.p*.mk")
        yield generate(
            "find", *pup_directories, *rewritten, "-exec", "touch", "-r", "Makefile.am", "{}", "+"
        )
    if gpu:
        script = f"src/backend/{gpu}/{gpu}lt.sh"
        if not mpich.static:
            # yaksa compiles each kernel a second time for a static library, even if disabled.
            yield generate("sed", "-i", _COPY_INSTEAD_OF_COMPILING, script)
        yield generate("sed", "-i", _LAUNCH_COMPILER, script)


def configure_arguments(variant: Variant, toolchain: Toolchain) -> list[str]:
    mpich, libraries = variant.mpich, toolchain.libraries
    return [
        f"--prefix={variant.prefix}",
        "--enable-shared",
        _enable_option("static", mpich.static),
        "--disable-maintainer-mode",
        "--disable-dependency-tracking",
        "--disable-silent-rules",
        *_device_options(variant, toolchain),
        f"--with-datatype-engine={mpich.engine}",
        *(["--with-yaksa=embedded"] if mpich.engine == "yaksa" else []),
        *_gpu_options(variant, toolchain),
        _enable_option("fortran", mpich.fortran),
        _enable_option("romio", mpich.romio),
        _with_option("hwloc", libraries.hwloc if mpich.hwloc else "embedded", toolchain),
        _with_option("slurm", libraries.slurm if mpich.slurm else "no", toolchain),
        *_process_manager_options(variant, toolchain),
        *_unwanted_libraries(variant),
        *_optimisation_options(variant),
        *(
            f"{name}={' '.join(words)}"
            for name, words in _configure_variables(variant, toolchain)
            if words
        ),
        *mpich.configure_args,
    ]


def _enable_option(feature: str, is_on: bool) -> str:
    return f"--{'enable' if is_on else 'disable'}-{feature}"


def _with_option(library: str, prefix: str | None, toolchain: Toolchain) -> str:
    """Pass `yes` for a prefix that the compilers search anyway.

    Otherwise its headers would hide those of embedded libraries, and MPICH 5.0 would put it first
    in the run path.
    """
    return f"--with-{library}={'yes' if prefix in toolchain.searched_prefixes else prefix}"


def _device_options(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    mpich = variant.mpich
    yield f"--with-device={mpich.full_device}"
    if provider := ucx_provider(variant, toolchain):
        prefix = toolchain.libraries.ucx if provider == "toolchain" else variant.prefix
        yield _with_option("ucx", prefix, toolchain)
    if "ofi" in mpich.netmods:
        option = "libfabric" if mpich.channel == "ch4" else "ofi"
        yield _with_option(option, toolchain.libraries.libfabric or "embedded", toolchain)
    if mpich.max_vcis is None or mpich.channel != "ch4":
        return
    if release_series(mpich.version) == (4, 0):
        # 4.0 has one VCI, and refuses the option, unless per-VCI locking is enabled.
        if mpich.max_vcis == 1:
            return
        yield "--enable-thread-cs=per-vci"
    yield f"--with-ch4-max-vcis={mpich.max_vcis}"


def _gpu_options(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    kit = toolchain.kit(variant.gpu.backend)
    for backend, option in MPICH_NAMES.items():
        if kit and backend == variant.gpu.backend:
            # yaksa finds hipcc only through the path, and nvcc on PATH too.
            by_path = f"--with-{option}={kit.prefix}"
            yield by_path if backend == "rocm" else _with_option(option, kit.prefix, toolchain)
            yield archs_option(backend, variant.gpu.archs)
        else:
            yield f"--without-{option}"
    yield "--without-ze"


def _unwanted_libraries(variant: Variant) -> Iterator[str]:
    """configure links these if it finds them, as it would in a vendor's image."""
    mpich = variant.mpich
    names = ["hcoll", *(["xpmem"] if mpich.channel == "ch4" else [])]
    names += ["nccl", "rccl"] if release_series(mpich.version) >= (5, 0) else []
    for name in names:
        if not any(argument.startswith(f"--with-{name}") for argument in mpich.configure_args):
            yield f"--without-{name}"


def _site_run_path(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    mpich, libraries = variant.mpich, toolchain.libraries
    used = (
        ucx_provider(variant, toolchain) == "toolchain" and libraries.ucx,
        "ofi" in mpich.netmods and libraries.libfabric,
        mpich.hwloc and libraries.hwloc,
        mpich.slurm and libraries.slurm,
        mpich.pmi == "pmix" and libraries.pmix,
    )
    return site_run_path((prefix for prefix in used if prefix), toolchain)


def _process_manager_options(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    pmi = variant.mpich.pmi
    has_new_names = release_series(variant.mpich.version) >= (4, 2)
    if pmi == "pmix":
        yield from ("--with-pm=no", f"--with-pmix={toolchain.libraries.pmix}")
        if has_new_names:
            yield "--with-pmi=pmix"
        return
    yield "--with-pm=hydra"
    if pmi == "pmi":
        # Spack passes `pmi` from 4.2, which configure reads as the path of an external library.
        yield f"--with-pmi={'pmi1' if has_new_names else 'simple'}"
    elif pmi == "pmi2":
        yield f"--with-pmi={'pmi2' if has_new_names else 'pmi2/simple'}"


def _optimisation_options(variant: Variant) -> Iterator[str]:
    """MPICH puts its own -O2 after MPICHLIB_CFLAGS, unless --enable-fast sets the level."""
    level = last_flag(variant.mpich.cflags, "-O")
    if level and re.fullmatch(r"-O[0-3s]", level):
        yield f"--enable-fast={level[1:]}"


def _configure_variables(variant: Variant, toolchain: Toolchain) -> Iterator[tuple[str, list[str]]]:
    """Flags go in MPICHLIB_* where that exists: plain CFLAGS would be copied into mpicc."""
    mpich, compilers = variant.mpich, toolchain.compilers
    series = release_series(mpich.version)
    yield "CC", [compilers.cc]
    yield "CXX", [compilers.cxx]
    yield "MPICHLIB_CFLAGS", mpich.cflags
    yield "MPICHLIB_CXXFLAGS", mpich.cxxflags
    # These releases probe HIP's header without its platform macro, and mistake ROCm 5 for 6.
    needs_macro = (4, 2, 3) <= version_numbers(mpich.version) < (5,)
    platform = ["-D__HIP_PLATFORM_AMD__"] if needs_macro and variant.gpu.backend == "rocm" else []
    yield "MPICHLIB_CPPFLAGS", [*platform, *mpich.cppflags]
    ldflags = [*_site_run_path(variant, toolchain), *mpich.ldflags]
    yield "MPICHLIB_LDFLAGS" if series >= (4, 3) else "LDFLAGS", ldflags
    if mpich.fortran and compilers.fc:
        # 4.0 fails without this flag. Later releases add it themselves, to mpif77 only.
        is_strict = compilers.has_gfortran and release_series(compilers.gcc or "0") >= (10, 0)
        allow_mismatch = series == (4, 0) and is_strict
        fflags = ["-fallow-argument-mismatch", *mpich.fflags] if allow_mismatch else mpich.fflags
        yield "FC", [compilers.fc]
        yield "F77", [compilers.fc]
        yield "MPICHLIB_FFLAGS", fflags
        yield "MPICHLIB_FCFLAGS", fflags
        # The test suite's configure repeats the check, and does not see MPICHLIB_FFLAGS.
        yield "pac_cv_prog_f77_mismatched_args", ["yes"] if allow_mismatch else []
    if variant.gpu.backend == "cuda":
        # nvcc is not given MPICH's visibility flag, and would export every kernel.
        compress = ["-Xfatbin", "-compress-all"] if variant.gpu.compress else []
        # yaksa's configure cuts off " -std=" and all that follows it.
        flags = [f"-{flag}" if flag.startswith("-std=") else flag for flag in variant.gpu.flags]
        yield "NVCC_FLAGS", ["-Xcompiler", "-fvisibility=hidden", *compress, *flags]
