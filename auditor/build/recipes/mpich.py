"""Turn a variant into the exact steps that build MPICH and its UCX."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from auditor.build.steps import (
    KERNEL_LAUNCHER,
    MPICH_DIR,
    PATCH_DIR,
    STAGE_DIR,
    UCX_DIR,
    Command,
    Step,
)
from auditor.core.units import release_series
from auditor.formats.flags import last_flag
from auditor.spec.gpus import MPICH_NAMES, VENDOR_NAMES, archs_option
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.variant import Variant

# The features that UCX's contrib/configure-release disables.
_UCX_DEBUG_FEATURES = ["logging", "debug", "assertions", "params-check"]
_COPY_INSTEAD_OF_COMPILING = (
    's|^CMD="${@} -o $NPIC_FILEPATH"$|CMD="cp $PIC_FILEPATH $NPIC_FILEPATH"|'
)
SKIPPED_KERNEL = re.compile(rb"^cp \S+/\.libs/\S+\.o \S+\.o$", re.MULTILINE)
"""Matches the log line of a kernel that was copied instead of compiled a second time."""
_LAUNCH_COMPILER = f'/^CMD="${{@}} /{{n;n;s|^eval "$CMD"$|eval "${KERNEL_LAUNCHER} $CMD"|}}'
# Some releases of libtool use bash's += unconditionally, and print errors in dash.
_RUNS_IN_DASH = 'test -z "$(/bin/dash "$0" -n --quiet --tag=CC --mode=compile cc -c a.c 2>&1)"'
# The UCX in MPICH 4.0.1 to 4.0.3 defines this function twice, so its verbs code does not compile.
_DEFINITION = "/^static void uct_ud_ep_rx_ctl_drop_packet(/"
_DROP_SECOND_DEFINITION = f"0,{_DEFINITION}b; {_DEFINITION},/^}}/d"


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

    def mpich(phase: str, *argv: str) -> Step:
        return Step(phase, Command(argv, MPICH_DIR, env))

    destdir_arguments = [f"DESTDIR={destdir}"] if destdir else []
    steps = (
        *_patch_steps(variant),
        *_ucx_steps(variant, toolchain),
        *_yaksa_steps(variant),
        mpich("configure", "./configure", *configure_arguments(variant, toolchain)),
        *_make_steps("make", MPICH_DIR, env),
        mpich("install", "make", "install", *destdir_arguments),
        # This comes last, because libtool finds UCX's run path through its .la files.
        Step("install", Command(("find", install_dir, "-name", "*.la", "-delete"))),
    )
    return Recipe(steps, install_dir)


def _make_steps(phase: str, directory: str, env: dict[str, str]) -> Iterator[Step]:
    """Run make with libtool in dash, which is faster. With ccache, libtool dominates the time."""
    find = ("find", ".", "-name", "libtool", "-type", "f")
    if_portable = ("-exec", "sh", "-c", _RUNS_IN_DASH, "{}", ";")
    use_dash = ("-exec", "sed", "-i", "1s|.*|#!/bin/dash|", "{}", ";")
    yield Step(phase, Command((*find, *if_portable, *use_dash), directory))
    yield Step(phase, Command(("make", "LIBTOOL=$(top_builddir)/libtool"), directory, env))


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


def _ucx_steps(variant: Variant, toolchain: Toolchain) -> Iterator[Step]:
    provider = ucx_provider(variant, toolchain)
    if provider not in ("embedded", "source"):
        return
    directory = UCX_DIR if provider == "source" else f"{MPICH_DIR}/modules/ucx"
    backend, verbs = variant.gpu.backend, toolchain.libraries.verbs
    kit = toolchain.kit(backend)
    paths = {"verbs": verbs, "rdmacm": verbs, "cuda": None, "rocm": None}
    if kit:
        paths[backend] = kit.prefix
    configure = (
        "./configure",
        f"--prefix={variant.prefix}",
        *(f"--disable-{feature}" for feature in _UCX_DEBUG_FEATURES),
        "--enable-mt",
        "--disable-static",
        "--disable-dependency-tracking",
        "--disable-silent-rules",
        "--without-java",
        "--without-go",
        *(f"--with-{name}={path}" if path else f"--without-{name}" for name, path in paths.items()),
        f"CC={toolchain.compilers.cc}",
        f"CXX={toolchain.compilers.cxx}",
        # UCX builds with -Werror, which fails with newer compilers.
        "CFLAGS=-Wno-error",
        *variant.ucx.configure_args,
    )
    if provider == "embedded" and release_series(variant.mpich.version) == (4, 0):
        argv = ("sed", "-i", _DROP_SECOND_DEFINITION, "src/uct/ib/ud/base/ud_ep.c")
        yield Step("ucx configure", Command(argv, directory))
    yield Step("ucx configure", Command(configure, directory))
    yield from _make_steps("ucx make", directory, {})
    yield Step("ucx install", Command(("make", "install"), directory))
    if kit:
        module = f"lib/ucx/libuct_{backend}.so"
        yield Step(
            "ucx check",
            Command(("test", "-e", f"{variant.prefix}/{module}")),
            f"UCX dropped {VENDOR_NAMES[backend]} support: it did not install {module}. Its "
            "configure only warns when the toolchain lacks a header or library; see its WARNINGs.",
        )


def _yaksa_steps(variant: Variant) -> Iterator[Step]:
    mpich = variant.mpich
    if mpich.engine != "yaksa":
        return
    in_tree = release_series(mpich.version) >= (5, 0)
    directory = f"{MPICH_DIR}/{'src/mpi/datatype/typerep' if in_tree else 'modules'}/yaksa"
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
        _with_option("hwloc", libraries.hwloc if mpich.hwloc else "embedded"),
        _with_option("slurm", libraries.slurm if mpich.slurm else "no"),
        *_process_manager_options(variant, toolchain),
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


def _with_option(library: str, prefix: str | None) -> str:
    """Pass `yes` instead of `/usr`, or MPICH 5.0 would put /usr/lib first in the run path."""
    return f"--with-{library}={'yes' if prefix == '/usr' else prefix}"


def _device_options(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    mpich = variant.mpich
    yield f"--with-device={mpich.full_device}"
    if provider := ucx_provider(variant, toolchain):
        yield _with_option(
            "ucx", toolchain.libraries.ucx if provider == "toolchain" else variant.prefix
        )
    if "ofi" in mpich.netmods:
        option = "libfabric" if mpich.channel == "ch4" else "ofi"
        yield _with_option(option, toolchain.libraries.libfabric or "embedded")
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
            yield from (f"--with-{option}={kit.prefix}", archs_option(backend, variant.gpu.archs))
        else:
            yield f"--without-{option}"
    yield "--without-ze"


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
    yield "MPICHLIB_CPPFLAGS", mpich.cppflags
    yield "MPICHLIB_LDFLAGS" if series >= (4, 3) else "LDFLAGS", mpich.ldflags
    if mpich.fortran and compilers.fc:
        # 4.0 fails without this flag. Later releases add it themselves, to mpif77 only.
        allow_mismatch = series == (4, 0) and release_series(compilers.gcc) >= (10, 0)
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
