"""What kind of folder a path leads to: the system's, or one that only the builder had."""

import re
from pathlib import PurePosixPath

from auditor.inventory.facts import Install, Location
from auditor.inventory.location import normalised, starts_at_origin

_ROOT = PurePosixPath("/")
_SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(32|64)?(/\w+-linux-\w+)?")
_SCRATCH_ROOTS = list(map(PurePosixPath, ["/tmp", "/var/tmp", "/dev/shm", "/home/runner/work"]))
_BUILD_FOLDER = re.compile(
    r"_?builds?|BUILD|BUILDROOT|builddir|build_artifacts|_build_env|conda-bld"
    r"|spack-(stage|src|build).*|__w|_work|CMakeFiles|\.libs"
)
# Conda rewrites its padded prefix when it installs a package. Spack's padding is a real folder.
_CONDA_PLACEHOLDER = re.compile("(?<!__spack_path)_placehold")


def is_system_folder(path: str) -> bool:
    return bool(_SYSTEM_FOLDER.fullmatch(normalised(path))) and not has_lost_origin(path)


def has_lost_origin(entry: str) -> bool:
    """A shell took $ORIGIN/../lib for a variable that was not set."""
    return entry.split("/")[:2] == ["", ".."]


def is_unanchored(entry: str) -> bool:
    return not (entry.startswith("/") or starts_at_origin(entry)) or has_lost_origin(entry)


def is_searched_by_default(path: str) -> bool:
    return is_system_folder(re.sub("^/usr/local/", "/usr/", path))


def is_stubs_folder(path: str) -> bool:
    return "stubs" in PurePosixPath(normalised(path)).parts[-2:]


def is_build_folder(install: Install, build_dir: str | None, entry: str, file: str) -> bool:
    """`entry` is a path that `file` holds."""
    folder = PurePosixPath(normalised(install.mapping.installed(entry, file)))
    if starts_at_origin(entry):
        return install.mapping.inside(entry, file) is None and _has_build_name(folder.parts[1:])
    if not folder.is_absolute():
        return False
    location = install.location
    is_undeclared = location.prefix_from == "package" and _CONDA_PLACEHOLDER.search(str(folder))
    if ".libs" in folder.parts or is_undeclared or _is_staging_folder(location, folder):
        return True
    # What the path shares with the install's home says nothing: a Spack store may lie in /tmp.
    home = _home(location)
    shared = next(parent for parent in (folder, *folder.parents) if home.is_relative_to(parent))
    if location.prefix_from == "assumed" and shared != home:
        shared = _ROOT
    scratch = [*_SCRATCH_ROOTS, *([PurePosixPath(build_dir)] if build_dir else [])]
    return _has_build_name(folder.relative_to(shared).parts) or any(
        folder.is_relative_to(root) and root not in shared.parents for root in scratch
    )


def is_source_folder(install: Install, entry: str, file: str) -> bool:
    """Libraries that are installed in someone's home lie in a `lib`; those just built do not."""
    parts = PurePosixPath(normalised(entry)).parts[1:] if entry.startswith("/") else ()
    is_at_home = parts[:1] in (("home",), ("root",)) and not _CONDA_PLACEHOLDER.search(entry)
    is_installed = any("lib" in part for part in parts) or install.mapping.inside(entry, file)
    return is_at_home and not is_installed


def _is_staging_folder(location: Location, folder: PurePosixPath) -> bool:
    """Whether it leads to where the install lies, although that is bound for somewhere else."""
    prefix = PurePosixPath(location.prefix)
    # A recorded prefix may be out of date, as after a move; then only a DESTDIR tree is proof.
    is_stated = location.prefix_from in ("option", "variant")
    return not folder.is_relative_to(prefix) and any(
        folder.is_relative_to(root if is_stated else f"{root}{prefix}")
        for root in location.roots
        if not prefix.is_relative_to(root)
    )


def _home(location: Location) -> PurePosixPath:
    """The prefix, unless that is itself a build folder which the files have left, as in a wheel."""
    prefix = PurePosixPath(location.prefix)
    is_left_behind = (
        location.prefix_from in ("configure", "pkg-config")
        and _has_build_name(prefix.parts)
        and not _CONDA_PLACEHOLDER.search(location.prefix)
        and not any(PurePosixPath(root).is_relative_to(prefix) for root in location.roots)
    )
    return _ROOT if is_left_behind else prefix


def _has_build_name(parts: tuple[str, ...]) -> bool:
    return any(map(_BUILD_FOLDER.fullmatch, parts))
