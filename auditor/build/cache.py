"""Toolchains, sources and finished builds, kept by content.

An entry is a folder that appears by rename once it is whole. Those who use it hold a shared
lock and whoever makes it an exclusive one, so nothing is replaced under a running build.
The kernel drops the locks of a process that dies.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import platformdirs

from auditor.build.log import BuildLog

_POLL_SECONDS = 0.2


def cache_folder() -> Path:
    chosen = os.environ.get("MPIAUDIT_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("mpiaudit")
    )


@contextmanager
def cached(
    kind: str, key: str, make: Callable[[Path], None], log: BuildLog, *, renew: bool = False
) -> Iterator[Path]:
    """Yield the entry, after having `make` fill an empty folder if there is none yet."""
    entry = cache_folder() / kind / key
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_name(f"{key}.lock").open("a+") as lock:
        has_waited = False
        while True:
            if not renew and _try_lock(lock, fcntl.LOCK_SH) and entry.is_dir():
                break
            if _try_lock(lock, fcntl.LOCK_EX):
                if renew or not entry.is_dir():
                    _fill(entry, make)
                renew = False
                continue
            fcntl.flock(lock, fcntl.LOCK_UN)
            if not has_waited:
                log.progress.note(f"waiting for another mpiaudit, which holds {entry}")
                has_waited = True
            log.check_deadline()
            time.sleep(_POLL_SECONDS)
        yield entry


def _try_lock(lock: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _fill(entry: Path, make: Callable[[Path], None]) -> None:
    """An earlier entry stays until its replacement is whole."""
    partial, retired = (entry.with_name(f"{entry.name}.{end}") for end in ("partial", "old"))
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
