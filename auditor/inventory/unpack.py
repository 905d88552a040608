"""Unpack a package into a scratch directory.

Files are named by number and no links are created, so a package cannot write anywhere else.
"""

import errno
import posixpath
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from auditor.core.paths import as_text
from auditor.core.units import format_size
from auditor.formats.packages import reader
from auditor.formats.packages.entry import MAX_NAME_LENGTH, PackageError, PackageMember
from auditor.formats.region import FormatError, Region
from auditor.inventory.scan import opened
from auditor.inventory.tree import Tree

MAX_BYTES, MAX_ENTRIES = 20_000_000_000, 500_000
# Uncompressed GPU kernels shrink a few hundredfold, and no real content shrinks much more.
MIN_SIZE_LIMIT, MAX_EXPANSION = 2_000_000_000, 500
# Past these thresholds, which few real packages reach, the limits are checked before writing more.
SUSPECT_BYTES, SUSPECT_EXPANSION, SUSPECT_ENTRIES = 250_000_000, 20, 50_000
_CHUNK_BYTES = 1 << 20


class _LimitError(PackageError):
    pass


class MissingTargetError(PackageError):
    def __init__(self, target: str) -> None:
        super().__init__(f"it is a hard link to {target}, which is missing")
        self.target = target


def unpack(path: Path, container: str, scratch: Path, limit: int | None) -> Tree:
    """Unpack a package. If it is damaged, keep the earlier files and record a failure."""
    tree, label = Tree(path, container), as_text(path.name)
    try:
        with opened(path) as region:
            try:
                _write_all(region, container, tree, scratch, limit)
            except Exception as error:
                tree.failures[label] = _explain_error(error, region)
    except OSError as error:
        tree.failures[label] = error
    return tree


def _write_all(file: Region, container: str, tree: Tree, scratch: Path, limit: int | None) -> None:
    directory = Path(tempfile.mkdtemp(dir=scratch))
    limit = limit or min(MAX_BYTES, max(MIN_SIZE_LIMIT, MAX_EXPANSION * file.size))
    suspect_bytes, is_checked = max(SUSPECT_BYTES, SUSPECT_EXPANSION * file.size), False
    for number, size, entry in _checked_entries(file, container, limit):
        if not is_checked and (size > suspect_bytes or number >= SUSPECT_ENTRIES):
            _check_limits(file, container, limit)
            is_checked = True
        if entry.kind == "directory":
            tree.directories.append(_relative_name(entry.name))
        elif entry.kind != "other":
            _add_entry(entry, tree, directory / str(number))


def _checked_entries(
    file: Region, container: str, limit: int
) -> Iterator[tuple[int, int, PackageMember]]:
    """Yield each entry's number, the running total of sizes, and the entry."""
    size = 0
    for number, entry in enumerate(reader.entries(file, container)):
        size += entry.size
        if number >= MAX_ENTRIES:
            raise _LimitError(f"it has over {MAX_ENTRIES:,} entries; audit it unpacked instead")
        if size > limit:
            raise _LimitError(f"it unpacks to over {format_size(limit)}; see --max-unpacked")
        if max(len(entry.name), len(entry.target)) > MAX_NAME_LENGTH:
            raise PackageError(f"a name is over {MAX_NAME_LENGTH:,} characters long")
        yield number, size, entry


def _check_limits(file: Region, container: str, limit: int) -> None:
    try:
        for *_, entry in _checked_entries(file, container, limit):
            deque(_read_chunks(entry), maxlen=0)
    except _LimitError:
        raise
    except Exception:
        # Unpacking will report the same damage, after keeping the files before it.
        return


def _explain_error(error: Exception, file: Region) -> Exception:
    code = error.errno if isinstance(error, OSError) else None
    if code in (errno.ENOSPC, errno.EDQUOT):
        return PackageError(f"{tempfile.gettempdir()} has no space to unpack it; set TMPDIR")
    if isinstance(error, _LimitError | FormatError) or code:
        return error
    is_explained = isinstance(error, PackageError)
    reason = str(error) if is_explained else f"it is damaged or cut short ({error!s:.200})"
    return PackageError(f"{reason}, at or before offset {file.reached():#x}")


def _relative_name(name: str) -> str:
    return posixpath.normpath(name.lstrip("/"))


def _add_entry(entry: PackageMember, tree: Tree, destination: Path) -> None:
    name, target = _relative_name(entry.name), _relative_name(entry.target)
    if name.partition("/")[0] in ("..", "."):
        tree.failures[entry.name] = PackageError("its path points outside the package")
        return
    files = tree.metadata if entry.is_metadata else tree.files
    original = files.get(target)
    # The last entry of a name wins, as it does on disk.
    files.pop(name, None)
    tree.links.pop(name, None)
    if entry.kind == "file":
        files[name] = _write_file(entry, destination)
    elif entry.kind == "hardlink" and original:
        files[name] = original
    elif entry.kind == "symlink":
        tree.links[name] = entry.target
    elif target in tree.links:
        tree.links[name] = tree.links[target]
    else:
        tree.failures[name] = MissingTargetError(target)


def _write_file(entry: PackageMember, destination: Path) -> Path:
    if entry.size > _CHUNK_BYTES and entry.size > shutil.disk_usage(destination.parent).free:
        raise OSError(errno.ENOSPC, "")
    with destination.open("xb") as stream:
        stream.writelines(_read_chunks(entry))
    return destination


def _read_chunks(entry: PackageMember) -> Iterator[bytes]:
    remaining = entry.size
    while entry.content and remaining:
        if not (chunk := entry.content.read(min(remaining, _CHUNK_BYTES))):
            raise PackageError(f"it is cut short in {entry.name}")
        remaining -= len(chunk)
        yield chunk
