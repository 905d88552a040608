"""Toolchains, sources and finished builds, kept by content.

An entry is a folder that appears by rename once it is whole. Those who use it hold a shared
lock and whoever makes or removes it an exclusive one, so nothing is replaced under a running
build. The kernel drops the locks of a process that dies. The lock file holds a description of the
entry, and its time is that of the last use.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from auditor.build.log import BuildLog

UNFINISHED = (".partial", ".old")
CONTAINERS = "containers"
_POLL_SECONDS = 0.2


def cache_folder() -> Path:
    chosen = os.environ.get("MPIAUDIT_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("mpiaudit")
    )


def lock_file(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.lock")


@contextmanager
def locking(entry: Path, *, exclusive: bool) -> Iterator[bool]:
    """Yield whether the lock was had, without waiting for it."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(entry).open("a+") as lock:
        try:
            fcntl.flock(lock, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            # Whoever held it may have removed the file, and then it locks nothing.
            is_held = os.path.samestat(os.fstat(lock.fileno()), lock_file(entry).stat())
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        yield is_held


@contextmanager
def cached(
    kind: str,
    key: str,
    make: Callable[[Path], None],
    log: BuildLog,
    *,
    renew: bool = False,
    description: str = "",
    is_valid: Callable[[Path], bool] = lambda _: True,
) -> Iterator[Path]:
    """Yield the entry, after having `make` fill an empty folder if there is none yet."""
    entry = cache_folder() / kind / key
    has_waited = has_made = False

    def is_ready() -> bool:
        return entry.is_dir() and (has_made or (not renew and is_valid(entry)))

    while True:
        with locking(entry, exclusive=False) as is_held:
            if is_held and is_ready():
                _describe(entry, description)
                yield entry
                return
        with locking(entry, exclusive=True) as is_held:
            if is_held:
                _describe(entry, description)
                if not is_ready():
                    _fill(entry, make)
                has_made = True
                continue
        if not has_waited:
            log.progress.note(f"waiting for another mpiaudit, which holds {entry}")
            has_waited = True
        log.check_deadline()
        time.sleep(_POLL_SECONDS)


@contextmanager
def claimed(kind: str, description: str) -> Iterator[Path]:
    """Yield a new, locked folder. One that outlasts its lock is known to be left over."""
    while True:
        folder = cache_folder() / kind / os.urandom(8).hex()
        with locking(folder, exclusive=True) as is_held:
            if is_held:
                try:
                    _describe(folder, description)
                    folder.mkdir()
                    yield folder
                finally:
                    if not folder.exists():
                        lock_file(folder).unlink(missing_ok=True)
                return


@contextmanager
def scratch_folder(kind: str, description: str) -> Iterator[Path]:
    """In the cache, since /tmp on a cluster's nodes is often too small."""
    with claimed(kind, description) as folder:
        try:
            yield folder
        finally:
            remove_tree(folder)


def _describe(entry: Path, description: str) -> None:
    lock_file(entry).write_text(description, encoding="utf-8", errors="replace")


def _fill(entry: Path, make: Callable[[Path], None]) -> None:
    """An earlier entry stays until its replacement is whole."""
    partial, retired = (entry.with_name(entry.name + end) for end in UNFINISHED)
    try:
        for left_by_a_killed_run in (partial, retired):
            remove_tree(left_by_a_killed_run)
        partial.mkdir()
        make(partial)
        if entry.exists():
            entry.rename(retired)
        partial.rename(entry)
    finally:
        remove_tree(partial)
    remove_tree(retired)


def discard(entry: Path) -> None:
    """Under the exclusive lock. Renamed first, so that half of it is never taken for whole."""
    retired = entry.with_name(entry.name + UNFINISHED[1])
    remove_tree(retired)
    entry.rename(retired)
    remove_tree(retired)


def remove_tree(folder: Path) -> None:
    """Source trees and roots hold read-only folders, which stop anyone but root."""
    if not folder.exists():
        return
    folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                child.chmod(0o700)
    shutil.rmtree(folder)
