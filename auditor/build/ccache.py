"""Run a build's `make` through ccache, with one store per toolchain.

ccache is put on PATH and never in CC, because configure would copy CC into mpicc.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from auditor.build.cache import cache_entry
from auditor.build.engines.base import Container
from auditor.build.image import Image
from auditor.build.log import BuildLog
from auditor.build.recipes.mpich import YAKSA_DIRECTORIES
from auditor.build.steps import BUILD_DIR, KERNEL_LAUNCHER, Command
from auditor.core.files import tree_digest, value_digest
from auditor.core.model.provenance import CcacheRecord
from auditor.spec.toolchain import Toolchain

STORE_DIR = f"{BUILD_DIR}/ccache-store"
MAX_STORE_BYTES = 2_000_000_000
_LINKS, _STATS_LOG, _KERNEL_DIGEST = "ccache-links", "ccache-results", "kernel-sources"


@dataclass(frozen=True)
class Ccache:
    store: Path
    image: Image
    work: Path
    recache: bool

    def wrap(self, command: Command) -> Command:
        links = f"{BUILD_DIR}/{_LINKS}"
        settings = {
            "PATH": f"{links}:{self.image.path}",
            KERNEL_LAUNCHER: f"env CCACHE_EXTRAFILES={links}/{_KERNEL_DIGEST} {self.image.ccache}",
            "CCACHE_DIR": STORE_DIR,
            "CCACHE_TEMPDIR": "/tmp",
            "CCACHE_MAXSIZE": "0",
            "CCACHE_STATSLOG": f"{links}/{_STATS_LOG}",
            # hipcc takes flags from its environment, which ccache would not notice.
            "CCACHE_COMPILERCHECK": f"string:{value_digest(dict(command.env))}",
        }
        if self.recache:
            settings["CCACHE_RECACHE"] = "1"
        return replace(command, env={**command.env, **settings})

    def collect(self, container: Container, deadline: float | None) -> CcacheRecord:
        # Another build may be writing the same objects. Losing some is harmless.
        with suppress(OSError):
            container.collect(STORE_DIR, deadline=deadline)
        container.collect(f"{BUILD_DIR}/{_LINKS}", deadline=deadline)
        record = CcacheRecord(version=self.image.all_packages["ccache"].split()[0])
        # Only ccache 4.4 and later write this file.
        with suppress(FileNotFoundError):
            results = Counter((self.work / _LINKS / _STATS_LOG).read_bytes().splitlines())
            record.hits = results[b"direct_cache_hit"] + results[b"preprocessed_cache_hit"]
            record.misses = results[b"cache_miss"] + results[b"recache"]
        return record


@contextmanager
def open_ccache(
    toolchain: Toolchain, image: Image, work: Path, log: BuildLog, *, renew: bool
) -> Iterator[Ccache | None]:
    if not image.ccache:
        yield None
        return
    (work / _LINKS).mkdir()
    (work / _LINKS / _KERNEL_DIGEST).write_text(_kernel_sources_digest(work))
    for compiler in {toolchain.compilers.cc, toolchain.compilers.cxx}:
        if "/" not in compiler:
            (work / _LINKS / compiler).symlink_to(image.ccache)
    key, description = value_digest(image.identity), f"objects compiled in {toolchain.name}"
    with cache_entry("ccache", key, lambda _: None, log, description=description) as store:
        trim(store, MAX_STORE_BYTES)
        yield Ccache(store, image, work, renew)


def _kernel_sources_digest(work: Path) -> str:
    """Hash yaksa's sources, because ccache sees only one of a GPU compiler's passes."""
    patches = (path.read_bytes() for path in sorted(work.glob("patches/*")))
    yaksa_patches = [patch.hex() for patch in patches if b"yaksa" in patch]
    trees = (work / "mpich" / path for path in YAKSA_DIRECTORIES)
    return value_digest([*(tree_digest(tree) for tree in trees if tree.is_dir()), *yaksa_patches])


def trim(store: Path, max_bytes: int) -> None:
    """Remove the least recently used objects. In Docker, ccache itself would trim only a copy."""
    files = []
    for path in store.rglob("*"):
        # Another build may be changing the store.
        with suppress(FileNotFoundError):
            if path.is_file():
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > max_bytes:
            path.unlink(missing_ok=True)
