"""Where a command may write: never over an input, a run, a night or a sign-off record."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from auditor.cli.option_groups import Reports
from auditor.core.errors import UsageError
from auditor.core.model.signoff import read_record
from auditor.core.paths import StrPath, real_path
from auditor.core.run_directory import AUDIT, MEASUREMENT, is_run, is_run_file
from auditor.report.templating import PAGE_MARK
from auditor.workflows.matrix.history import NIGHT, NIGHTS

STANDARD_OUTPUT = Path("-")
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/[^/]+)/fd/\d+")
_MAX_LINKS, _OPENING_BYTES = 40, 4096
_REPORT = re.compile(
    rb'\A(\{\n "\$?schema": |## [A-Z]+: |# Suggested by mpiaudit|\Z)|<testsuites name="mpiaudit"|'
    + PAGE_MARK
)

InputPaths = Iterable[StrPath | None]


def check_destinations(reports: Reports, reads: InputPaths = (), **others: Path | None) -> None:
    """Before the work, which can take an hour. `reads` are the command's files and directories."""
    named = asdict(reports) | others
    inputs = {real_path(Path(each)) for each in reads if each}
    taken: dict[Path, str] = {}
    for option, path in named.items():
        if path is None:
            continue
        if path.is_dir():
            raise UsageError(f"{path} is a directory; name a file to write")
        if not (holder := next(p for p in path.absolute().parents if p.exists())).is_dir():
            raise UsageError(f"cannot write {path}: {holder} is not a directory")
        # /dev/stdout and /dev/stderr may lead to one terminal, which holds both.
        place = path if is_stream(path) else real_path(path)
        if not is_stream(path) and (what := next(_protections(place, inputs), None)):
            raise UsageError(f"--{option} would replace {what} {path}; name another file")
        if (first := taken.setdefault(place, option)) != option:
            raise UsageError(f"--{first} and --{option} name the same place")


def _protections(path: Path, inputs: set[Path]) -> Iterator[str]:
    """What the file is, if it must not be written."""
    if path.is_file():
        # A directory that is named as a baseline, a peer or evidence stands for one of these.
        stands_for_input = path.parent in inputs and path.name in (MEASUREMENT, f"{AUDIT}.gz")
        is_in_input = not inputs.isdisjoint(path.parents) and not _REPORT.search(_opening(path))
        if path in inputs or stands_for_input or is_in_input:
            yield "the input"
        if read_record(path) or (path.suffix == ".sig" and read_record(path.with_suffix(""))):
            yield "the sign-off record"
        nights = (each for each in path.parents[:2] if each.parent.name == NIGHTS)
        if any(os.path.lexists(night / NIGHT) for night in nights):
            yield "the night's file"
    for parent in path.parents:
        if is_run(parent) and is_run_file(path.relative_to(parent).parts[0]):
            yield "the run's file"


def _opening(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(_OPENING_BYTES)
    return b"unreadable"


def is_stream(path: Path) -> bool:
    """A rename would replace a device, a pipe or the shell's redirection, not write to it."""
    if path == STANDARD_OUTPUT or (path.exists() and not path.is_file()):
        return True
    for _ in range(_MAX_LINKS):
        if _DESCRIPTOR.fullmatch(str(path)):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


def with_saved_audits(paths: Iterable[StrPath]) -> list[Path]:
    """For arguments in which a directory may stand for the audit that it contains."""
    return [each for path in map(Path, paths) for each in (path, path / AUDIT)]


class Baselines:
    """`--baseline last.json --json last.json` keeps a result for next time, if it passes."""

    def __init__(self, paths: Iterable[str] | None, reports: Reports) -> None:
        self._reports, given = reports, list(map(Path, paths or ()))
        renewed = [
            path for path in given if reports.json and real_path(path) == real_path(reports.json)
        ]
        self.is_renewed = bool(renewed)
        self.inputs = with_saved_audits(path for path in given if path not in renewed)

    def reports(self, verdict: str) -> Reports:
        return replace(self._reports, json=None) if self.kept(verdict) else self._reports

    def kept(self, verdict: str) -> dict[str, Path | None]:
        """The line for the terminal that says why no JSON was written."""
        if not self.is_renewed or verdict == "pass":
            return {}
        return {"Baseline not renewed, since this did not pass": self._reports.json}
