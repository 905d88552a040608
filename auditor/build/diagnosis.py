"""Find, in a failed command's output, the line that says why."""

import re
import shutil
from collections import deque

from auditor.core.errors import TransientCause

DISK_FULL = "the disk is full. Free some space, or point MPIAUDIT_CACHE or --out elsewhere."
_OUT_OF_MEMORY = (
    "out of memory: a process was killed or refused memory. Use fewer --jobs or more --memory."
)
_KILLED = 137
_QUOTE_LIMIT = 400

_NO_SPACE = re.compile(r"[Nn]o space left on device|Disk quota exceeded|enough free space")
_EXHAUSTION = {
    DISK_FULL: _NO_SPACE,
    _OUT_OF_MEMORY: re.compile(
        r"Killed signal terminated program|internal compiler error: Killed"
        r"|unable to execute command: Killed|terminated with signal 9|died due to signal 9"
        r"|memory exhausted|Cannot allocate memory|(: o|^O)ut of memory|std::bad_alloc"
        r"|\*\*\* \[.*\] (Killed|Error 137)$"
    ),
}
_FAILED_WRITE = re.compile(r"\S.*: (No space left on device|Disk quota exceeded)")
_CAUSE = re.compile(
    r"(^|[\s:])(fatal |[Ff]atal )?(error|Error|ERROR) ?(#\d+\S*)?:"
    r"|^E: |^nvcc fatal|^ptxas (fatal|error)|^bwrap: |^FATAL: |^tar: |^patch: \*\*\*"
    r"|undefined reference to|multiple definition of|\bld(\.\w+)?: (?!NOTE|skip|.*in function)"
    r"|relocation truncated to fit|\*\*\* No rule to make target"
    r"|^Hunk #\d+ FAILED|can't find file to patch|previously applied\) patch"
)
# Upstream's scripts print these on builds that succeed, so they count only when nothing else does.
_WEAK_CAUSE = re.compile(r": (command )?not found$|Read-only file system|^\w+Error: ")
# gfortran gives the place on a line of its own, above the message.
_FORTRAN_PLACE = re.compile(r"\S+:\d+:\d+:")
_MAKE_GAVE_UP = re.compile(r"^make(\[\d+\])?: \*\*\* ")
_NO_CAUSE = re.compile(r"^checking |^libtool: (compile|link):|\b[Ww]arning: |^\s*\d+ \| ")


class Diagnosis:
    def __init__(self) -> None:
        self.has_lost_a_write = False
        self.transient: TransientCause | None = None
        self._exhaustion: tuple[str, str] | None = None
        self._cause: str | None = None
        self._weak_cause: str | None = None
        self._fortran_place = ""
        self._has_stopped = False
        self._last_lines: deque[str] = deque(maxlen=4)

    def read(self, line: str) -> None:
        # Most of a log is compile commands, which are long and say nothing of failure.
        if not line.strip() or (len(line) > 1000 and " -I" in line):
            return
        self.has_lost_a_write |= bool(_FAILED_WRITE.fullmatch(line))
        for reason, pattern in _EXHAUSTION.items():
            if not self._exhaustion and not line.startswith(" ") and pattern.search(line):
                self._exhaustion = reason, line
                self.transient = "disk-full" if pattern is _NO_SPACE else None
        if self._has_stopped:
            return
        self._last_lines.append(line)
        self._has_stopped = bool(_MAKE_GAVE_UP.match(line))
        if _FORTRAN_PLACE.fullmatch(line):
            self._fortran_place = line
        elif line.startswith("Warning: "):
            self._fortran_place = ""
        if _NO_CAUSE.search(line):
            return
        if not self._cause and _CAUSE.search(line):
            self._cause = f"{self._fortran_place} {line}".strip()
        if _WEAK_CAUSE.search(line):
            self._weak_cause = line

    def explain(self, status: int) -> str:
        if self._exhaustion:
            return _quoting(*self._exhaustion)
        if status == _KILLED:
            return _OUT_OF_MEMORY
        if cause := self._cause or self._weak_cause:
            return _quoting("the first error is", cause)
        if not self._last_lines:
            return f"exit status {status}, with no output"
        return _quoting(f"exit status {status}, after", *self._last_lines)


def cause_of(error: OSError) -> TransientCause | None:
    # By its text, because shutil gathers several errors into one that has no number.
    return "disk-full" if _NO_SPACE.search(str(error)) else None


def explain_os_error(error: OSError) -> str:
    said = str(error)
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
        _, target, first = error.args[0][0]
        said = first if target in first else f"{first}: {target!r}"
    return _quoting(DISK_FULL if cause_of(error) else "the host refused", said)


def _quoting(reason: str, *lines: str) -> str:
    return "\n    ".join([reason, *(line.strip()[:_QUOTE_LIMIT] for line in lines)])
