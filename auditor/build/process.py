"""Run a host process so that nothing of it outlives the call."""

import os
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from auditor.core.errors import BuildError

OnLine = Callable[[str], None]
# Long enough for mmdebstrap to delete a half-made root of several gigabytes.
_SECONDS_TO_CLEAN_UP = 60
_SECONDS_TO_ANSWER = 60
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

# What `_stop` does, for when we are killed outright. Its input closes then, and its descriptor 1
# is the end of the pipe from which we were reading.
_STOP_ORPHANS = 'read _; kill -TERM "-$0"; timeout "$1" cat <&1 >/dev/null || kill -KILL "-$0"'


class DeadlineError(Exception):
    """The time ran out, and the process has been stopped."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def run(
    argv: Sequence[str | Path],
    on_line: OnLine,
    deadline: float | None = None,
    env: Mapping[str, str] | None = None,
    *,
    seconds_to_stop: float = _SECONDS_TO_CLEAN_UP,
) -> int:
    """Hand over each line of output and return the exit status, as a shell would give it.

    `deadline` is on the clock of `time.monotonic`.
    """
    with ExitStack() as stack:
        # An interrupt between starting and supervising the process would leave it running.
        with _defer_interrupts():
            process = stack.enter_context(_start(argv, env or {}))
            assert process.stdout is not None
            output = process.stdout.fileno()
            stack.enter_context(_supervise(process.pid, output, seconds_to_stop))
        for line in lines_of(_chunks(output, deadline)):
            on_line(line)
        status = _wait(process, deadline)
    return status if status >= 0 else 128 - status


def capture_output(argv: Sequence[str | Path]) -> tuple[int, str]:
    """The status of a command that should be quick, and its output as one line."""
    lines: list[str] = []
    try:
        status = run(argv, lines.append, time.monotonic() + _SECONDS_TO_ANSWER)
    except DeadlineError:
        return 1, f"no answer in {_SECONDS_TO_ANSWER} s"
    return status, " ".join(" ".join(lines).split())


def untar(archive: Path, directory: Path) -> list[str | Path]:
    """tar would take a backslash in the directory's name for an escape."""
    return ["tar", "--no-unquote", "-xf", archive, "-C", directory, "--no-same-owner"]


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """As plain text: engines colour what goes to standard error, terminal or not."""
    unfinished = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from (_COLOUR.sub("", line.decode(errors="replace")) for line in lines)
    if unfinished:
        yield _COLOUR.sub("", unfinished.decode(errors="replace"))


def _start(argv: Sequence[str | Path], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "LC_ALL": "C", **env},
            start_new_session=True,
        )
    except FileNotFoundError:
        raise BuildError(f"{argv[0]} is not installed") from None


@contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Run signal handlers only after the block. A signal mask would be inherited by children."""
    pending: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    try:
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if is_main_thread and callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, lambda received, _: pending.append(received))
            yield
    finally:
        for received in pending:
            signal.raise_signal(received)


def _chunks(output: int, deadline: float | None) -> Iterator[bytes]:
    while True:
        left = None if deadline is None else deadline - time.monotonic()
        if (left is not None and left <= 0) or not select.select([output], [], [], left)[0]:
            raise DeadlineError
        if not (chunk := os.read(output, 1 << 16)):
            return
        yield chunk


def _wait(process: subprocess.Popen[bytes], deadline: float | None) -> int:
    """One that has sent its output elsewhere still runs when the pipe closes."""
    try:
        return process.wait(None if deadline is None else deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        raise DeadlineError from None


@contextmanager
def _supervise(group: int, output: int, patience: float) -> Iterator[None]:
    """Stop the process group if the block raises, or if mpiaudit is killed during it.

    An orphan would keep writing into the directory that the next run fills.
    """
    try:
        with subprocess.Popen(
            ["/bin/sh", "-c", _STOP_ORPHANS, str(group), str(patience)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        ) as watchdog:
            try:
                yield
            finally:
                watchdog.kill()
    except BaseException:
        _stop(group, output, patience)
        raise


def _stop(group: int, output: int, patience: float) -> None:
    """The pipe closes when the last descendant is gone, whichever group it has joined."""
    for signal_number, seconds in (
        (signal.SIGTERM, patience),
        (signal.SIGKILL, _SECONDS_TO_CLEAN_UP),
    ):
        with suppress(ProcessLookupError):
            os.killpg(group, signal_number)
        with suppress(DeadlineError):
            for _ in _chunks(output, time.monotonic() + seconds):
                pass
            return
