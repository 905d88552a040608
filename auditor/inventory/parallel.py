"""Scan a tree's files in parallel."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from auditor.core.errors import MpiauditError
from auditor.core.model.install import File
from auditor.core.progress import report_progress
from auditor.inventory.scan import scan_file
from auditor.inventory.sharing import SharedFacts
from auditor.inventory.tree import Tree

# A batch is 32 small files or one large one: enough to be worth sending to another process.
_MIN_COST, _BATCH_COST = 256 << 10, 8 << 20


class ScannerLostError(MpiauditError):
    exit_code = 4


class _Job(NamedTuple):
    size: int
    name: str
    path: Path


def scan_tree(tree: Tree, *, kernels: bool, jobs: int | None) -> dict[str, File]:
    """Return the files by name. A binary with several hard links is read only once."""
    job_by_inode: dict[object, _Job] = {}
    first_names = {}
    for name, path in sorted(tree.files.items()):
        inode: object = path
        size = 0
        with suppress(OSError):
            stat = path.stat()
            inode, size = (stat.st_dev, stat.st_ino), stat.st_size
        first_names[name] = job_by_inode.setdefault(inode, _Job(size, name, path)).name
    batches = list(_make_batches(job_by_inode.values()))
    files = {file.path: file for file in _scan_all(batches, kernels, jobs)}
    for name, first in first_names.items():
        if name != first:
            # A script is scanned again, since its name decides whether it is a compiler wrapper.
            file = files[first] if files[first].contains_code else scan_file(tree.files[name], name)
            files[name] = file.model_copy(update={"path": name, "hard_link_to": first})
    return files


def _make_batches(jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
    """Put the largest files first, so that none keeps a single core busy at the end."""
    batch, cost = [], 0
    for job in sorted(jobs, reverse=True):
        batch.append(job)
        if (cost := cost + max(job.size, _MIN_COST)) >= _BATCH_COST:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch


def _scan_all(batches: list[list[_Job]], kernels: bool, jobs: int | None) -> list[File]:
    scan = partial(_scan_batch, kernels=kernels)
    workers = min(jobs or len(os.sched_getaffinity(0)), len(batches))
    # A daemon process, such as a worker in the caller's own pool, cannot have children.
    if workers < 2 or multiprocessing.current_process().daemon:
        return _collect(batches, map(scan, batches))
    # Any start method other than fork would run the calling script again.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _init_worker)
    try:
        return _collect(batches, pool.map(scan, batches))
    except BrokenExecutor:
        raise ScannerLostError(
            "a process that was reading files was killed, perhaps for lack of memory\n"
            "    Read fewer files at once with --jobs."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _collect(batches: list[list[_Job]], results: Iterable[list[File]]) -> list[File]:
    costs = list(accumulate(sum(max(job.size, _MIN_COST) for job in batch) for batch in batches))
    files, total = list[File](), sum(map(len, batches))
    shared = SharedFacts()
    for cost, scanned in zip(costs, results, strict=True):
        files += map(shared.share, scanned)
        report_progress("files", len(files), total, cost / costs[-1])
    return files


def _scan_batch(batch: list[_Job], *, kernels: bool) -> list[File]:
    files = [scan_file(job.path, job.name, kernels=kernels) for job in batch]
    # The CLI rarely collects garbage.
    gc.collect(0)
    return files


def _init_worker() -> None:
    """Leave terminal signals to the parent, and exit with it so that its locks are released."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
