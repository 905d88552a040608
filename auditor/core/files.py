"""File digests, atomic writes, scratch directories and removal."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

# The hashing thread waits for the GIL after each read and each update. With small buffers,
# that wait takes longer than the hashing.
_DIGEST_BUFFER = 16 << 20
_MIN_BYTES_FOR_THREAD = 1 << 20


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class _Hasher(threading.Thread):
    def __init__(self, path: Path) -> None:
        super().__init__(daemon=True)
        self._path, self.signature = path, _signature(path)
        self._digest, self.is_abandoned = Future[str](), False
        self.result = self._digest.result
        self.start()

    def run(self) -> None:
        hasher = hashlib.sha256()
        try:
            buffer = memoryview(bytearray(min(self.signature[0], _DIGEST_BUFFER)))
            with self._path.open("rb", buffering=0) as stream:
                while not self.is_abandoned and (filled := stream.readinto(buffer)):
                    hasher.update(buffer[:filled])
            self._digest.set_result(hasher.hexdigest())
        except (OSError, MemoryError) as error:
            self._digest.set_exception(error)


def _signature(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_dev, status.st_ino, status.st_ctime_ns, os.getpid()


_started_early: list[_Hasher] = []


def start_digest(path: Path) -> None:
    """Start to hash a large ELF file that `digest_in_background` is about to be called for."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size >= _DIGEST_BUFFER:
            with path.open("rb") as stream:
                _started_early[:] = [_Hasher(path)] if stream.read(4) == b"\x7fELF" else []


@contextmanager
def digest_in_background(path: Path) -> Iterator[Callable[[], str]]:
    """Hash the file while the block runs. Yield a function that waits for the digest."""
    if (signature := _signature(path))[0] < _MIN_BYTES_FOR_THREAD:
        yield lambda: file_digest(path)
        return
    is_started = bool(_started_early) and _started_early[0].signature == signature
    hasher = _started_early.pop() if is_started else _Hasher(path)
    try:
        yield hasher.result
    finally:
        hasher.is_abandoned = True
        hasher.join()


def value_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def tree_digest(directory: Path, exclude: Collection[str] = ()) -> str:
    """Hash the names, contents and executable bits of the files, and the targets of the links."""
    entries = []
    for parent, directories, files in os.walk(directory):
        directories[:] = [name for name in directories if name not in exclude]
        for path in (Path(parent, name) for name in (*directories, *files) if name not in exclude):
            name = str(path.relative_to(directory))
            if path.is_symlink():
                entries.append((name, "link", str(path.readlink())))
            elif path.is_file():
                kind = "program" if path.stat().st_mode & 0o100 else "file"
                entries.append((name, kind, file_digest(path)))
    return value_digest(sorted(entries))


@contextmanager
def name_failed_writes(path: Path) -> Iterator[None]:
    """Add the path to an OSError that has none, so that the user can see which disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def atomic_replace(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which is synced and renamed to `path` if the block succeeds.

    If `path` is a symbolic link, its target is replaced. An existing file keeps its mode.
    """
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
    scratch = _scratch_path(target)
    try:
        with name_failed_writes(path):
            yield scratch
            sync(scratch)
        with suppress(FileNotFoundError):
            shutil.copymode(target, scratch)
        scratch.replace(target)
        sync_directory(target.parent)
    finally:
        scratch.unlink(missing_ok=True)


def _scratch_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")


@contextmanager
def atomic_create(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or directory, which becomes `path` if the block made it.

    Raise FileExistsError instead of replacing anything.
    """
    scratch = _scratch_path(path)
    new_parents = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with name_failed_writes(path):
            yield scratch
            if scratch.is_dir():
                sync_tree(scratch)
                path.mkdir()
                scratch.replace(path)
            elif scratch.exists():
                sync(scratch)
                path.hardlink_to(scratch)
        sync_directory(path.parent)
    finally:
        remove_tree(scratch)
        with suppress(OSError):
            for parent in new_parents:
                parent.rmdir()


def final_name(path: Path) -> str:
    """Return the name that a leftover scratch file was meant to get, or any other file's name."""
    scratch = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.partial", path.name)
    return scratch[1] if scratch else path.name


@contextmanager
def staged_text(path: Path, text: str | Iterable[str]) -> Iterator[None]:
    """Write the text to a scratch file now, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_replace(path) as scratch:
        with scratch.open("w", encoding="utf-8") as stream:
            stream.writelines([text] if isinstance(text, str) else text)
        yield


def write_text(path: Path, text: str) -> None:
    with staged_text(path, text):
        pass


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_directory(path: Path) -> None:
    # Some network file systems cannot sync a directory, and the rename has already succeeded.
    with suppress(OSError):
        sync(path)


def sync_tree(directory: Path) -> None:
    """Sync a tree before it is renamed into place, so that it is complete after a power cut."""
    for parent, _, names in os.walk(directory):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and path.is_file():
                with name_failed_writes(path):
                    sync(path)
        sync_directory(Path(parent))


def remove_tree(path: Path) -> None:
    """Remove a file or directory if it exists. Symbolic links are removed, not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # Source trees and root file systems have read-only directories, which only root could empty.
    path.chmod(0o700)
    for parent, names, _ in os.walk(path):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                child.chmod(0o700)
    shutil.rmtree(path)


@contextmanager
def temporary_directory() -> Iterator[Path]:
    directory = tempfile.mkdtemp(prefix="mpiaudit-")
    try:
        yield Path(directory)
    finally:
        try:
            shutil.rmtree(directory)
        finally:
            # Ctrl-C may come during the removal, which takes seconds for a large package.
            shutil.rmtree(directory, ignore_errors=True)
