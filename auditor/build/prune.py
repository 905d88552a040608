"""What the cache holds, and removing it without disturbing a run."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from auditor.build.cache import (
    UNFINISHED,
    cache_directory,
    leftovers_of,
    remove_leftovers,
    retire_entry,
)
from auditor.build.engines.docker.labels import DaemonResources
from auditor.core.errors import EngineError, UsageError
from auditor.core.locks import lock_file, try_lock

CacheKind = Literal["toolchains", "sources", "builds", "ccache", "forecasts", "containers"]
KINDS: tuple[CacheKind, ...] = get_args(CacheKind)
_SCRATCH: tuple[CacheKind, ...] = ("forecasts", "containers")
_KEY = re.compile(r"[0-9a-f]{64}|([\w.+:=~-]+-)?[0-9a-f]{16}")
_BLOCK = 512


class CacheEntry(BaseModel):
    kind: CacheKind
    key: str
    description: str
    bytes: int
    """On disk, or for an image in Docker or Podman, what the engine says."""
    last_used: datetime
    state: Literal["ready", "in use", "left over"]

    @property
    def path(self) -> Path:
        return cache_directory() / self.kind / self.key


def cache_entries() -> list[CacheEntry]:
    """The most recently used of each kind first."""
    found = [entry for kind in KINDS for key in _keys(kind) for entry in _read(kind, key)]
    return sorted(found, key=lambda entry: (KINDS.index(entry.kind), -entry.last_used.timestamp()))


def select_entries(everything: list[CacheEntry], names: Collection[str]) -> list[CacheEntry]:
    """A name is a kind, or the start of one key."""
    wanted = set()
    for name in names:
        keys = {entry.key for entry in everything if name and entry.key.startswith(name)}
        if name in KINDS:
            keys = {entry.key for entry in everything if entry.kind == name}
        elif not keys:
            raise UsageError(
                f"{name!r} is neither toolchains, sources, builds, ccache nor a key in the cache"
            )
        elif len(keys) > 1:
            raise UsageError(f"{name!r} starts {len(keys)} keys; give more of it")
        wanted |= keys
    return [entry for entry in everything if entry.key in wanted]


def entries_to_prune(
    among: list[CacheEntry], *, everything: bool, idle_seconds: float | None, max_bytes: int | None
) -> list[CacheEntry]:
    """What is left over, what has been idle, and the least recently used until the rest fits."""
    now = datetime.now(UTC)

    def is_due(entry: CacheEntry) -> bool:
        is_idle = (
            idle_seconds is not None and (now - entry.last_used).total_seconds() >= idle_seconds
        )
        return everything or is_idle or entry.state == "left over"

    chosen = [entry for entry in among if is_due(entry)]
    kept = [entry for entry in among if not is_due(entry)]
    size = sum(entry.bytes for entry in among if not is_due(entry) or entry.state == "in use")
    for entry in sorted(kept, key=lambda entry: entry.last_used):
        if max_bytes is not None and size > max_bytes and entry.state != "in use":
            chosen.append(entry)
            size -= entry.bytes
    # Containers first, since they hold their images.
    return sorted(chosen, key=lambda entry: entry.kind != "containers")


def remove_entry(entry: CacheEntry, *, force: bool = False) -> bool:
    """False if a run holds it. Unless forced, raise EngineError if a daemon keeps its part."""
    path = entry.path
    with try_lock(path, exclusive=True) as is_free:
        if not is_free:
            return False
        scraps = leftovers_of(path)
        # What was left of a replacement goes without the whole entry beside it.
        stays = entry.state == "left over" and entry.kind not in _SCRATCH and path.is_dir()
        for resources in _belongings(*scraps, *([] if stays else [path])):
            from auditor.build.engines.docker.session import remove_resources

            try:
                remove_resources(resources, spare_toolchain=stays)
            except EngineError:
                if not force:
                    raise
        _clear(path, stays=stays)
    return True


def sweep() -> None:
    """Free the room that killed builds and forecasts took. What is in a daemon is its engine's."""
    for kind in ("builds", *_SCRATCH):
        for path in (cache_directory() / kind / key for key in _keys(kind)):
            if kind in _SCRATCH or leftovers_of(path):
                # It may be another user's.
                with suppress(OSError), try_lock(path, exclusive=True) as is_free:
                    if is_free and not _belongings(path):
                        _clear(path, stays=kind not in _SCRATCH and path.is_dir())


def _belongings(*directories: Path) -> list[DaemonResources]:
    return list(filter(None, map(DaemonResources.noted_in, directories)))


def _clear(entry: Path, *, stays: bool) -> None:
    remove_leftovers(entry)
    if not stays:
        retire_entry(entry)
        remove_leftovers(entry)
        lock_file(entry).unlink()


def _keys(kind: CacheKind) -> set[str]:
    """MPIAUDIT_CACHE may hold directories that are not ours, and those have no lock file."""
    parent = cache_directory() / kind
    directories = (path for path in parent.glob("*/") if path.is_dir() and not path.is_symlink())
    return {
        name
        for name in (path.stem if path.suffix in UNFINISHED else path.name for path in directories)
        if _KEY.fullmatch(name) and lock_file(parent / name).is_file()
    }


def _read(kind: CacheKind, key: str) -> Iterator[CacheEntry]:
    """The entry, and apart from it what a killed run left of its replacement."""
    path = cache_directory() / kind / key
    lock, scraps = lock_file(path), leftovers_of(path)
    # A run may remove it meanwhile.
    with suppress(FileNotFoundError):
        last_used = datetime.fromtimestamp(lock.stat().st_mtime, UTC)
        description = lock.read_text(encoding="utf-8", errors="replace")
        with try_lock(path, exclusive=True) as is_free:
            pass
        entry = partial(
            CacheEntry, kind=kind, key=key, description=description, last_used=last_used
        )
        size, scrap_size = _size(path), sum(_file_sizes(*scraps))
        if not is_free or kind in _SCRATCH:
            yield entry(bytes=size + scrap_size, state="left over" if is_free else "in use")
            return
        if path.is_dir():
            yield entry(bytes=size, state="ready")
        if scraps:
            yield entry(bytes=scrap_size, state="left over")


def _size(entry: Path) -> int:
    in_daemon = DaemonResources.noted_in(entry)
    return in_daemon.bytes if in_daemon else sum(_file_sizes(entry))


def _file_sizes(*directories: Path) -> Iterator[int]:
    counted = set()
    for directory in directories:
        for parent, _, names in os.walk(directory):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{parent}/{name}")
                    if status.st_ino not in counted:
                        counted.add(status.st_ino)
                        yield status.st_blocks * _BLOCK
