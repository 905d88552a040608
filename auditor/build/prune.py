"""List and remove cache entries without disturbing a running build."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from auditor.build import cache
from auditor.build.engines.docker.labels import DaemonResources
from auditor.core.errors import EngineError, UsageError
from auditor.core.locks import lock_file, try_lock

CacheKind = Literal["toolchains", "sources", "builds", "ccache", "forecasts", "containers"]
KINDS: tuple[CacheKind, ...] = get_args(CacheKind)
_SCRATCH_KINDS: tuple[CacheKind, ...] = ("forecasts", "containers")
_KEY = re.compile(r"[0-9a-f]{64}|([\w.+:=~-]+-)?[0-9a-f]{16}")
_BLOCK_BYTES = 512


class CacheEntry(BaseModel):
    kind: CacheKind
    key: str
    description: str
    bytes: int
    """The size on disk, or the size that Docker or Podman reports for an image."""
    last_used: datetime
    state: Literal["ready", "in use", "left over"]

    @property
    def path(self) -> Path:
        return cache.cache_directory() / self.kind / self.key


def cache_entries() -> list[CacheEntry]:
    """List the entries by kind, with the most recently used first."""
    entries = [entry for kind in KINDS for key in _keys(kind) for entry in _read_entries(kind, key)]
    return sorted(entries, key=lambda e: (KINDS.index(e.kind), -e.last_used.timestamp()))


def select_entries(entries: list[CacheEntry], names: Collection[str]) -> list[CacheEntry]:
    """Select entries by name. A name is a kind, or a prefix of exactly one key."""
    wanted = set()
    for name in names:
        keys = {entry.key for entry in entries if name and entry.key.startswith(name)}
        if name in KINDS:
            keys = {entry.key for entry in entries if entry.kind == name}
        elif not keys:
            raise UsageError(
                f"{name!r} is neither toolchains, sources, builds, ccache nor a key in the cache"
            )
        elif len(keys) > 1:
            raise UsageError(f"{name!r} matches {len(keys)} keys; give a longer prefix")
        wanted |= keys
    return [entry for entry in entries if entry.key in wanted]


def entries_to_prune(
    entries: list[CacheEntry],
    *,
    everything: bool,
    idle_seconds: float | None,
    max_bytes: int | None,
) -> list[CacheEntry]:
    """Choose leftovers, idle entries, and then the least recently used until the rest fits."""
    now = datetime.now(UTC)

    def should_remove(entry: CacheEntry) -> bool:
        age = (now - entry.last_used).total_seconds()
        is_idle = idle_seconds is not None and age >= idle_seconds
        return everything or is_idle or entry.state == "left over"

    chosen = [entry for entry in entries if should_remove(entry)]
    kept = [entry for entry in entries if not should_remove(entry)]
    in_use = [entry for entry in chosen if entry.state == "in use"]
    size = sum(entry.bytes for entry in kept + in_use)
    for entry in sorted(kept, key=lambda entry: entry.last_used):
        if max_bytes is not None and size > max_bytes and entry.state != "in use":
            chosen.append(entry)
            size -= entry.bytes
    # Containers go first, since an image cannot be removed while a container uses it.
    return sorted(chosen, key=lambda entry: entry.kind != "containers")


def remove_entry(entry: CacheEntry, *, force: bool = False) -> bool:
    """Remove the entry, or return False if it is in use. `force` ignores a daemon's errors."""
    path = entry.path
    with try_lock(path, exclusive=True) as is_free:
        if not is_free:
            return False
        # Removing a leftover must spare the complete entry that has the same key.
        keep_entry = entry.state == "left over" and _is_finished(entry.kind, path)
        directories = cache.leftovers_of(path) if keep_entry else [*cache.leftovers_of(path), path]
        for resources in filter(None, map(DaemonResources.load, directories)):
            from auditor.build.engines.docker.session import remove_resources

            try:
                remove_resources(resources, keep_toolchain=keep_entry)
            except EngineError:
                if not force:
                    raise
        _delete(path, keep_entry=keep_entry)
    return True


def sweep() -> None:
    """Remove the leftovers of killed builds and forecasts. Engines sweep their own daemons."""
    for kind in ("builds", *_SCRATCH_KINDS):
        for path in (cache.cache_directory() / kind / key for key in _keys(kind)):
            if kind in _SCRATCH_KINDS or cache.leftovers_of(path):
                # The entry may belong to another user.
                with suppress(OSError), try_lock(path, exclusive=True) as is_free:
                    if is_free and not DaemonResources.load(path):
                        _delete(path, keep_entry=_is_finished(kind, path))


def _is_finished(kind: CacheKind, entry: Path) -> bool:
    return kind not in _SCRATCH_KINDS and entry.is_dir()


def _delete(entry: Path, *, keep_entry: bool) -> None:
    cache.remove_leftovers(entry)
    if not keep_entry:
        cache.retire_entry(entry)
        cache.remove_leftovers(entry)
        lock_file(entry).unlink()


def _keys(kind: CacheKind) -> set[str]:
    """List the keys. A directory without a lock file was not made by mpiaudit, and is ignored."""
    parent = cache.cache_directory() / kind
    directories = (path for path in parent.glob("*/") if path.is_dir() and not path.is_symlink())
    names = (p.stem if p.suffix in cache.LEFTOVER_SUFFIXES else p.name for p in directories)
    return {name for name in names if _KEY.fullmatch(name) and lock_file(parent / name).is_file()}


def _read_entries(kind: CacheKind, key: str) -> Iterator[CacheEntry]:
    """Yield the entry, and as a separate item any unfinished replacement that a killed run left."""
    path = cache.cache_directory() / kind / key
    lock, leftovers = lock_file(path), cache.leftovers_of(path)
    # Another process may remove the entry meanwhile.
    with suppress(FileNotFoundError):
        last_used = datetime.fromtimestamp(lock.stat().st_mtime, UTC)
        description = lock.read_text(encoding="utf-8", errors="replace")
        with try_lock(path, exclusive=True) as is_free:
            pass
        entry = partial(
            CacheEntry, kind=kind, key=key, description=description, last_used=last_used
        )
        size, leftover_size = _size(path), sum(_file_sizes(*leftovers))
        if not is_free or kind in _SCRATCH_KINDS:
            yield entry(bytes=size + leftover_size, state="left over" if is_free else "in use")
            return
        if path.is_dir():
            yield entry(bytes=size, state="ready")
        if leftovers:
            yield entry(bytes=leftover_size, state="left over")


def _size(entry: Path) -> int:
    in_daemon = DaemonResources.load(entry)
    return in_daemon.bytes if in_daemon else sum(_file_sizes(entry))


def _file_sizes(*directories: Path) -> Iterator[int]:
    seen_inodes = set()
    for directory in directories:
        for parent, _, names in os.walk(directory):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{parent}/{name}")
                    if status.st_ino not in seen_inodes:
                        seen_inodes.add(status.st_ino)
                        yield status.st_blocks * _BLOCK_BYTES
