"""Locks that the kernel drops when their process dies, each in a file beside what it guards."""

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
def writer_lock(file: Path) -> Iterator[None]:
    """Wait until no other mpiaudit is changing the file. The lock leaves nothing behind."""
    target = Path(os.path.realpath(file))
    entry = target.with_name(f".{target.name}.mpiaudit")
    while True:
        with try_lock(entry, exclusive=True) as is_held:
            if is_held:
                try:
                    yield
                finally:
                    lock_file(entry).unlink()
                return
        time.sleep(_POLL_SECONDS)
