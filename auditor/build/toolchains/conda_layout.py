"""Make conda's packages look like an ordinary system: plain names, one CUDA directory, a root."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from auditor.build.steps import HOSTS
from auditor.spec.conda import CONDA_CUDA_PREFIX, CONDA_PREFIX

VERSION = 1
"""Raise this when the layout changes, so that cached toolchains are made again."""
_OWN = f"{CONDA_PREFIX}/mpiaudit"
_CUDA, _PROGRAMS, _SPECS = CONDA_CUDA_PREFIX, f"{_OWN}/bin", f"{_OWN}/gcc.specs"
GLIBC, _LOADER = f"{_OWN}/glibc", f"{_OWN}/ld.so"
LOCK = f"{_OWN}/conda.lock"
PATH = f"{_PROGRAMS}:{_CUDA}/bin:{CONDA_PREFIX}/bin"
LIBRARY_PATH = f"{CONDA_PREFIX}/lib:{_CUDA}/lib"
"""What a node provides in its own directories, and an install therefore has no run path to."""

_TOOL = re.compile(r"\w+-conda\w*-linux-gnu-(.+)")
_GCC_DRIVERS = ("gcc", "cc", "cpp", "g++", "c++", "gfortran", "f95")
# Linker options go in specs, since on the command line they would make `gcc -v` link. With a
# sysroot, ld looks for a library's own dependencies only where -rpath-link says.
_GCC_SPECS = f"""\
*link:
+ %{{L*:-rpath-link %*}} %{{!static:%{{!r:--enable-new-dtags -rpath {LIBRARY_PATH} \
-rpath-link {LIBRARY_PATH}}}}}

*link_libgcc:
+ -L{CONDA_PREFIX}/lib -L{_CUDA}/lib

"""
_GCC_OPTIONS = f"-specs={_SPECS} -idirafter {_CUDA}/include -idirafter {CONDA_PREFIX}/include"
# Debian's nvcc puts its own `gcc` first on PATH, so the host compiler is given by full path.
_WITHOUT_CCBIN = """\
for argument; do
  shift
  if [ "$argument" = -ccbin ]; then skip=yes
  elif [ "$skip" ]; then skip=
  else set -- "$@" "$argument"
  fi
done
"""
_BASE_HEADER = re.compile(r"/usr/include/(.+\.\w+|(?:cuda|nv)/.+)")
_BASE_LIBRARY = re.compile(r"/usr/lib.*/(lib[^/]+\.(?:so[\d.]*|a))")


def inside(root: Path, path: str) -> Path:
    return root / path.lstrip("/")


def on_sysroot_glibc(library_path: str) -> list[str]:
    """Return the start of a command that runs a program on the sysroot's glibc, in any root."""
    return [_LOADER, "--library-path", f"{GLIBC}:{library_path}"]


def arrange(root: Path, base_cuda_files: Iterable[str]) -> None:
    prefix = inside(root, CONDA_PREFIX)

    def find(pattern: str) -> list[str]:
        return [f"/{path.relative_to(root)}" for path in sorted(prefix.glob(pattern))]

    for tool in find("bin/*-conda*-linux-gnu-*"):
        name = _TOOL.sub(r"\1", PurePosixPath(tool).name)
        if name in _GCC_DRIVERS:
            _write_script(root, f"{_PROGRAMS}/{name}", f'exec {tool} {_GCC_OPTIONS} "$@"')
        else:
            _link(root, f"{_PROGRAMS}/{name}", tool)
    inside(root, _SPECS).write_text(_GCC_SPECS)
    if find("bin/nvcc"):
        headers, libraries = find("targets/*/include/*"), find("targets/*/lib/**/lib*")
        includes = {PurePosixPath(path).name: path for path in headers}
        _gather_cuda(root, f"{CONDA_PREFIX}/bin/nvcc", includes, libraries)
    elif files := list(base_cuda_files):
        directories = {str(PurePosixPath(path).parent) for path in files}
        matches = filter(None, map(_BASE_HEADER.fullmatch, set(files) - directories))
        libraries = sorted(filter(_BASE_LIBRARY.fullmatch, files))
        _gather_cuda(root, "/usr/bin/nvcc", {match[1]: match[0] for match in matches}, libraries)
    for loader in find("*-conda-linux-gnu/sysroot/lib64/ld*.so.?")[:1]:
        _make_root(root, loader)


def _gather_cuda(root: Path, nvcc: str, headers: dict[str, str], libraries: list[str]) -> None:
    """Link CUDA into one directory, which is the only layout that --with-cuda takes."""
    for name, path in headers.items():
        _link(root, f"{_CUDA}/include/{name}", path)
    for library in map(PurePosixPath, sorted(libraries, key=lambda path: "/stubs/" in path)):
        _link(root, f"{_CUDA}/lib/{library.name}", str(library))
        # configure's test programs must load without a driver.
        if library.parent.name == "stubs" and library.stem in ("libcuda", "libnvidia-ml"):
            _link(root, f"{_CUDA}/lib/{library.name}.1", str(library))
    script = f'exec {nvcc} "$@"'
    if inside(root, f"{_PROGRAMS}/g++").exists():
        script = f'{_WITHOUT_CCBIN}exec {nvcc} -ccbin {_PROGRAMS}/g++ "$@"'
    _write_script(root, f"{_CUDA}/bin/nvcc", script)


def _make_root(root: Path, loader: str) -> None:
    """Add what a root needs around the prefix. Its programs then run on the sysroot's glibc."""
    glibc = str(PurePosixPath(loader).parent)
    _link(root, _LOADER, loader)
    for link in (GLIBC, "/lib", "/lib64", "/usr/lib64"):
        _link(root, link, glibc)
    for link in ("/bin", "/usr/bin"):
        _link(root, link, f"{CONDA_PREFIX}/bin")
    if inside(root, f"{CONDA_PREFIX}/bin/bash").exists():
        _link(root, f"{CONDA_PREFIX}/bin/sh", f"{CONDA_PREFIX}/bin/bash")
    for directory in ("dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (root / directory).mkdir(parents=True)
    (root / "etc/hosts").write_text(HOSTS)


def _link(root: Path, path: str, target: str) -> None:
    """Make a link unless there is one. It is relative, so that it also resolves on the host."""
    link = inside(root, path)
    link.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(link):
        link.symlink_to(os.path.relpath(target, PurePosixPath(path).parent))


def _write_script(root: Path, path: str, text: str) -> None:
    script = inside(root, path)
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(f"#!/bin/sh\n{text}\n")
    script.chmod(0o755)
