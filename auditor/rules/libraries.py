"""What a library's name and place say of it."""

import re

from auditor.inventory.facts import File

# UCX's, UCC's, Open MPI's, PMIx's, hwloc's, libfabric's and NCCL's.
_KNOWN_PLUGIN = re.compile(
    r"lib(uc[cmst]|ucx_perftest)_|(lib)?(pmix_|prte_)?mca_|hwloc_|.*-fi\.so|libnccl-(net|tuner)"
)
LIBRARY_FOLDER = re.compile(r"lib(32|64)?|\w+-linux-\w+|.*\.libs")
GLIBC = re.compile(
    r"(lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)|ld(64|-linux[\w-]*)?)\.so\.[\d.]+"
)
_COMPILER_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|gfortran|quadmath|gomp|atomic)\.so\.\d+")


_MATHS = r"a?(sin|cos|tan)[h2]?|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|ceil|floor|fmod|l*round"
# Before glibc 2.34, librt brings libpthread.
_NAMES_IN_RUNTIME = {
    "libpthread": rb"(pthread|sem)_",
    "librt": rb"(pthread|sem|clock|shm|timer|aio|mq)_",
    "libdl": rb"dl(open|close|v?sym|error|addr)$",
    "libm": rf"({_MATHS})[fl]?$".encode(),
    "libstdc++": rb"_Z(n[wa]|d[la]|N?K?S|T[VIS]N?(S|10__cxx))|__(cxa|gxx|dynamic_cast)",
    "libgcc_s": rb"_Unwind_",
    "libgfortran": rb"_gfortran_",
    "libgomp": rb"(GOMP|omp)_",
    "libatomic": rb"__atomic_",
}


def is_known_plugin(file: File) -> bool:
    """Its host has loaded its own libraries first, and goes on without one that does not load."""
    return file.kind == "shared-library" and bool(_KNOWN_PLUGIN.match(file.name))


def is_for_python(file: File) -> bool:
    """The interpreter loads nothing for it."""
    return file.kind == "shared-library" and bool(re.search(r"\.(cpython-|abi3\.|pypy)", file.name))


def looks_like_a_plugin(file: File) -> bool:
    """The linker would not find it: by its name, or below the libraries and with no version."""
    *_, parent, _ = ["lib", *file.path.split("/")]
    is_below = any(map(LIBRARY_FOLDER.fullmatch, file.path.split("/")[:-2]))
    is_tucked_away = is_below and not LIBRARY_FOLDER.fullmatch(parent)
    is_odd = not file.name.startswith("lib") or (is_tucked_away and ".so." not in file.name)
    return file.kind == "shared-library" and not file.is_mpi_library and is_odd


def is_runtime(name: str) -> bool:
    """glibc's and gcc's own, in which every symbol has a version."""
    return bool(GLIBC.fullmatch(name) or _COMPILER_RUNTIME.fullmatch(name))


def runtime_defines(name: str, symbol: bytes) -> bool:
    """For a file that gets this runtime library through another, and so names no version."""
    return stem(name) in _NAMES_IN_RUNTIME and bool(re.match(_NAMES_IN_RUNTIME[stem(name)], symbol))


def stem(name: str) -> str:
    return re.sub(r"\.so(\.[\w.]+)?$", "", name)
