"""Locks that the kernel drops when their process dies, each in a file beside what it guards."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
