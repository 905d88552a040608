"""Run configure steps, keep their logs, and find the options that no script recognised."""

import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from auditor.build.engines.base import Container
from auditor.build.log import BuildLog, PhaseError
from auditor.build.process import DeadlineError
from auditor.build.steps import BUILD_DIR, Command, Step
from auditor.build.workspace import run_step
from auditor.core.errors import BuildError
from auditor.core.model.provenance import StepRecord

# Each script that ran left a config.log next to it. The scripts are collected too, because a
# patch or autogen may have changed them.
_LIST_LOGS_AND_SCRIPTS = f"""
find {BUILD_DIR} -type f -name config.log | while read -r log; do
  ls -d "$log" "${{log%/*}}/configure" 2>/dev/null
done
"""
_COLLECT_LOGS_TIMEOUT = 60
_OPTION = re.compile(r"--(with|enable|disable)(?:out)?-([\w.+-]+)")
# --help is not enough, because a script may read a variable that it never declared.
_VARIABLE = re.compile(rb"\b(?:with|enable)_\w+")


@dataclass
class ConfigureRunner:
    work: Path
    unknown_options: list[str] = field(default_factory=list)
    _seen_scripts: set[Path] = field(default_factory=set)

    def run(self, container: Container, step: Step, jobs: int, log: BuildLog) -> StepRecord:
        try:
            record = run_step(container, step, jobs, log)
        except (PhaseError, DeadlineError):
            with suppress(BuildError, DeadlineError, OSError):
                self._collect(container, time.monotonic() + _COLLECT_LOGS_TIMEOUT)
            raise
        scripts = {p for p in self._collect(container, log.deadline) if p.name == "configure"}
        new_scripts = filter(Path.is_file, scripts - self._seen_scripts)
        self.unknown_options += _unknown_options(step.command.argv, new_scripts)
        self._seen_scripts = scripts
        return record

    def copy_logs(self, directory: Path) -> None:
        for path in self.work.rglob("config.log"):
            copy = directory / path.relative_to(self.work)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    def _collect(self, container: Container, deadline: float | None) -> list[Path]:
        lines: list[str] = []
        container.run(Command(("sh", "-c", _LIST_LOGS_AND_SCRIPTS)), lines.append, deadline)
        paths = [line for line in lines if line.startswith(BUILD_DIR)]
        container.collect(*paths, deadline=deadline)
        return [self.work / Path(path).relative_to(BUILD_DIR) for path in paths]


def _unknown_options(arguments: Sequence[str], scripts: Iterable[Path]) -> list[str]:
    known = {name.decode() for path in scripts for name in _VARIABLE.findall(path.read_bytes())}
    unknown = []
    for argument in arguments:
        if match := _OPTION.match(argument):
            verb = match[1].replace("disable", "enable")
            if re.sub("[-+.]", "_", f"{verb}_{match[2]}") not in known:
                unknown.append(argument)
    return unknown
