"""Toolchains, sources and finished builds, kept by content.

An entry is a directory that appears by rename once it is whole. Those who use it hold a shared
lock and whoever makes or removes it an exclusive one, so nothing is replaced under a running
build. The lock file holds a description of the entry, and its time is that of the last use.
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
UNFINISHED = _PARTIAL, _OLD = ".partial", ".old"
CONTAINERS = "containers"
_POLL_SECONDS = 0.2


def cache_directory() -> Path:
    chosen = os.environ.get("MPIAUDIT_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("mpiaudit")
    )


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
    """Yield the entry, after having `make` fill an empty directory if there is none yet.

    One that `is_valid` refuses, or cannot read, is made again.
    """
    entry = cache_directory() / kind / key
    has_waited = has_made = False

    def is_ready() -> bool:
        with suppress(OSError, ValueError):
            return entry.is_dir() and (has_made or (not renew and is_valid(entry)))
        return False

    while True:
        with try_lock(entry, exclusive=False) as is_held:
            if is_held and is_ready():
                _describe(entry, description)
                yield entry
                return
        with try_lock(entry, exclusive=True) as is_held:
            if is_held:
                _describe(entry, description)
                remove_leftovers(entry)
                if not is_ready():
                    if entry.exists() and not renew:
                        log.progress.note(f"{entry} is damaged or incomplete; making it again")
                    _fill(entry, make)
                has_made = True
                continue
        if not has_waited:
            log.progress.note(f"waiting for another mpiaudit, which holds {entry}")
            has_waited = True
        log.check_deadline()
        time.sleep(_POLL_SECONDS)


@contextmanager
def claim_entry(kind: str, description: str) -> Iterator[Path]:
    """Yield a new, locked directory. One that outlasts its lock is known to be left over."""
    while True:
        directory = cache_directory() / kind / os.urandom(8).hex()
        with try_lock(directory, exclusive=True) as is_held:
            if is_held:
                try:
                    _describe(directory, description)
                    directory.mkdir()
                    yield directory
                finally:
                    if not directory.exists():
                        lock_file(directory).unlink(missing_ok=True)
                return


@contextmanager
def scratch_directory(kind: str, description: str) -> Iterator[Path]:
    """In the cache, since /tmp on a cluster's nodes is often too small."""
    with claim_entry(kind, description) as directory:
        try:
            with detect_full_disk(directory.parent):
                yield directory
        finally:
            remove_tree(directory)


def _describe(entry: Path, description: str) -> None:
    # What is finished must stay usable on a full disk.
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
    for suffix in UNFINISHED:
        remove_tree(_with_suffix(entry, suffix))


def leftovers_of(entry: Path) -> list[Path]:
    return [path for suffix in UNFINISHED if (path := _with_suffix(entry, suffix)).is_dir()]


def _with_suffix(entry: Path, suffix: str) -> Path:
    return entry.with_name(entry.name + suffix)
