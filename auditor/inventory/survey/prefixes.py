"""Find the install prefixes below a directory."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from auditor.core.model.install import LIBRARY_FILE, is_core_library_name
from auditor.core.paths import is_inaccessible, real_path
from auditor.formats import ar

_MAX_DEPTH = 6
_PREFIX_DIRECTORIES = ("lib", "lib64", "conda-meta")
_STANDARD_DIRECTORIES = ("bin", "etc", "include", "lib", "lib64", "libexec", "man", "sbin", "share")
_CODE_MAGIC = (b"\x7fELF", ar.MAGIC)


def listing(directory: Path) -> tuple[list[str], list[str]]:
    """Return the sorted names of the subdirectories and of the files, or none if unreadable."""
    _, directories, files = next(os.walk(directory), (None, list[str](), list[str]()))
    return sorted(directories), sorted(files)


def easyconfig_of(prefix: Path) -> Path | None:
    """Prefer the copy that EasyBuild dumps, which has the effects of its hooks and options."""
    for directory in (prefix / "easybuild/reprod", prefix / "easybuild"):
        if names := [name for name in listing(directory)[1] if name.endswith(".eb")]:
            return directory / names[0]
    return None


def is_prefix(directory: Path) -> bool:
    directories, files = listing(directory)
    has_libraries = any(name in directories for name in _PREFIX_DIRECTORIES)
    # EasyBuild's root has a directory for each class of module, and one class is called lib.
    has_libraries &= "all" not in directories
    is_easybuilds = "easybuild" in directories and easyconfig_of(directory)
    return bool(has_libraries or is_easybuilds or any(map(LIBRARY_FILE.fullmatch, files)))


def nested_prefixes(prefix: Path) -> Iterator[Path]:
    """Some sites install an MPI below the compiler that built it."""
    if not (easyconfig_of(prefix) or (prefix / "conda-meta").is_dir()):
        yield from find_prefixes(
            prefix, {real_path(prefix / name) for name in _STANDARD_DIRECTORIES}
        )


def has_mpi(prefix: Path) -> bool:
    """One that has lost its library still counts, so that the loss is reported."""
    if "mpi.h" in listing(prefix / "include")[1] or "mpicc" in listing(prefix / "bin")[1]:
        return True
    directories = [prefix, prefix / "lib", prefix / "lib64"]
    directories += [d / name for d in directories[1:] for name in listing(d)[0]]
    return any(is_core_library_name(name) for d in directories for name in listing(d)[1])


def find_prefixes(root: Path, skip: Collection[Path] = ()) -> Iterator[Path]:
    """Yield each prefix once, by its real name if that is below `root`, and unreadable places."""
    seen, direct, linked = set(skip), [(root, 0)], list[tuple[Path, int]]()
    while direct or linked:
        directory, depth = (direct or linked).pop()
        if (real := real_path(directory)) in seen or (depth and real in root.parents):
            continue
        seen.add(real)
        if is_inaccessible(directory) or (depth and is_prefix(directory)):
            yield directory
        elif depth < _MAX_DEPTH:
            children = (directory / name for name in listing(directory)[0] if name[0] != ".")
            for child in children:
                (linked if child.is_symlink() else direct).append((child, depth + 1))


def contains_code(root: Path, skip: Collection[Path] = ()) -> bool:
    """Return whether there is an ELF file or a static library, or a place that cannot be read."""
    pending = [root]
    while pending:
        if is_inaccessible(directory := pending.pop()):
            return True
        directories, files = ([directory / name for name in names] for names in listing(directory))
        if any(_is_code(path) for path in files if path not in skip):
            return True
        pending += (path for path in directories if path not in skip and not path.is_symlink())
    return False


def _is_code(path: Path) -> bool:
    with suppress(OSError):
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as stream:
            return stream.read(len(ar.MAGIC)).startswith(_CODE_MAGIC)
    return True
