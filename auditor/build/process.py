"""Run a host process so that nothing of it outlives the call."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from auditor.errors import BuildError

OnLine = Callable[[str], None]
# Long enough for mmdebstrap to delete a half-made root of several gigabytes.
_SECONDS_TO_CLEAN_UP = 60


class DeadlineError(Exception):
    """The time ran out, and the process has been stopped."""


def run(
    argv: Sequence[str | Path],
    on_line: OnLine,
    deadline: float | None = None,
    env: Mapping[str, str] | None = None,
) -> int:
    """Hand over each line of output and return the exit status, as a shell would give it.

    `deadline` is on the clock of `time.monotonic`.
    """
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "LC_ALL": "C", **(env or {})},
            start_new_session=True,
        )
    except FileNotFoundError:
        raise BuildError(f"{argv[0]} is not installed") from None
    with process:
        assert process.stdout is not None
        output = process.stdout.fileno()
        try:
            for line in _lines(output, deadline):
                on_line(line)
            status = process.wait()
        except BaseException:
            _stop(process.pid, output)
            raise
    return status if status >= 0 else 128 - status


def _lines(output: int, deadline: float | None) -> Iterator[str]:
    unfinished = b""
    while True:
        left = None if deadline is None else deadline - time.monotonic()
        if (left is not None and left <= 0) or not select.select([output], [], [], left)[0]:
            raise DeadlineError
        chunk = os.read(output, 1 << 16)
        if not chunk:
            break
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines)
    if unfinished:
        yield unfinished.decode(errors="replace")


def _stop(group: int, output: int) -> None:
    """The pipe closes when the last descendant is gone, whichever group it has joined."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(group, signal_number)
        with suppress(DeadlineError):
            for _ in _lines(output, time.monotonic() + _SECONDS_TO_CLEAN_UP):
                pass
            return
