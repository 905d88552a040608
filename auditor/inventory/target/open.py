"""Open a target, and find out how its loader searches for libraries."""

import os
import platform
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.files import temporary_directory
from auditor.core.model.install import File
from auditor.core.model.prefix import normalize_path
from auditor.core.model.symbols import glibc_release
from auditor.core.model.system import Root, System
from auditor.core.model.target import Target, TargetFacts
from auditor.core.paths import as_text
from auditor.core.units import release_series
from auditor.formats.loader_cache import cached_libraries
from auditor.formats.packages.reader import detect_format
from auditor.formats.region import FormatError
from auditor.inventory.image import is_image, is_image_directory, read_image
from auditor.inventory.scan import opened
from auditor.inventory.target.file_systems import (
    DirectoryFiles,
    RealFiles,
    SavedFiles,
    UnpackedFiles,
)
from auditor.inventory.target.host import hardware_facts
from auditor.inventory.tree import check_exists, walk, without_top_directory
from auditor.inventory.unpack import unpack

_CONF, _CACHE = "/etc/ld.so.conf", "/etc/ld.so.cache"
_MULTIARCH = re.compile(r"\w+-linux-\w+")
_LIBC = re.compile(r"libc\.so\.6(\.1)?|ld-musl-.*")
_GLIBC_BANNER = re.compile(rb"release version (\d+\.\d+)")
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MAX_FILE_BYTES = 64 << 20


@contextmanager
def open_targets(paths: Sequence[Path], max_unpacked: int | None = None) -> Iterator[list[System]]:
    with ExitStack() as cleanup:
        unique = {path.resolve(): path for path in reversed(paths)}.values()
        systems = [_open(path, cleanup, max_unpacked) for path in reversed(unique)]
        names = [system.facts.name for system in systems]
        yield [
            _renamed(system, as_text(path)) if names.count(system.facts.name) > 1 else system
            for system, path in zip(systems, reversed(unique), strict=True)
        ]


def _renamed(system: System, name: str) -> System:
    return system._replace(facts=system.facts.model_copy(update={"name": name}))


def _open(path: Path, cleanup: ExitStack, max_unpacked: int | None) -> System:
    check_exists(path)
    name = as_text(path.resolve().name)
    if path.is_dir() and not is_image_directory(path):
        if not path.samefile("/"):
            return describe_system(DirectoryFiles(path), name, path, {})
        return describe_system(
            DirectoryFiles(path), platform.node(), path, os.environ, hardware_facts()
        )
    scratch = cleanup.enter_context(temporary_directory())
    if path.is_dir():
        tree = walk(path)
    else:
        with opened(path) as region:
            container = detect_format(region)
        if container != "tar":
            return _load(path)
        tree = unpack(path, container, scratch, max_unpacked)
    environment: Mapping[str, str] = {}
    if not tree.failures and is_image(tree):
        image = read_image(tree, scratch, max_unpacked)
        tree, environment = image.tree, image.environment
    for member, error in tree.failures.items():
        raise UsageError(f"cannot read the target {path}: {member}: {error}")
    return describe_system(UnpackedFiles(without_top_directory(tree)), name, path, environment)


def _load(path: Path) -> System:
    kind = "a root directory, an image archive or a file from `mpiaudit target`"
    saved = Target.from_json(path.read_bytes(), path, kind)
    system = System(saved.system, Root(SavedFiles(saved, path)), saved.loader_cache)
    # The file's name, such as gpu-nodes, says more than that of the node which wrote it.
    return system if saved.system.is_toolchain else _renamed(system, as_text(path.stem))


def describe_system(
    files: RealFiles,
    name: str,
    source: Path,
    environment: Mapping[str, str],
    hardware: Mapping[str, object] | None = None,
) -> System:
    root = Root(files)
    configured = list(dict.fromkeys(_configured_directories(root, files, _CONF, set())))
    directory, libc = _find_libc(root, configured, source)
    cache = None
    if content := _content(root, files, _CACHE):
        try:
            cache = cached_libraries(content, str(libc.byte_order))
        except FormatError as error:
            raise UsageError(f"cannot read {_CACHE} of the target {source}: {error}") from None
    facts = {
        "name": name,
        "machine": libc.cpu_family,
        "glibc": _glibc_version(libc, _content(root, files, libc.path)),
        "page_size": 4096 if libc.machine in ("x86_64", "386", "s390") else None,
        "system_directory": directory,
        "loader_directories": configured,
        "library_path": _directories(environment.get("LD_LIBRARY_PATH", "")),
        "program_path": _directories(environment.get("PATH", _DEFAULT_PATH)),
    }
    return System(TargetFacts.model_validate({**facts, **(hardware or {})}), root, cache)


def _directories(search_path: str) -> list[str]:
    entries = (as_text(entry) for entry in search_path.split(":") if entry.startswith("/"))
    return list(dict.fromkeys(map(normalize_path, entries)))


def _content(root: Root, files: RealFiles, path: str) -> bytes:
    kind, real_path = root.find(path)
    if kind != "file":
        return b""
    with files.on_host(real_path).open("rb") as stream:
        return stream.read(_MAX_FILE_BYTES)


def _configured_directories(
    root: Root, files: RealFiles, conf: str, seen: set[str]
) -> Iterator[str]:
    seen.add(root.find(conf).path)
    for line in _content(root, files, conf).decode(errors="backslashreplace").splitlines():
        line = line.partition("#")[0].strip()
        if line.startswith("/"):
            yield normalize_path(line)
        for pattern in line.split()[1:] if line.startswith("include") else ():
            directory, base = posixpath.split(posixpath.join(posixpath.dirname(conf), pattern))
            for name in (name for name in root.names(directory) if fnmatchcase(name, base)):
                if root.find(included := f"{directory}/{name}").path not in seen:
                    yield from _configured_directories(root, files, included, seen)


def _find_libc(root: Root, configured: list[str], source: Path) -> tuple[str, File]:
    """Return the directory that $LIB stands for, and the C library of the root's own machine."""
    multiarch = (name for top in ("/lib", "/usr/lib") for name in root.names(top))
    choices = [*(f"lib/{name}" for name in filter(_MULTIARCH.fullmatch, multiarch)), "lib64", "lib"]
    places = [(choice, f"{top}/{choice}") for choice in choices for top in ("", "/usr")]
    found = [
        (choice, file)
        for choice, directory in (*places, *(("lib64", directory) for directory in configured))
        for name in filter(_LIBC.fullmatch, root.names(directory))
        if (file := root.file_at(f"{directory}/{name}")) and file.is_linked
    ]
    if not found:
        raise UsageError(f"the target {source} has no C library; name the root of a Linux system")
    shell = root.file_at("/bin/sh")
    machine = shell.machine if shell else None
    choice, libc = max(found, key=lambda pair: (pair[1].machine == machine, pair[1].bits or 0))
    # On Arch Linux, lib64 is only a link to lib.
    is_alias = choice == "lib64" and posixpath.dirname(libc.path) in ("/lib", "/usr/lib")
    return "lib" if is_alias else choice, libc


def _glibc_version(libc: File, content: bytes) -> str | None:
    """Prefer the banner, since some releases, such as 2.31, added no version to libc."""
    if banner := _GLIBC_BANNER.search(content):
        return banner[1].decode()
    versions = libc.dynamic_symbols.defined_versions if libc.dynamic_symbols else ()
    numbered = (name for name in versions if not name.startswith("GLIBC_ABI_"))
    return max(filter(None, map(glibc_release, numbered)), key=release_series, default=None)
