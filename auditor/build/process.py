"""Run a host process so that neither it nor its descendants outlive the call."""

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
# Long enough for mmdebstrap to delete a partial root of several gigabytes.
_STOP_TIMEOUT = 60
_CAPTURE_TIMEOUT = 60
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

# This watchdog script does the job of `_stop` if mpiaudit gets SIGKILL, which closes the script's
# stdin. Its descriptor 1 is the read end of the command's output pipe.
_WATCHDOG = 'read _; kill -TERM "-$0"; timeout "$1" cat <&1 >/dev/null || kill -KILL "-$0"'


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
    seconds_to_stop: float = _STOP_TIMEOUT,
) -> int:
    """Pass each output line to `on_line`, and return the exit status as a shell reports it.

    `deadline` is a `time.monotonic` value.
    """
    with ExitStack() as stack:
        # An interrupt between starting and supervising the process would leave it running.
        with _defer_interrupts():
            process = stack.enter_context(_start(argv, env or {}))
            assert process.stdout is not None
            output = process.stdout.fileno()
            stack.enter_context(_supervise(process.pid, output, seconds_to_stop))
        for line in split_lines(_read_chunks(output, deadline)):
            on_line(line)
        status = _wait(process, deadline)
    return status if status >= 0 else 128 - status


def capture_output(argv: Sequence[str | Path]) -> tuple[int, str]:
    """Run a quick command, and return its exit status and its output as one line."""
    lines: list[str] = []
    try:
        status = run(argv, lines.append, time.monotonic() + _CAPTURE_TIMEOUT)
    except DeadlineError:
        return 1, f"no answer in {_CAPTURE_TIMEOUT} s"
    return status, " ".join(" ".join(lines).split())


def untar_command(archive: Path, directory: Path) -> list[str | Path]:
    """Return the tar command. --no-unquote keeps backslashes in the directory's name literal."""
    return ["tar", "--no-unquote", "-xf", archive, "-C", directory, "--no-same-owner"]


def split_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Split output into lines, and strip the colours that engines add even without a terminal."""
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


def _read_chunks(output: int, deadline: float | None) -> Iterator[bytes]:
    while True:
        timeout = None if deadline is None else deadline - time.monotonic()
        is_late = timeout is not None and timeout <= 0
        if is_late or not select.select([output], [], [], timeout)[0]:
            raise DeadlineError
        if not (chunk := os.read(output, 1 << 16)):
            return
        yield chunk


def _wait(process: subprocess.Popen[bytes], deadline: float | None) -> int:
    """Wait for the exit: a process that redirected its output still runs after the pipe closes."""
    try:
        return process.wait(None if deadline is None else deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        raise DeadlineError from None


@contextmanager
def _supervise(group: int, output: int, seconds_to_stop: float) -> Iterator[None]:
    """Stop the process group if the block raises, or if mpiaudit is killed during it.

    An orphan would keep writing into the directory that the next run fills.
    """
    try:
        with subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(group), str(seconds_to_stop)],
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
        _stop(group, output, seconds_to_stop)
        raise


def _stop(group: int, output: int, seconds_to_stop: float) -> None:
    """Signal the group, and wait until its last descendant, in any group, has closed the pipe."""
    for number, seconds in ((signal.SIGTERM, seconds_to_stop), (signal.SIGKILL, _STOP_TIMEOUT)):
        with suppress(ProcessLookupError):
            os.killpg(group, number)
        with suppress(DeadlineError):
            for _ in _read_chunks(output, time.monotonic() + seconds):
                pass
            return
