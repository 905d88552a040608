"""The steps that build UCX into the install."""

from collections.abc import Iterator

from auditor.build.recipes.autotools import make_steps, site_run_path
from auditor.build.steps import MPICH_DIR, UCX_DIR, Command, Step
from auditor.core.units import release_series
from auditor.spec.gpus import VENDOR_NAMES
from auditor.spec.toolchain import Toolchain, ucx_provider
from auditor.spec.variant import Variant

# The features that UCX's contrib/configure-release disables.
_DEBUG_FEATURES = ["logging", "debug", "assertions", "params-check"]
# The UCX in MPICH 4.0.1 to 4.0.3 defines this function twice, so its verbs code does not compile.
_DEFINITION = "/^static void uct_ud_ep_rx_ctl_drop_packet(/"
_DROP_SECOND_DEFINITION = f"0,{_DEFINITION}b; {_DEFINITION},/^}}/d"


def ucx_steps(variant: Variant, toolchain: Toolchain) -> Iterator[Step]:
    provider = ucx_provider(variant, toolchain)
    if provider not in ("embedded", "source"):
        return
    directory = UCX_DIR if provider == "source" else f"{MPICH_DIR}/modules/ucx"
    if provider == "embedded" and release_series(variant.mpich.version) == (4, 0):
        argv = ("sed", "-i", _DROP_SECOND_DEFINITION, "src/uct/ib/ud/base/ud_ep.c")
        yield Step("ucx configure", Command(argv, directory))
    configure = ("./configure", *_configure_arguments(variant, toolchain))
    yield Step("ucx configure", Command(configure, directory), "configure")
    yield from make_steps("ucx make", directory, {})
    yield Step("ucx install", Command(("make", "install"), directory), "make")
    backend = variant.gpu.backend
    modules: dict[str, str] = {VENDOR_NAMES[backend]: backend} if toolchain.kit(backend) else {}
    if not lacks_verbs(variant, toolchain):
        modules["verbs"] = "ib"
    for feature, name in modules.items():
        module = f"lib/ucx/libuct_{name}.so"
        yield Step(
            "ucx check",
            Command(("test", "-e", f"{variant.prefix}/{module}")),
            failure=f"UCX dropped {feature} support: it did not install {module}. Its configure "
            "only warns when the toolchain lacks a header or library; see its WARNINGs.",
        )


def lacks_verbs(variant: Variant, toolchain: Toolchain) -> bool:
    """Whether the variant builds a UCX that cannot use InfiniBand or RoCE."""
    if ucx_provider(variant, toolchain) not in ("embedded", "source"):
        return False
    arguments = _configure_arguments(variant, toolchain)
    last = [a for a in arguments if a.partition("=")[0] in ("--with-verbs", "--without-verbs")][-1]
    return last in ("--without-verbs", "--with-verbs=no")


def _configure_arguments(variant: Variant, toolchain: Toolchain) -> list[str]:
    verbs, compilers = toolchain.libraries.verbs, toolchain.compilers
    paths = {"verbs": verbs, "rdmacm": verbs, "cuda": None, "rocm": None}
    if kit := toolchain.kit(variant.gpu.backend):
        paths[variant.gpu.backend] = kit.prefix
    run_path = " ".join(site_run_path(filter(None, [verbs]), toolchain))
    return [
        f"--prefix={variant.prefix}",
        *(f"--disable-{feature}" for feature in _DEBUG_FEATURES),
        "--enable-mt",
        "--disable-static",
        "--disable-dependency-tracking",
        "--disable-silent-rules",
        "--without-java",
        "--without-go",
        *(f"--with-{name}={path}" if path else f"--without-{name}" for name, path in paths.items()),
        *_gencode_option(variant),
        f"CC={compilers.cc}",
        f"CXX={compilers.cxx}",
        # UCX builds with -Werror, which fails with newer compilers. nvc has no such flag.
        *([] if compilers.family == "nvhpc" else ["CFLAGS=-Wno-error"]),
        *([f"LDFLAGS={run_path}"] if run_path else []),
        *variant.ucx.configure_args,
    ]


def _gencode_option(variant: Variant) -> list[str]:
    """From 1.20, UCX compiles a kernel, by default for a list of architectures of its own."""
    version = variant.ucx.version
    may_have_kernel = release_series(version) >= (1, 20) if version else variant.ucx.source
    if variant.gpu.backend != "cuda" or not may_have_kernel:
        return []
    numbers = (arch.removeprefix("sm_") for arch in variant.gpu.archs)
    flags = " ".join(f"-gencode=arch=compute_{n},code=sm_{n}" for n in numbers)
    # As a variable it has the same effect, and an older UCX does not warn of an unknown option.
    return [f"--with-nvcc-gencode={flags}" if version else f"with_nvcc_gencode={flags}"]
