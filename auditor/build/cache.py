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

# Being made; whole, but stepping aside for its successor; and being removed.
UNFINISHED = _PARTIAL, _REPLACED, _DOOMED = ".partial", ".replaced", ".old"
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
                publish_entry(entry)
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
    """An earlier entry stays until its replacement is whole."""
    partial = _beside(entry, _PARTIAL)
    try:
        with detect_full_disk(entry.parent):
            partial.mkdir()
            make(partial)
        with suppress(FileNotFoundError):
            entry.rename(_beside(entry, _REPLACED))
        partial.rename(entry)
    finally:
        publish_entry(entry)


def publish_entry(entry: Path) -> None:
    """Under the exclusive lock: finish a replacement that was cut off, and clear what it left."""
    partial, replaced = _beside(entry, _PARTIAL), _beside(entry, _REPLACED)
    if os.path.lexists(replaced):
        # It stepped aside only once its successor was whole.
        if not entry.exists():
            (partial if partial.exists() else replaced).rename(entry)
        with suppress(FileNotFoundError):
            discard(entry, replaced)
    for end in (_PARTIAL, _DOOMED):
        remove_tree(_beside(entry, end))


def discard(entry: Path, copy: Path | None = None) -> None:
    """Under the exclusive lock. Renamed first, so that half of it is never taken for whole."""
    doomed = _beside(entry, _DOOMED)
    remove_tree(doomed)
    remove_tree((copy or entry).rename(doomed))


def is_kept(entry: Path) -> bool:
    """Whether a finished one is there once it is settled."""
    return entry.is_dir() or _beside(entry, _REPLACED).is_dir()


def leftovers_of(entry: Path) -> list[Path]:
    return [scrap for end in UNFINISHED if (scrap := _beside(entry, end)).is_dir()]


def _beside(entry: Path, end: str) -> Path:
    return entry.with_name(entry.name + end)
