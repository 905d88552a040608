"""Digests, and writes that are whole or absent."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

# The hashing thread waits for the interpreter's lock after each read and each update, which
# with small buffers takes longer than the hashing does.
_DIGEST_BUFFER = 16 << 20
_WORTH_A_THREAD = 1 << 20


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def digesting(path: Path) -> Iterator[Callable[[], str]]:
    """Hash the file while the block reads it. What is yielded waits for the digest."""
    if (size := path.stat().st_size) < _WORTH_A_THREAD:
        yield lambda: file_digest(path)
        return
    is_abandoned = threading.Event()

    def digest() -> str:
        hashed, buffer = hashlib.sha256(), memoryview(bytearray(min(size, _DIGEST_BUFFER)))
        with path.open("rb", buffering=0) as stream:
            while not is_abandoned.is_set() and (filled := stream.readinto(buffer)):
                hashed.update(buffer[:filled])
        return hashed.hexdigest()

    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(digest).result
        finally:
            is_abandoned.set()


def value_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name, which becomes `path` if the block finishes."""
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
