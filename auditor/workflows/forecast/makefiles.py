"""Ask a configured MPICH's makefiles what goes into libmpi, and how each piece is compiled."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from auditor.build.steps import MPICH_DIR, Command

_SUFFIXES = ("c", "cc", "cpp", "cxx", "cu", "hip", "S")
_SOURCE = re.compile(rf"[\w./+-]+\.(?:{'|'.join(_SUFFIXES)})(?![\w./-])")
_TRACED_TARGET = re.compile(r"^\S+:\d+: (?:update )?target '(.+?)'.*\n", re.MULTILINE)
_LINKED_APART = f"{MPICH_DIR}/modules/ucx/"
_MAKE = ("make", "--no-print-directory")

RunMake = Callable[[Command], list[str]]
"""Runs a command in the container, and gives its output."""


@dataclass(frozen=True)
class CompileUnit:
    directory: str
    """Of its makefile."""
    target: str
    recipe: str
    source: str
    source_bytes: int

    @property
    def object_path(self) -> str:
        """Where libtool puts the object that goes into a shared library."""
        target = PurePosixPath(self.directory, self.target)
        return str(target.parent / ".libs" / f"{target.stem}.o")


def libmpi_compile_units(ask: RunMake) -> list[CompileUnit]:
    names = [word for each in _SUFFIXES for word in ("-o", "-name", f"*.{each}")]
    find = ("find", MPICH_DIR, "(", "-name", "Makefile", *names, ")", "-printf", r"%s %p\n")
    listed = (line.partition(" ") for line in ask(Command(find)))
    sizes = {path: int(size) for size, _, path in listed}
    (name,) = _values(ask, MPICH_DIR, "MPILIBNAME")
    return list(_pieces(ask, f"{MPICH_DIR}/lib/lib{''.join(name)}.la", sizes, set()))


def _pieces(
    ask: RunMake, library: str, sizes: dict[str, int], seen: set[str]
) -> Iterator[CompileUnit]:
    """Its own objects, and those of the libraries that libtool folds into it."""
    if library in seen or library.startswith(_LINKED_APART):
        return
    seen.add(library)
    for directory in map(str, PurePosixPath(library).parents):
        if f"{directory}/Makefile" not in sizes:
            continue
        stem = re.sub(r"\W", "_", posixpath.relpath(library, directory))
        objects, added = _values(ask, directory, f"{stem}_OBJECTS", f"{stem}_LIBADD")
        if objects or added:
            targets = [word for word in (*objects, *added) if word.endswith(".lo")]
            yield from _traced(ask, directory, targets, sizes) if targets else ()
            for inner in (word for word in added if word.endswith(".la")):
                yield from _pieces(ask, _joined(directory, inner), sizes, seen)
            return


def _values(ask: RunMake, directory: str, *variables: str) -> list[list[str]]:
    said = "".join(f"$(info {name}= $({name}))" for name in variables)
    lines = ask(Command((*_MAKE, f"--eval=mpiaudit-ask:;@:{said}", "mpiaudit-ask"), directory))
    words = {line.partition("=")[0]: line.split()[1:] for line in lines}
    return [words.get(name, []) for name in variables]


def _traced(
    ask: RunMake, directory: str, targets: list[str], sizes: dict[str, int]
) -> Iterator[CompileUnit]:
    trace = ask(Command((*_MAKE, "--dry-run", "--trace", *targets), directory))
    _, *parts = _TRACED_TARGET.split("\n".join(trace) + "\n")
    for target, recipe in zip(parts[::2], parts[1::2], strict=True):
        if target.endswith(".lo") and (sources := _SOURCE.findall(recipe)):
            source = _joined(directory, sources[-1])
            yield CompileUnit(directory, target, recipe, source, sizes.get(source, 0))


def _joined(directory: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(directory, path))
