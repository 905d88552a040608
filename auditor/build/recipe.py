"""A variant to the exact steps that build it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from auditor.build.mpich_options import configure_arguments
from auditor.build.steps import (
    KERNEL_LAUNCHER,
    MPICH_DIR,
    PATCH_DIR,
    STAGE_DIR,
    UCX_DIR,
    Command,
    Step,
)
from auditor.spec.gpus import MPICH_NAMES, VENDOR_NAMES
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.variant import Variant
from auditor.units import release

# As UCX's own contrib/configure-release has them.
_UCX_RELEASE = ["logging", "debug", "assertions", "params-check"]
_COPY_INSTEAD_OF_COMPILING = (
    's|^CMD="${@} -o $NPIC_FILEPATH"$|CMD="cp $PIC_FILEPATH $NPIC_FILEPATH"|'
)
SKIPPED_KERNEL = re.compile(rb"^cp \S+/\.libs/\S+\.o \S+\.o$", re.MULTILINE)
"""What the build log then shows for each kernel."""
_LAUNCH_COMPILER = f'/^CMD="${{@}} /{{n;n;s|^eval "$CMD"$|eval "${KERNEL_LAUNCHER} $CMD"|}}'
# Some releases of libtool use bash's += without asking, and then complain.
_RUNS_IN_DASH = 'test -z "$(/bin/dash "$0" -n --quiet --tag=CC --mode=compile cc -c a.c 2>&1)"'
# The UCX in MPICH 4.0.1 to 4.0.3 defines this function twice, so its verbs code does not compile.
_DEFINITION = "/^static void uct_ud_ep_rx_ctl_drop_packet(/"
_DROP_SECOND_DEFINITION = (
    "sed",
    "-i",
    f"0,{_DEFINITION}b; {_DEFINITION},/^}}/d",
    "src/uct/ib/ud/base/ud_ep.c",
)


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...]
    install_dir: str
    """Where the container sees the install."""


def recipe_for(variant: Variant, toolchain: Toolchain) -> Recipe:
    # The install is mounted at its real prefix where it can be, so that MPICH links a
    # source-built UCX by its final path and no staging folder reaches a run path.
    destdir = STAGE_DIR if toolchain.is_hidden_by(variant.prefix) else ""
    install_dir = destdir + variant.prefix
    env = _gpu_compiler_environment(variant) | _libfabric_environment(variant, toolchain)

    def mpich(phase: str, *argv: str) -> Step:
        return Step(phase, Command(argv, MPICH_DIR, env))

    steps = (
        *_patch_steps(variant),
        *_ucx_steps(variant, toolchain),
        *_yaksa_steps(variant),
        mpich("configure", "./configure", *configure_arguments(variant, toolchain)),
        *_make_steps("make", MPICH_DIR, env),
        mpich("install", "make", "install", *([f"DESTDIR={destdir}"] if destdir else [])),
        # Last, because libtool finds UCX's run path through its .la files.
        Step("install", Command(("find", install_dir, "-name", "*.la", "-delete"))),
    )
    return Recipe(steps, install_dir)


def _make_steps(phase: str, folder: str, env: dict[str, str]) -> Iterator[Step]:
    """With ccache, most of `make` is a shell reading libtool, which dash does faster."""
    suited = ("find", ".", "-name", "libtool", "-type", "f", "-exec", "sh", "-c", _RUNS_IN_DASH)
    moved = ("{}", ";", "-exec", "sed", "-i", "1s|.*|#!/bin/dash|", "{}", ";")
    yield Step(phase, Command((*suited, *moved), folder))
    yield Step(phase, Command(("make", "LIBTOOL=$(top_builddir)/libtool"), folder, env))


def patch_name(index: int) -> str:
    return f"{index + 1:02}.patch"


def _patch_steps(variant: Variant) -> Iterator[Step]:
    for index, _ in enumerate(variant.mpich.patches):
        argv = ("patch", "-p1", "--batch", "--forward", "-i", f"{PATCH_DIR}/{patch_name(index)}")
        yield Step(f"patch {index + 1}", Command(argv, MPICH_DIR))


def _gpu_compiler_environment(variant: Variant) -> dict[str, str]:
    if variant.gpu.backend != "rocm":
        return {}
    # yaksa's HIP rule has no flags variable, so hipcc is told directly. Without a target
    # it would look for a GPU on the build host.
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
    folder = UCX_DIR if provider == "source" else f"{MPICH_DIR}/modules/ucx"
    backend, verbs = variant.gpu.backend, toolchain.libraries.verbs
    kit = toolchain.kit(backend)
    configure = (
        "./configure",
        f"--prefix={variant.prefix}",
        *(f"--disable-{feature}" for feature in _UCX_RELEASE),
        "--enable-mt",
        "--disable-static",
        "--disable-dependency-tracking",
        "--disable-silent-rules",
        "--without-java",
        "--without-go",
        *(
            f"--with-{name}={verbs}" if verbs else f"--without-{name}"
            for name in ("verbs", "rdmacm")
        ),
        *(
            f"--with-{name}={kit.prefix}" if kit and name == backend else f"--without-{name}"
            for name in ("cuda", "rocm")
        ),
        f"CC={toolchain.compilers.cc}",
        f"CXX={toolchain.compilers.cxx}",
        # UCX builds with -Werror, which compilers newer than it trip over.
        "CFLAGS=-Wno-error",
        *variant.ucx.configure_args,
    )
    if provider == "embedded" and release(variant.mpich.version) == (4, 0):
        yield Step("ucx configure", Command(_DROP_SECOND_DEFINITION, folder))
    yield Step("ucx configure", Command(configure, folder))
    yield from _make_steps("ucx make", folder, {})
    yield Step("ucx install", Command(("make", "install"), folder))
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
    in_tree = release(mpich.version) >= (5, 0)
    folder = f"{MPICH_DIR}/{'src/mpi/datatype/typerep' if in_tree else 'modules'}/yaksa"
    gpu = MPICH_NAMES.get(variant.gpu.backend)
    backends = ["seq", gpu] if gpu else ["seq"]
    nesting = f"--pup-max-nesting={mpich.yaksa_depth}"

    def generate(*argv: str) -> Step:
        return Step("generate", Command(argv, folder))

    if mpich.yaksa_depth == 1:
        # Depth 1 has fewer source files than the tarball's makefiles list.
        yield generate("./autogen.sh", nesting)
    elif mpich.yaksa_depth:
        for backend in backends:
            yield generate("python3", f"src/backend/{backend}/genpup.py", nesting)
        # The generator rewrites these unchanged. Left newer, they make `make` ask for the
        # automake version that upstream used.
        pups = [f"src/backend/{backend}/pup" for backend in backends]
        rewritten = ("-name", "Makefile.p*.mk")
        yield generate("find", *pups, *rewritten, "-exec", "touch", "-r", "Makefile.am", "{}", "+")
    if gpu:
        script = f"src/backend/{gpu}/{gpu}lt.sh"
        if not mpich.static:
            # yaksa compiles each kernel a second time for a static library, wanted or not.
            yield generate("sed", "-i", _COPY_INSTEAD_OF_COMPILING, script)
        yield generate("sed", "-i", _LAUNCH_COMPILER, script)
