"""File locks, kept beside what they guard. The kernel releases them when their process dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_POLL_SECONDS = 0.05


def lock_file(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.lock")


@contextmanager
def try_lock(entry: Path, *, exclusive: bool) -> Iterator[bool]:
    """Try to take the lock without waiting, and yield whether that succeeded."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(entry).open("a+") as lock:
        try:
            fcntl.flock(lock, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            # The previous holder may have removed the file, and a removed file locks nothing.
            is_locked = os.path.samestat(os.fstat(lock.fileno()), lock_file(entry).stat())
        except (BlockingIOError, FileNotFoundError):
            is_locked = False
        yield is_locked


@contextmanager
def writer_lock(file: Path) -> Iterator[None]:
    """Wait until no other mpiaudit is changing the file. The lock file is removed afterwards."""
    target = Path(os.path.realpath(file))
    entry = target.with_name(f".{target.name}.mpiaudit")
    while True:
        with try_lock(entry, exclusive=True) as is_locked:
            if is_locked:
                try:
                    yield
                finally:
                    lock_file(entry).unlink()
                return
        time.sleep(_POLL_SECONDS)
