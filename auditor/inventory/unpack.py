"""A package to files in a scratch folder.

Each file gets a number for a name, and no link is made, so nothing that a package says can lead
a write out of that folder.
"""

import errno
import posixpath
import shutil
import tempfile
from pathlib import Path

from auditor.formats.packages import reader
from auditor.formats.packages.entry import Entry, PackageError
from auditor.inventory.inputs import Tree, as_text
from auditor.inventory.scan import opened
from auditor.units import format_size

MOST_BYTES, MOST_ENTRIES = 20_000_000_000, 500_000
# Plain GPU kernels shrink some hundredfold, and nothing that is useful much more.
ALWAYS_ALLOWED, MOST_EXPANSION = 2_000_000_000, 500
_CHUNK = 1 << 20


def unpack(path: Path, container: str, scratch: Path, limit: int | None) -> Tree:
    """What comes before any damage is kept."""
    tree, label = Tree(path, container), as_text(path.name)
    usual = min(MOST_BYTES, max(ALWAYS_ALLOWED, MOST_EXPANSION * path.stat().st_size))
    folder, size = Path(tempfile.mkdtemp(dir=scratch)), 0
    try:
        with opened(path) as region:
            for number, entry in enumerate(reader.entries(region, container)):
                size += entry.size
                _check_limits(number, size, limit or usual)
                _keep(entry, tree, folder / str(number))
    except Exception as error:
        if not (reader.is_damage(error) or isinstance(error, OSError)):
            raise
        tree.failures[label] = _explained(error)
    if "info/index.json" in tree.files:
        for name in [name for name in tree.files if name.startswith("info/")]:
            tree.metadata[name] = tree.files.pop(name)
        tree.links = {k: v for k, v in tree.links.items() if not k.startswith("info/")}
    return tree


def _check_limits(number: int, size: int, limit: int) -> None:
    if number >= MOST_ENTRIES:
        raise PackageError(f"it has over {MOST_ENTRIES:,} entries; unpack it, and audit the folder")
    if size > limit:
        raise PackageError(f"it unpacks to over {format_size(limit)}; see --max-unpacked")


def _explained(error: Exception) -> Exception:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return PackageError(f"{tempfile.gettempdir()} has no room to unpack it; set TMPDIR")
    if isinstance(error, PackageError) or getattr(error, "errno", None):
        return error
    return PackageError(f"it is damaged or cut short ({error})")


def _from_root(name: str) -> str:
    return posixpath.normpath(name.lstrip("/"))


def _keep(entry: Entry, tree: Tree, place: Path) -> None:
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


def _written(entry: Entry, place: Path) -> Path:
    assert entry.content is not None
    if entry.size > _CHUNK and entry.size > shutil.disk_usage(place.parent).free:
        raise OSError(errno.ENOSPC, "")
    with place.open("xb") as stream:
        while left := entry.size - stream.tell():
            if not stream.write(entry.content.read(min(left, _CHUNK))):
                raise PackageError(f"it is cut short, in {entry.name}")
    return place
