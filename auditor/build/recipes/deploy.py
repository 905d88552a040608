"""The steps after `make install` that make an install work on machines without the toolchain."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from auditor.build.steps import DEBUG_DIR, Command, Step
from auditor.spec.compilers import plain_name
from auditor.spec.conda import CONDA_PREFIX
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant

_PHASE = "install"
_WRAPPER_VARIABLES = {"cc": "CC", "cxx": "CXX", "fc": "FC|F77"}
_BINARIES = ("(", "-perm", "-u+x", "-o", "-name", "*.so*", ")")
_BUILD_SETTINGS = ("(", "-path", "./bin/*", "-o", "-name", "*.pc", "-o", "-name", "*.cmake", ")")
# The first command fails if there is no readelf, which the second would take for a text file.
_READELF = "readelf --version >/dev/null; readelf -W"
_WITH_DEBUG_INFO = f"""{_READELF} -S "$file" 2>/dev/null | grep -q ' \\.z\\?debug_' || continue"""
# gdb looks for /opt/mpich/lib/libmpi.so's debug file in DEBUG_DIRECTORY/opt/mpich/lib.
_SPLIT = (
    f'{_WITH_DEBUG_INFO}; debug="$0/$file.debug"; mkdir -p "${{debug%/*}}"; '
    'objcopy --only-keep-debug "$file" "$debug"; chmod 644 "$debug"; '
    'objcopy --strip-debug --add-gnu-debuglink="$debug" "$file"'
)
_DROP = f'{_WITH_DEBUG_INFO}; objcopy --strip-debug "$file"'
# patchelf turns RPATH into RUNPATH unless it is told otherwise.
_CLEAN_RUN_PATH = (
    f'{_READELF} -d "$file" 2>/dev/null | grep -qF "$0" || continue; '
    'old=$(patchelf --print-rpath "$file"); '
    'new=$(echo "$old" | tr : "\\n" | grep -Ev "^$0(/|$)" | paste -sd:); '
    'tag=; if readelf -d "$file" | grep -qF "(RPATH)"; then tag=--force-rpath; fi; '
    'if [ "$new" = "$old" ]; then continue; '
    'elif [ "$new" ]; then patchelf $tag --set-rpath "$new" "$file"; '
    'else patchelf --remove-rpath "$file"; fi'
)
# Only a whole flag is removed. One that names other directories too is left, and fails the build.
_FLAG = rf' ?(-[ILR]|-isystem ?|-Wl,-rpath(-link)?([,=]| -Wl,)){CONDA_PREFIX}(/[^ ";:,]*)?'
_CLEAN_TEXT = "; ".join(
    [
        rf"1s,^#! ?{CONDA_PREFIX}/bin/(bash|sh)\b,#!/bin/\1,",
        rf"1s,^#! ?{CONDA_PREFIX}/bin/,#!/usr/bin/,",
        rf':again; s#{_FLAG}([ ";]|$)#\5#; t again',
    ]
)


def deploy_steps(variant: Variant, toolchain: Toolchain, install_dir: str) -> Iterator[Step]:
    def for_each_file(selection: tuple[str, ...], script: str, argument: str = "sh") -> Step:
        shell = ("sh", "-ec", f"for file; do {script}; done", argument)
        argv = ("find", ".", "-type", "f", *selection, "-exec", *shell, "{}", "+")
        return Step(_PHASE, Command(argv, install_dir))

    # These go only now, because libtool finds UCX's run path through them.
    yield Step(_PHASE, Command(("find", install_dir, "-name", "*.la", "-delete")))
    if edits := "; ".join(_wrapper_edits(variant, toolchain)):
        script = 'if grep -Iq . "$file"; then sed -Ei "$0" "$file"; fi'
        yield for_each_file(("-path", "./bin/mpi*"), script, edits)
    if variant.debug_info == "split":
        yield for_each_file(_BINARIES, _SPLIT, DEBUG_DIR + variant.prefix)
    elif variant.debug_info == "drop":
        yield for_each_file(("(", *_BINARIES, "-o", "-name", "*.a", ")"), _DROP)
    if toolchain.conda:
        yield for_each_file(_BINARIES, _CLEAN_RUN_PATH, CONDA_PREFIX)
        script = (
            f'grep -Iq {CONDA_PREFIX} "$file" || continue; sed -Ei "$0" "$file"; '
            f'if grep -Eq "{CONDA_PREFIX}([^[:alnum:]._-]|$)" "$file"; '
            f'then echo "error: $file names {CONDA_PREFIX}, which nodes do not have"; exit 1; fi'
        )
        yield for_each_file(_BUILD_SETTINGS, script, _CLEAN_TEXT)


def _wrapper_edits(variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    for key, variables in _WRAPPER_VARIABLES.items():
        built_with: str | None = getattr(toolchain.compilers, key)
        if not built_with:
            continue
        # A compiler in a site's directory is one that its users have.
        is_sites = any(map(PurePosixPath(built_with).is_relative_to, toolchain.mounts))
        name = getattr(variant.wrappers, key) or (
            built_with if is_sites else plain_name(built_with)
        )
        if name != built_with:
            yield rf's#^({variables})="[^ "]*#\1="{name}#'
