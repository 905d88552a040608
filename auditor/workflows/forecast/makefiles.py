"""Query a configured MPICH's makefiles for libmpi's objects and their compile commands."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from auditor.build.steps import MPICH_DIR, Command

_SUFFIXES = ("c", "cc", "cpp", "cxx", "cu", "hip", "S")
_SOURCE = re.compile(rf"[\w./+-]+\.(?:{'|'.join(_SUFFIXES)})(?![\w./-])")
_TRACED_TARGET = re.compile(r"^\S+:\d+: (?:update )?target '(.+?)'.*\n", re.MULTILINE)
_SEPARATELY_LINKED = f"{MPICH_DIR}/modules/ucx/"
_MAKE = ("make", "--no-print-directory")

RunMake = Callable[[Command], list[str]]
"""Runs a command in the container, and returns the lines of its output."""


@dataclass(frozen=True)
class CompileUnit:
    directory: str
    """The directory of the makefile that builds the target."""
    target: str
    recipe: str
    source: str
    source_bytes: int

    @property
    def object_path(self) -> str:
        """Where libtool puts the object that goes into a shared library."""
        target = PurePosixPath(self.directory, self.target)
        return str(target.parent / ".libs" / f"{target.stem}.o")


def libmpi_compile_units(run: RunMake) -> list[CompileUnit]:
    names = [word for suffix in _SUFFIXES for word in ("-o", "-name", f"*.{suffix}")]
    find = ("find", MPICH_DIR, "(", "-name", "Makefile", *names, ")", "-printf", r"%s %p\n")
    listed = (line.partition(" ") for line in run(Command(find)))
    sizes = {path: int(size) for size, _, path in listed}
    (name,) = _read_variables(run, MPICH_DIR, "MPILIBNAME")
    return list(_library_units(run, f"{MPICH_DIR}/lib/lib{''.join(name)}.la", sizes, set()))


def make_generated_headers(run: RunMake, units: Iterable[CompileUnit]) -> None:
    """Make the headers that `make` would before any object, such as its link to ROMIO's mpio.h."""
    for directory in sorted({MPICH_DIR, *(unit.directory for unit in units)}):
        (sources,) = _read_variables(run, directory, "BUILT_SOURCES")
        if headers := [source for source in sources if source.endswith(".h")]:
            run(Command((*_MAKE, *headers), directory))


def _library_units(
    run: RunMake, library: str, sizes: dict[str, int], seen: set[str]
) -> Iterator[CompileUnit]:
    """Yield a library's objects, and those of the libraries that libtool merges into it."""
    if library in seen or library.startswith(_SEPARATELY_LINKED):
        return
    seen.add(library)
    for directory in map(str, PurePosixPath(library).parents):
        if f"{directory}/Makefile" not in sizes:
            continue
        stem = re.sub(r"\W", "_", posixpath.relpath(library, directory))
        objects, libadd = _read_variables(run, directory, f"{stem}_OBJECTS", f"{stem}_LIBADD")
        if objects or libadd:
            targets = [word for word in (*objects, *libadd) if word.endswith(".lo")]
            if targets:
                yield from _trace_recipes(run, directory, targets, sizes)
            for inner in (word for word in libadd if word.endswith(".la")):
                yield from _library_units(run, _join(directory, inner), sizes, seen)
            return


def _read_variables(run: RunMake, directory: str, *variables: str) -> list[list[str]]:
    recipe = "".join(f"$(info {name}= $({name}))" for name in variables)
    lines = run(Command((*_MAKE, f"--eval=mpiaudit-ask:;@:{recipe}", "mpiaudit-ask"), directory))
    words = {line.partition("=")[0]: line.split()[1:] for line in lines}
    return [words.get(name, []) for name in variables]


def _trace_recipes(
    run: RunMake, directory: str, targets: list[str], sizes: dict[str, int]
) -> Iterator[CompileUnit]:
    trace = run(Command((*_MAKE, "--dry-run", "--trace", *targets), directory))
    _, *parts = _TRACED_TARGET.split("\n".join(trace) + "\n")
    for target, recipe in zip(parts[::2], parts[1::2], strict=True):
        if target.endswith(".lo") and (sources := _SOURCE.findall(recipe)):
            source = _join(directory, sources[-1])
            yield CompileUnit(directory, target, recipe, source, sizes.get(source, 0))


def _join(directory: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(directory, path))
