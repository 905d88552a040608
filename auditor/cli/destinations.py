"""Stop commands from overwriting an input, a run, a night or a sign-off record."""

import os
import re
from collections.abc import Iterable, Sequence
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
_MAX_LINKS, _HEAD_BYTES = 40, 4096
# The start of an empty file, or of any report that mpiaudit writes.
_REPORT_START = re.compile(
    rb'\A(\{\n "\$?schema": |## [A-Z]+: |# Suggested by mpiaudit|\Z)|<testsuites name="mpiaudit"|'
    rb'\A\{\n "components": \[\n  \{\n   "bom-ref": "install:|' + PAGE_MARK
)


def check_destinations(
    reports: Reports,
    inputs: Iterable[StrPath | None] = (),
    trees: Sequence[Path | None] = (),
    **extra: Path | None,
) -> None:
    """Refuse bad output paths before the work starts. `extra` maps more options to paths.

    `trees` are files or directories that the command copies or creates as a whole.
    """
    real_inputs = {real_path(Path(path)) for path in inputs if path}
    option_by_target: dict[Path, str] = {}
    for option, path in (asdict(reports) | extra).items():
        if path is None:
            continue
        for tree in filter(None, trees):
            if real_path(path).is_relative_to(real_path(tree)):
                raise UsageError(f"--{option} must be outside {tree}")
        if path.is_dir():
            raise UsageError(f"{path} is a directory; name a file to write")
        if not (ancestor := next(p for p in path.absolute().parents if p.exists())).is_dir():
            raise UsageError(f"cannot write {path}: {ancestor} is not a directory")
        # /dev/stdout and /dev/stderr may both be used, even if they lead to the same terminal.
        target = path if is_stream(path) else real_path(path)
        if not is_stream(path) and (role := _protected_role(target, real_inputs)):
            raise UsageError(f"--{option} would replace {role} {path}; name another file")
        if (first := option_by_target.setdefault(target, option)) != option:
            raise UsageError(f"--{first} and --{option} name the same place")


def _protected_role(path: Path, inputs: set[Path]) -> str | None:
    """Describe the file if it must not be written, and return None if it may be."""
    if path.is_file():
        # These files are read when their directory is given as a baseline, a peer or evidence.
        is_saved_result = path.parent in inputs and path.name in (MEASUREMENT, f"{AUDIT}.gz")
        is_in_input = not inputs.isdisjoint(path.parents) and not _is_report(path)
        if path in inputs or is_saved_result or is_in_input:
            return "the input"
        if read_record(path) or (path.suffix == ".sig" and read_record(path.with_suffix(""))):
            return "the sign-off record"
        nights = (parent for parent in path.parents[:2] if parent.parent.name == NIGHTS)
        if any(os.path.lexists(night / NIGHT) for night in nights):
            return "the night's file"
    for parent in path.parents:
        if is_run(parent) and is_run_file(path.relative_to(parent).parts[0]):
            return "the run's file"
    return None


def _is_report(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return bool(_REPORT_START.search(stream.read(_HEAD_BYTES)))
    return False


def is_stream(path: Path) -> bool:
    """Detect devices, pipes and redirections, which must be written to, not renamed over."""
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
    """Return each path and the audit that would be read from it if it is a directory."""
    return [file for path in map(Path, paths) for file in (path, path / AUDIT)]


class Baselines:
    """Handles `--baseline last.json --json last.json`, which renews the baseline on a pass."""

    def __init__(self, paths: Iterable[str] | None, reports: Reports) -> None:
        self._reports, baselines = reports, list(map(Path, paths or ()))
        renewed = [p for p in baselines if reports.json and real_path(p) == real_path(reports.json)]
        self.is_renewed = bool(renewed)
        self.inputs = with_saved_audits(path for path in baselines if path not in renewed)

    def reports_to_write(self, verdict: str) -> Reports:
        return replace(self._reports, json=None) if self.notice(verdict) else self._reports

    def notice(self, verdict: str) -> dict[str, Path | None]:
        """Return the labelled path that explains why no JSON was written, if none was."""
        if not self.is_renewed or verdict == "pass":
            return {}
        return {"Baseline not renewed, since this did not pass": self._reports.json}
