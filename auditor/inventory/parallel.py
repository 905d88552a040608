"""Many files to their facts, on every core."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from auditor.core.errors import MpiauditError
from auditor.core.model.install import File
from auditor.inventory.scan import scan_file
from auditor.inventory.tree import Tree

# A batch is 32 small files or one large one: long enough to repay its passage between processes.
_MIN_COST, _BATCH_COST = 256 << 10, 8 << 20


class ScannerLostError(MpiauditError):
    exit_code = 4


class _Job(NamedTuple):
    size: int
    name: str
    path: Path


def scan_tree(tree: Tree, *, kernels: bool, jobs: int | None) -> dict[str, File]:
    """By name. Code with several hard links is read once."""
    firsts: dict[object, _Job] = {}
    first_of = {}
    for name, path in sorted(tree.files.items()):
        inode: object = path
        size = 0
        with suppress(OSError):
            stat = path.stat()
            inode, size = (stat.st_dev, stat.st_ino), stat.st_size
        first_of[name] = firsts.setdefault(inode, _Job(size, name, path)).name
    files = {file.path: file for file in _scan_all(list(_batches(firsts)), kernels, jobs)}
    for name, first in first_of.items():
        if name != first:
            # What a script is depends on its name.
            same = files[first] if files[first].contains_code else scan_file(tree.files[name], name)
            files[name] = same.model_copy(update={"path": name, "hard_link_to": first})
    return files


def _batches(jobs: Mapping[object, _Job]) -> Iterator[list[_Job]]:
    """The largest come first, so that no core is left alone with one at the end."""
    batch, cost = [], 0
    for job in sorted(jobs.values(), reverse=True):
        batch.append(job)
        if (cost := cost + max(job.size, _MIN_COST)) >= _BATCH_COST:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch


def _scan_all(batches: list[list[_Job]], kernels: bool, jobs: int | None) -> list[File]:
    scan = partial(_scan_batch, kernels=kernels)
    workers = min(jobs or len(os.sched_getaffinity(0)), len(batches))
    # A worker of the caller's own pool may have no children.
    if workers < 2 or multiprocessing.current_process().daemon:
        return [file for batch in batches for file in scan(batch)]
    # Any other way to start them would run the calling script again.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _serve_the_parent)
    try:
        return [file for files in pool.map(scan, batches) for file in files]
    except BrokenExecutor:
        raise ScannerLostError(
            "a process that was reading files was killed, perhaps for lack of memory\n"
            "    Read fewer at once with --jobs."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _scan_batch(batch: list[_Job], *, kernels: bool) -> list[File]:
    files = [scan_file(job.path, job.name, kernels=kernels) for job in batch]
    # pyelftools leaves cycles for each file, and the command seldom collects.
    gc.collect(0)
    return files


def _serve_the_parent() -> None:
    """It decides what a terminal's signals mean, and no worker outlives it to hold its locks."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
