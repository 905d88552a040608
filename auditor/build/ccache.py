"""ccache for a build's `make`, with one store for each toolchain.

It is reached through PATH and never through CC, which configure would copy into mpicc.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from auditor.build.cache import cache_entry
from auditor.build.engines.base import Container, Image
from auditor.build.log import BuildLog
from auditor.build.steps import BUILD_DIR, KERNEL_LAUNCHER, Command
from auditor.core.files import tree_digest, value_digest
from auditor.core.model.provenance import CcacheRecord
from auditor.spec.toolchain import Toolchain

STORE_DIR = f"{BUILD_DIR}/ccache-store"
MAX_STORE_BYTES = 2_000_000_000
_PROGRAM = "/usr/bin/ccache"
_LINKS, _RESULTS, _KERNELS = "ccache-links", "ccache-results", "kernel-sources"


@dataclass(frozen=True)
class Ccache:
    store: Path
    image: Image
    work: Path
    renews: bool

    def around(self, command: Command) -> Command:
        if command.argv[0] != "make":
            return command
        settings = {
            "PATH": f"{BUILD_DIR}/{_LINKS}:{self.image.path}",
            KERNEL_LAUNCHER: f"env CCACHE_EXTRAFILES={BUILD_DIR}/{_LINKS}/{_KERNELS} {_PROGRAM}",
            "CCACHE_DIR": STORE_DIR,
            "CCACHE_TEMPDIR": "/tmp",
            "CCACHE_MAXSIZE": "0",
            "CCACHE_STATSLOG": f"{BUILD_DIR}/{_LINKS}/{_RESULTS}",
            # hipcc takes flags from its environment, which ccache would not notice.
            "CCACHE_COMPILERCHECK": f"string:{value_digest(dict(command.env))}",
            **({"CCACHE_RECACHE": "1"} if self.renews else {}),
        }
        return replace(command, env={**command.env, **settings})

    def collect(self, container: Container, deadline: float | None) -> CcacheRecord:
        # Another build may be writing the same objects, and to lose some fails nothing.
        with suppress(OSError):
            container.collect(STORE_DIR, deadline=deadline)
        container.collect(f"{BUILD_DIR}/{_LINKS}", deadline=deadline)
        record = CcacheRecord(version=self.image.packages["ccache"])
        # ccache writes this file from 4.4.
        with suppress(FileNotFoundError):
            results = Counter((self.work / _LINKS / _RESULTS).read_bytes().splitlines())
            record.hits = results[b"direct_cache_hit"] + results[b"preprocessed_cache_hit"]
            record.misses = results[b"cache_miss"] + results[b"recache"]
        return record


@contextmanager
def ccache_for(
    toolchain: Toolchain, image: Image, work: Path, log: BuildLog, *, renew: bool
) -> Iterator[Ccache | None]:
    if "ccache" not in image.packages:
        yield None
        return
    (work / _LINKS).mkdir()
    (work / _LINKS / _KERNELS).write_text(_kernel_sources_digest(work))
    for compiler in {toolchain.compilers.cc, toolchain.compilers.cxx}:
        if "/" not in compiler:
            (work / _LINKS / compiler).symlink_to(_PROGRAM)
    key, told = value_digest(image.identity), f"objects compiled in {toolchain.name}"
    with cache_entry("ccache", key, lambda _: None, log, description=told) as store:
        trim(store, MAX_STORE_BYTES)
        yield Ccache(store, image, work, renew)


def _kernel_sources_digest(work: Path) -> str:
    """ccache sees one of a GPU compiler's passes, and would miss an edit that only another sees."""
    patches = (path.read_bytes() for path in sorted(work.glob("patches/*")))
    of_yaksa = [patch.hex() for patch in patches if b"yaksa" in patch]
    return value_digest([tree_digest(work / "mpich/modules/yaksa"), *of_yaksa])


def trim(store: Path, most_bytes: int) -> None:
    """The least recently used go. In Docker, ccache's own clean-up would see only a copy."""
    files = []
    for path in store.rglob("*"):
        # Another build may be at work in it.
        with suppress(FileNotFoundError):
            if path.is_file():
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    kept = 0
    for _, size, path in sorted(files, reverse=True):
        kept += size
        if kept > most_bytes:
            path.unlink(missing_ok=True)
