"""Classify directories and libraries by their paths and names."""

import re
from pathlib import PurePosixPath

from auditor.core.model.install import File, Install, Location
from auditor.core.model.prefix import normalize_path, starts_at_origin

_ROOT = PurePosixPath("/")
_SYSTEM_DIRECTORY = re.compile(r"(/usr)?/lib(32|64)?(/\w+-linux-\w+)?")
_SCRATCH_ROOTS = list(map(PurePosixPath, ["/tmp", "/var/tmp", "/dev/shm", "/home/runner/work"]))
_BUILD_DIRECTORY = re.compile(
    r"_?builds?|BUILD|BUILDROOT|builddir|build_artifacts|_build_env|conda-bld"
    r"|spack-(stage|src|build).*|__w|_work|CMakeFiles|\.libs"
)
# Conda rewrites its padded prefix when it installs a package. Spack's padding is a real directory.
_CONDA_PLACEHOLDER = re.compile("(?<!__spack_path)_placehold")
# UCX's, UCC's, Open MPI's, PMIx's, hwloc's, libfabric's and NCCL's.
_KNOWN_PLUGIN = re.compile(
    r"lib(uc[cmst]|ucx_perftest)_|(lib)?(pmix_|prte_)?mca_|hwloc_|.*-fi\.so|libnccl-(net|tuner)"
)
LIBRARY_DIRECTORY = re.compile(r"lib(32|64)?|\w+-linux-\w+|.*\.libs")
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


def is_system_directory(path: str) -> bool:
    return bool(_SYSTEM_DIRECTORY.fullmatch(normalize_path(path))) and not has_lost_origin(path)


def has_lost_origin(entry: str) -> bool:
    """A shell took $ORIGIN/../lib for a variable that was not set."""
    return entry.split("/")[:2] == ["", ".."]


def is_unanchored(entry: str) -> bool:
    return not (entry.startswith("/") or starts_at_origin(entry)) or has_lost_origin(entry)


def is_searched_by_default(path: str) -> bool:
    return is_system_directory(re.sub("^/usr/local/", "/usr/", path))


def is_stubs_directory(path: str) -> bool:
    return "stubs" in PurePosixPath(normalize_path(path)).parts[-2:]


def is_build_directory(install: Install, build_dir: str | None, entry: str, file: str) -> bool:
    """`entry` is a path that `file` holds."""
    directory = PurePosixPath(normalize_path(install.mapping.installed(entry, file)))
    if starts_at_origin(entry):
        return install.mapping.inside(entry, file) is None and _has_build_name(directory.parts[1:])
    if not directory.is_absolute():
        return False
    location = install.location
    is_undeclared = location.prefix_from == "package" and _CONDA_PLACEHOLDER.search(str(directory))
    if ".libs" in directory.parts or is_undeclared or _is_staging_directory(location, directory):
        return True
    # What the path shares with the install's home says nothing: a Spack store may lie in /tmp.
    home = _home(location)
    shared = next(
        parent for parent in (directory, *directory.parents) if home.is_relative_to(parent)
    )
    if location.prefix_from == "assumed" and shared != home:
        shared = _ROOT
    scratch = [*_SCRATCH_ROOTS, *([PurePosixPath(build_dir)] if build_dir else [])]
    return _has_build_name(directory.relative_to(shared).parts) or any(
        directory.is_relative_to(root) and root not in shared.parents for root in scratch
    )


def is_source_directory(install: Install, entry: str, file: str) -> bool:
    """Libraries that are installed in someone's home lie in a `lib`; those just built do not."""
    parts = PurePosixPath(normalize_path(entry)).parts[1:] if entry.startswith("/") else ()
    is_at_home = parts[:1] in (("home",), ("root",)) and not _CONDA_PLACEHOLDER.search(entry)
    is_installed = any("lib" in part for part in parts) or install.mapping.inside(entry, file)
    return is_at_home and not is_installed


def _is_staging_directory(location: Location, directory: PurePosixPath) -> bool:
    """Whether it leads to where the install lies, although that is bound for somewhere else."""
    prefix = PurePosixPath(location.prefix)
    # A recorded prefix may be out of date, as after a move; then only a DESTDIR tree is proof.
    is_stated = location.prefix_from in ("option", "variant")
    return not directory.is_relative_to(prefix) and any(
        directory.is_relative_to(root if is_stated else f"{root}{prefix}")
        for root in location.roots
        if not prefix.is_relative_to(root)
    )


def _home(location: Location) -> PurePosixPath:
    """The prefix, unless that is itself a build directory which the files have left, as in a wheel."""
    prefix = PurePosixPath(location.prefix)
    is_left_behind = (
        location.prefix_from in ("configure", "pkg-config")
        and _has_build_name(prefix.parts)
        and not _CONDA_PLACEHOLDER.search(location.prefix)
        and not any(PurePosixPath(root).is_relative_to(prefix) for root in location.roots)
    )
    return _ROOT if is_left_behind else prefix


def _has_build_name(parts: tuple[str, ...]) -> bool:
    return any(map(_BUILD_DIRECTORY.fullmatch, parts))


def is_known_plugin(file: File) -> bool:
    """Its host has loaded its own libraries first, and goes on without one that does not load."""
    return file.kind == "shared-library" and bool(_KNOWN_PLUGIN.match(file.name))


def is_for_python(file: File) -> bool:
    """The interpreter loads nothing for it."""
    return file.kind == "shared-library" and bool(re.search(r"\.(cpython-|abi3\.|pypy)", file.name))


def looks_like_a_plugin(file: File) -> bool:
    """The linker would not find it: by its name, or below the libraries and with no version."""
    *_, parent, _ = ["lib", *file.path.split("/")]
    is_below = any(map(LIBRARY_DIRECTORY.fullmatch, file.path.split("/")[:-2]))
    is_tucked_away = is_below and not LIBRARY_DIRECTORY.fullmatch(parent)
    is_odd = not file.name.startswith("lib") or (is_tucked_away and ".so." not in file.name)
    return file.kind == "shared-library" and not file.is_mpi_library and is_odd


def is_runtime(name: str) -> bool:
    """glibc's and gcc's own, in which every symbol has a version."""
    return bool(GLIBC.fullmatch(name) or _COMPILER_RUNTIME.fullmatch(name))


def runtime_defines(name: str, symbol: bytes) -> bool:
    """For a file that gets this runtime library through another, and so names no version."""
    return library_stem(name) in _NAMES_IN_RUNTIME and bool(
        re.match(_NAMES_IN_RUNTIME[library_stem(name)], symbol)
    )


def library_stem(name: str) -> str:
    return re.sub(r"\.so(\.[\w.]+)?$", "", name)
