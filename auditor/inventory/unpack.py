"""A package to files in a scratch directory.

Each file gets a number for a name, and no link is made, so nothing that a package says can lead
a write out of that directory.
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
# Plain GPU kernels shrink some hundredfold, and nothing that is useful much more.
ALWAYS_ALLOWED, MAX_EXPANSION = 2_000_000_000, 500
# Past these, the rest is measured before more is written. Few real packages get so far.
SUSPECT_BYTES, SUSPECT_EXPANSION, SUSPECT_ENTRIES = 250_000_000, 20, 50_000
_CHUNK = 1 << 20


class _LimitError(PackageError):
    pass


def unpack(path: Path, container: str, scratch: Path, limit: int | None) -> Tree:
    """What comes before any damage is kept."""
    tree, label = Tree(path, container), as_text(path.name)
    try:
        with opened(path) as region:
            try:
                _write_all(region, container, tree, Path(tempfile.mkdtemp(dir=scratch)), limit)
            except Exception as error:
                tree.failures[label] = _explained(error, region)
    except OSError as error:
        tree.failures[label] = error
    return tree


def _write_all(
    file: Region, container: str, tree: Tree, directory: Path, limit: int | None
) -> None:
    limit = limit or min(MAX_BYTES, max(ALWAYS_ALLOWED, MAX_EXPANSION * file.size))
    suspect, is_measured = max(SUSPECT_BYTES, SUSPECT_EXPANSION * file.size), False
    for number, size, entry in _within_limits(file, container, limit):
        if not is_measured and (size > suspect or number >= SUSPECT_ENTRIES):
            _measure(file, container, limit)
            is_measured = True
        if entry.kind != "other":
            _keep(entry, tree, directory / str(number))


def _within_limits(
    file: Region, container: str, limit: int
) -> Iterator[tuple[int, int, PackageMember]]:
    """Each with its number, and the size of all up to it."""
    size = 0
    for number, entry in enumerate(reader.entries(file, container)):
        size += entry.size
        if number >= MAX_ENTRIES:
            raise _LimitError(
                f"it has over {MAX_ENTRIES:,} entries; unpack it, and audit the directory"
            )
        if size > limit:
            raise _LimitError(f"it unpacks to over {format_size(limit)}; see --max-unpacked")
        if max(len(entry.name), len(entry.target)) > MAX_NAME_LENGTH:
            raise PackageError(f"a name is over {MAX_NAME_LENGTH:,} characters long")
        yield number, size, entry


def _measure(file: Region, container: str, limit: int) -> None:
    try:
        for *_, entry in _within_limits(file, container, limit):
            deque(_chunks(entry), maxlen=0)
    except _LimitError:
        raise
    except Exception:
        # Writing will meet the same damage, and keeps what comes before it.
        return


def _explained(error: Exception, file: Region) -> Exception:
    number = error.errno if isinstance(error, OSError) else None
    if number in (errno.ENOSPC, errno.EDQUOT):
        return PackageError(f"{tempfile.gettempdir()} has no room to unpack it; set TMPDIR")
    if isinstance(error, _LimitError | FormatError) or number:
        return error
    is_ours = isinstance(error, PackageError)
    reason = str(error) if is_ours else f"it is damaged or cut short ({error!s:.200})"
    return PackageError(f"{reason}, at or before offset {file.reached():#x}")


def _from_root(name: str) -> str:
    return posixpath.normpath(name.lstrip("/"))


def _keep(entry: PackageMember, tree: Tree, place: Path) -> None:
    name = _from_root(entry.name)
    if name.partition("/")[0] in ("..", "."):
        tree.failures[entry.name] = PackageError("its name leads out of the package")
        return
    files = tree.metadata if entry.is_metadata else tree.files
    original = files.get(_from_root(entry.target))
    # The last entry of a name wins, as it does on disk.
    files.pop(name, None)
    tree.links.pop(name, None)
    if entry.kind == "file":
        files[name] = _written(entry, place)
    elif entry.kind == "hardlink" and original:
        files[name] = original
    elif entry.kind == "symlink" or _from_root(entry.target) in tree.links:
        tree.links[name] = (
            entry.target if entry.kind == "symlink" else tree.links[_from_root(entry.target)]
        )
    else:
        tree.failures[name] = PackageError(f"it is a hard link to {entry.target}, which is missing")


def _written(entry: PackageMember, place: Path) -> Path:
    if entry.size > _CHUNK and entry.size > shutil.disk_usage(place.parent).free:
        raise OSError(errno.ENOSPC, "")
    with place.open("xb") as stream:
        stream.writelines(_chunks(entry))
    return place


def _chunks(entry: PackageMember) -> Iterator[bytes]:
    left = entry.size
    while entry.content and left:
        if not (chunk := entry.content.read(min(left, _CHUNK))):
            raise PackageError(f"it is cut short, in {entry.name}")
        left -= len(chunk)
        yield chunk
