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
# Maps the names of each project's plugins to those of the libraries that load them.
_PLUGINS = {
    r"lib(uc[mst]|ucx_perftest)_": r"libuc[mst]\b",
    r"libucc_": r"libucc\b",
    r"(lib)?pmix_mca_": r"libpmix\b",
    r"(lib)?prte_mca_": r"libprrte\b",
    r"(lib)?mca_": r"lib(mpi|oshmem|open-rte|open-pal|pmix|prrte)\b",
    r"hwloc_": r"libhwloc\b",
    r".*-fi\.so": r"libfabric\b",
    r"libnccl-(net|tuner)": r"libnccl(?=\.)",
}
_KNOWN_PLUGIN, PLUGIN_HOSTS = (
    re.compile("|".join(_PLUGINS)),
    re.compile("|".join(_PLUGINS.values())),
)
# Libraries in these directories are for linking or manual use; the loader should not find them.
_NOT_FOR_LOADING = {"stubs", "compat", "sysroot"}
DYNAMIC_LOADER = re.compile(r"ld(64|-linux[\w-]*)?\.so\.[\d.]+")
NON_CPU_MACHINES = ("cuda", "amdgpu", "bpf", "none", "intelgt")
GPU_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so")
LIBRARY_DIRECTORY = re.compile(r"lib(32|64)?|\w+-linux-\w+|.*\.libs")
GLIBC = re.compile(
    r"(lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)|ld(64|-linux[\w-]*)?)\.so\.[\d.]+"
)
_COMPILER_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|gfortran|quadmath|gomp|atomic)\.so\.\d+")


def is_system_directory(path: str) -> bool:
    return bool(_SYSTEM_DIRECTORY.fullmatch(normalize_path(path))) and not has_lost_origin(path)


def has_lost_origin(entry: str) -> bool:
    """Detect $ORIGIN/../lib after a shell has expanded $ORIGIN as an unset variable."""
    return entry.split("/")[:2] == ["", ".."]


def is_unanchored(entry: str) -> bool:
    return not (entry.startswith("/") or starts_at_origin(entry)) or has_lost_origin(entry)


def is_searched_by_default(path: str) -> bool:
    return is_system_directory(re.sub("^/usr/local/", "/usr/", path))


def is_stubs_directory(path: str) -> bool:
    return "stubs" in PurePosixPath(normalize_path(path)).parts[-2:]


def is_build_directory(install: Install, build_dir: str | None, entry: str, file: str) -> bool:
    """Return whether `entry`, a path recorded in `file`, points into a build tree."""
    directory = PurePosixPath(normalize_path(install.mapping.installed(entry, file)))
    if starts_at_origin(entry):
        return install.mapping.inside(entry, file) is None and _has_build_name(directory.parts[1:])
    if not directory.is_absolute():
        return False
    location = install.location
    is_undeclared = location.prefix_from == "package" and _CONDA_PLACEHOLDER.search(str(directory))
    if ".libs" in directory.parts or is_undeclared or _is_staging_directory(location, directory):
        return True
    # Ignore the part that the path shares with the prefix: a Spack store may be under /tmp.
    prefix = _effective_prefix(location)
    shared = next(filter(prefix.is_relative_to, (directory, *directory.parents)))
    if location.prefix_from == "assumed" and shared != prefix:
        shared = _ROOT
    scratch = [*_SCRATCH_ROOTS, *([PurePosixPath(build_dir)] if build_dir else [])]
    return _has_build_name(directory.relative_to(shared).parts) or any(
        directory.is_relative_to(root) and root not in shared.parents for root in scratch
    )


def is_source_directory(install: Install, entry: str, file: str) -> bool:
    """Detect a path in a home directory that has no `lib` part, as installed libraries would."""
    parts = PurePosixPath(normalize_path(entry)).parts[1:] if entry.startswith("/") else ()
    is_in_home = parts[:1] in (("home",), ("root",)) and not _CONDA_PLACEHOLDER.search(entry)
    is_installed = any("lib" in part for part in parts) or install.mapping.inside(entry, file)
    return is_in_home and not is_installed


def _is_staging_directory(location: Location, directory: PurePosixPath) -> bool:
    """Detect a path into the audited tree, when that tree will be installed somewhere else."""
    prefix = PurePosixPath(location.prefix)
    # A recorded prefix may be out of date, as after a move; then only a DESTDIR tree is proof.
    is_explicit = location.prefix_from in ("option", "variant")
    return not directory.is_relative_to(prefix) and any(
        directory.is_relative_to(root if is_explicit else f"{root}{prefix}")
        for root in location.roots
        if not prefix.is_relative_to(root)
    )


def _effective_prefix(location: Location) -> PurePosixPath:
    """Return the prefix, or / if it is a build directory that the files left, as in a wheel."""
    prefix = PurePosixPath(location.prefix)
    is_stale = (
        location.prefix_from in ("configure", "pkg-config")
        and _has_build_name(prefix.parts)
        and not _CONDA_PLACEHOLDER.search(location.prefix)
        and not any(PurePosixPath(root).is_relative_to(prefix) for root in location.roots)
    )
    return _ROOT if is_stale else prefix


def _has_build_name(parts: tuple[str, ...]) -> bool:
    return any(map(_BUILD_DIRECTORY.fullmatch, parts))


def is_known_plugin(file: File) -> bool:
    """A known plugin can use its host's loaded libraries, and is skipped if it fails to load."""
    return file.kind == "shared-library" and bool(_KNOWN_PLUGIN.match(file.name))


def is_python_extension(file: File) -> bool:
    """A Python extension must find all of its libraries itself; the interpreter loads none."""
    return file.kind == "shared-library" and bool(re.search(r"\.(cpython-|abi3\.|pypy)", file.name))


def plugin_hosts(plugin: File) -> re.Pattern[str]:
    return re.compile(next(host for name, host in _PLUGINS.items() if re.match(name, plugin.name)))


def looks_like_a_plugin(file: File, path: str) -> bool:
    """Detect a library with no `lib` prefix, or an unversioned one in a subdirectory of `lib`."""
    is_unlinkable = not file.name.startswith("lib") or (
        is_in_private_directory(path) and ".so." not in file.name
    )
    return file.kind == "shared-library" and not file.is_mpi_library and is_unlinkable


def is_in_private_directory(path: str) -> bool:
    *_, parent, _ = ["lib", *path.split("/")]
    is_under_lib = any(map(LIBRARY_DIRECTORY.fullmatch, path.split("/")[:-2]))
    return is_under_lib and not LIBRARY_DIRECTORY.fullmatch(parent)


def is_not_for_loading(file: File) -> bool:
    return not _NOT_FOR_LOADING.isdisjoint(file.path.split("/"))


def is_runtime(name: str) -> bool:
    """Detect the libraries of glibc and gcc, in which every symbol has a version."""
    return bool(GLIBC.fullmatch(name) or _COMPILER_RUNTIME.fullmatch(name))


def library_stem(name: str) -> str:
    return re.sub(r"\.so(\.[\w.]+)?$", "", name)
