"""Find the build logs, and read each."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from auditor.errors import UsageError
from auditor.formats.commands import LONGEST_LINE
from auditor.formats.compression import DAMAGE, check_zstd_is_complete, decompressed
from auditor.inventory.facts import File
from auditor.inventory.inputs import Tree, as_text, walk
from auditor.inventory.log_facts import Log
from auditor.inventory.scan import unreadable
from auditor.units import format_size

_COMPRESSED = r"(\.(gz|bz2|xz|zst))?"
_IN_A_FOLDER = re.compile(rf".*(\.log|spack-build-out\.txt){_COMPRESSED}")
_SPACKS_OWN = re.compile(rf"(.*/)?\.spack/(spack-build-out\.txt|.*/config\.log){_COMPRESSED}")
MOST_TEXT, MOST_LINES = 1_000_000_000, 10_000_000
_CHUNK, _LAST_BYTES = 1 << 20, 1000
# UTF-16 and UTF-32, or the zeros that a lost write leaves. A stray NUL does no harm.
_NOT_TEXT = re.compile(rb"(?:\0[^\0]?){8}")
# An editor may drop the last newline, so these count as complete lines without one.
_LAST_LINE = re.compile(
    rb"((\A|[\r\n])(\s|\x1b\[[\d;?]*[A-Za-z]|\x1a)*|[$#%>] |Leaving directory .*'"
    rb"|Built target \S+|configure: exit \d+| -o \S+\.(so[.\d]*|l?a))\Z"
)

Logs = tuple[list[Log], list[File]]
"""Those that were read, and those that could not be."""


def named_logs(paths: Sequence[Path]) -> Logs:
    found: dict[str, Path] = {}
    for path in paths:
        if path.is_file():
            found[as_text(path.name if as_text(path.name) not in found else path)] = path
            continue
        inside = {k: v for k, v in sorted(walk(path).files.items()) if _IN_A_FOLDER.fullmatch(k)}
        if not inside:
            raise UsageError(f"{path} holds no *.log or spack-build-out.txt; name the log itself")
        found |= {f"{as_text(path.resolve().name)}/{name}": each for name, each in inside.items()}
    return _read_all(found)


def spack_logs(trees: Sequence[Tree]) -> Logs:
    """Those that Spack keeps in a prefix. Only the first prefix's files keep their names."""
    files = {name: path for tree in reversed(trees) for name, path in tree.files.items()}
    return _read_all({name: files[name] for name in sorted(files) if _SPACKS_OWN.fullmatch(name)})


def _read_all(paths: dict[str, Path]) -> Logs:
    if not paths:
        return [], []
    from auditor.inventory.log_reader import read_log

    logs, unread = [], []
    for name, path in paths.items():
        try:
            is_cut_short = _check(path)
            log = read_log(name, _lines(path))
        except (OSError, *DAMAGE) as error:
            unread.append(unreadable(name, error))
            continue
        logs.append(log.model_copy(update={"is_cut_short": is_cut_short}))
        if is_cut_short:
            unread.append(unreadable(name, EOFError("it is cut short in the middle of a line")))
    return logs, unread


def _check(path: Path) -> bool:
    """Refuse a log before it is parsed, which takes far longer. Return whether it is cut short."""
    too_large = OSError(f"it has over {format_size(MOST_TEXT)} or {MOST_LINES:,} lines")
    if path.stat().st_size > MOST_TEXT:
        raise too_large
    size, lines, end = 0, 0, b""
    with path.open("rb") as stream:
        check_zstd_is_complete(stream)
        for chunk in iter(partial(decompressed(stream).read, _CHUNK), b""):
            size, lines = size + len(chunk), lines + max(chunk.count(b"\n"), chunk.count(b"\r"))
            if size > MOST_TEXT or lines > MOST_LINES:
                raise too_large
            if b"\0" in chunk and _NOT_TEXT.search(chunk):
                raise OSError("it is not UTF-8 text, or has a hole in it; save it as UTF-8")
            end = (end + chunk[-_LAST_BYTES:])[-_LAST_BYTES:]
    return not _LAST_LINE.search(end)


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as stream:
        text = io.TextIOWrapper(decompressed(stream), "utf-8-sig", errors="backslashreplace")
        yield from iter(partial(text.readline, LONGEST_LINE), "")
