"""Find the line of a failed command's output that explains the failure."""

import re
import shutil
from collections import deque

from auditor.core.errors import TransientCause

DISK_FULL = "the disk is full. Free some space, or point MPIAUDIT_CACHE or --out elsewhere."
_OUT_OF_MEMORY = (
    "out of memory: a process was killed or refused memory. Use fewer --jobs or more --memory."
)
_SIGKILL_STATUS = 137
_MAX_QUOTE_LENGTH = 400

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
# Upstream's scripts also print these in successful builds, so they are only a last resort.
_WEAK_CAUSE = re.compile(r": (command )?not found$|Read-only file system|^\w+Error: ")
# gfortran prints the location on a line of its own, above the message.
_FORTRAN_LOCATION = re.compile(r"\S+:\d+:\d+:")
_MAKE_STOPPED = re.compile(r"^make(\[\d+\])?: \*\*\* ")
_NOISE = re.compile(r"^checking |^libtool: (compile|link):|\b[Ww]arning: |^\s*\d+ \| ")


class Diagnosis:
    def __init__(self) -> None:
        self.has_failed_write = False
        self.transient: TransientCause | None = None
        self._exhaustion: tuple[str, str] | None = None
        self._cause: str | None = None
        self._weak_cause: str | None = None
        self._fortran_location = ""
        self._has_make_stopped = False
        self._last_lines: deque[str] = deque(maxlen=4)

    def read(self, line: str) -> None:
        # Most of a log is compile commands, which are long and never explain a failure.
        if not line.strip() or (len(line) > 1000 and " -I" in line):
            return
        self.has_failed_write |= bool(_FAILED_WRITE.fullmatch(line))
        for reason, pattern in _EXHAUSTION.items():
            if not self._exhaustion and not line.startswith(" ") and pattern.search(line):
                self._exhaustion = reason, line
                self.transient = "disk-full" if pattern is _NO_SPACE else None
        if self._has_make_stopped:
            return
        self._last_lines.append(line)
        self._has_make_stopped = bool(_MAKE_STOPPED.match(line))
        if _FORTRAN_LOCATION.fullmatch(line):
            self._fortran_location = line
        elif line.startswith("Warning: "):
            self._fortran_location = ""
        if _NOISE.search(line):
            return
        if not self._cause and _CAUSE.search(line):
            self._cause = f"{self._fortran_location} {line}".strip()
        if _WEAK_CAUSE.search(line):
            self._weak_cause = line

    def explain(self, status: int) -> str:
        if self._exhaustion:
            return _with_quotes(*self._exhaustion)
        if status == _SIGKILL_STATUS:
            return _OUT_OF_MEMORY
        if cause := self._cause or self._weak_cause:
            return _with_quotes("the first error is", cause)
        if not self._last_lines:
            return f"exit status {status}, with no output"
        return _with_quotes(f"exit status {status}, after", *self._last_lines)


def cause_of(error: OSError) -> TransientCause | None:
    # The text is matched because shutil merges several errors into one that has no errno.
    return "disk-full" if _NO_SPACE.search(str(error)) else None


def explain_os_error(error: OSError) -> str:
    message = str(error)
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
        _, target, first_error = error.args[0][0]
        message = first_error if target in first_error else f"{first_error}: {target!r}"
    return _with_quotes(DISK_FULL if cause_of(error) else "a system call failed", message)


def _with_quotes(reason: str, *lines: str) -> str:
    return "\n    ".join([reason, *(line.strip()[:_MAX_QUOTE_LENGTH] for line in lines)])
