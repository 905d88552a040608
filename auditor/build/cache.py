"""A content-addressed cache of toolchains, sources and finished builds.

An entry is a directory that is renamed into place once it is complete. Readers hold a shared
lock and writers an exclusive one, so nothing is replaced under a running build. The lock file
contains a description of the entry, and its mtime records the last use.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from auditor.build.disk_full import detect_full_disk
from auditor.build.log import BuildLog
from auditor.core.files import remove_tree
from auditor.core.locks import lock_file, try_lock

# Suffixes of a directory that is being filled, and of one that is being removed.
LEFTOVER_SUFFIXES = _PARTIAL, _OLD = ".partial", ".old"
CONTAINERS = "containers"
_POLL_SECONDS = 0.2


def cache_directory() -> Path:
    if configured := os.environ.get("MPIAUDIT_CACHE"):
        return Path(configured).expanduser().absolute()
    return platformdirs.user_cache_path("mpiaudit")


@contextmanager
def cache_entry(
    kind: str,
    key: str,
    make: Callable[[Path], None],
    log: BuildLog,
    *,
    renew: bool = False,
    description: str = "",
    is_valid: Callable[[Path], bool] = lambda _: True,
) -> Iterator[Path]:
    """Yield the entry. If it is missing, first call `make` to fill an empty directory.

    The entry is also made again if `is_valid` returns False or raises OSError or ValueError.
    """
    entry = cache_directory() / kind / key
    has_waited = is_fresh = False

    def is_ready() -> bool:
        with suppress(OSError, ValueError):
            return entry.is_dir() and (is_fresh or (not renew and is_valid(entry)))
        return False

    while True:
        with try_lock(entry, exclusive=False) as is_locked:
            if is_locked and is_ready():
                _write_description(entry, description)
                yield entry
                return
        with try_lock(entry, exclusive=True) as is_locked:
            if is_locked:
                _write_description(entry, description)
                remove_leftovers(entry)
                if not is_ready():
                    if entry.exists() and not renew:
                        log.progress.note(f"{entry} is damaged or incomplete; making it again")
                    _fill(entry, make)
                is_fresh = True
                continue
        if not has_waited:
            log.progress.note(f"waiting for another mpiaudit, which has locked {entry}")
            has_waited = True
        log.check_deadline()
        time.sleep(_POLL_SECONDS)


@contextmanager
def claim_entry(kind: str, description: str) -> Iterator[Path]:
    """Yield a new, locked directory. If it outlives its lock, it counts as a leftover."""
    while True:
        directory = cache_directory() / kind / os.urandom(8).hex()
        with try_lock(directory, exclusive=True) as is_locked:
            if is_locked:
                try:
                    _write_description(directory, description)
                    directory.mkdir()
                    yield directory
                finally:
                    if not directory.exists():
                        lock_file(directory).unlink(missing_ok=True)
                return


@contextmanager
def scratch_directory(kind: str, description: str) -> Iterator[Path]:
    """Yield a temporary directory in the cache, since /tmp on cluster nodes is often too small."""
    with claim_entry(kind, description) as directory:
        try:
            with detect_full_disk(directory.parent):
                yield directory
        finally:
            remove_tree(directory)


def _write_description(entry: Path, description: str) -> None:
    # Finished entries must stay usable on a full disk.
    with suppress(OSError):
        lock_file(entry).write_text(description, encoding="utf-8", errors="replace")


def _fill(entry: Path, make: Callable[[Path], None]) -> None:
    """Fill a new directory and swap it in. The old entry stays until the new one is complete."""
    partial = _with_suffix(entry, _PARTIAL)
    try:
        with detect_full_disk(entry.parent):
            partial.mkdir()
            make(partial)
        retire_entry(entry)
        partial.rename(entry)
    finally:
        remove_leftovers(entry)


def retire_entry(entry: Path) -> None:
    """Turn the entry into a leftover, so that it is never seen half removed under its own name."""
    with suppress(FileNotFoundError):
        entry.rename(_with_suffix(entry, _OLD))


def remove_leftovers(entry: Path) -> None:
    """Remove the entry's unfinished directories. The caller must hold the exclusive lock."""
    for suffix in LEFTOVER_SUFFIXES:
        remove_tree(_with_suffix(entry, suffix))


def leftovers_of(entry: Path) -> list[Path]:
    return [path for suffix in LEFTOVER_SUFFIXES if (path := _with_suffix(entry, suffix)).is_dir()]


def _with_suffix(entry: Path, suffix: str) -> Path:
    return entry.with_name(entry.name + suffix)
