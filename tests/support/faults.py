"""Run mpiaudit in a subprocess, with a fault injected at a chosen moment or on a small disk."""

import ctypes
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import auditor.workflows.run  # noqa: F401  Imported once here, and not in each fork.
from auditor.cli.main import main
from tests.support.outcome import Outcome
from tests.support.workplace import sleeping, until

DEATHS = {"KILL": signal.SIGKILL, "TERM": signal.SIGTERM, "INT": signal.SIGINT}
_FORK = multiprocessing.get_context("fork")


class Command:
    """`fault` is called just before the first of Python's audit events that matches `at`."""

    def __init__(self, *arguments, at=None, fault=None, disk=None):
        self._out, self._err = (tempfile.TemporaryFile("a+") for _ in range(2))  # noqa: SIM115
        self._process = _FORK.Process(target=self._run, args=(arguments, at, fault, disk))
        self._process.start()
        self.pid = self._process.pid

    def _run(self, arguments, at, fault, disk):
        pending = [fault]

        def watch(event, details):
            is_file_event = event == "open" or event.startswith(("os.", "shutil."))
            if pending and is_file_event and re.search(at, " ".join(map(str, [event, *details]))):
                pending.pop()()

        if disk:
            disk.enter()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        sys.argv, sys.stdout, sys.stderr = ["mpiaudit", *map(str, arguments)], self._out, self._err
        if at:
            sys.addaudithook(watch)
        main()

    @property
    def err(self):
        return _read_text(self._err)

    def until(self, condition):
        until(lambda: condition() or not self._process.is_alive())
        assert self._process.is_alive(), self.err

    def send(self, number):
        os.kill(self.pid, number)

    def wait(self):
        self._process.join(120)
        outcome = Outcome(self._process.exitcode, _read_text(self._out), self.err)
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    def close(self):
        self._process.kill()
        self._process.join()
        self._out.close()
        self._err.close()


def _read_text(file):
    return os.pread(file.fileno(), 1 << 24, 0).decode()


@contextmanager
def commands():
    """Yield a function that starts a Command. All are killed when the block ends."""
    started = []

    def start(*arguments, **options):
        started.append(Command(*arguments, **options))
        return started[-1]

    try:
        yield start
    finally:
        for command in started:
            command.close()


def ending_as(signal_number):
    return -signal_number if signal_number == signal.SIGKILL else 130


class Gate:
    """A shell command that blocks until the test opens the gate."""

    def __init__(self):
        self._marker = f"600.{time.time_ns()}"
        self.line = f"sleep {self._marker} || true"

    def is_reached(self):
        return bool(sleeping(self._marker))

    def open(self):
        os.kill(int(*sleeping(self._marker)), signal.SIGKILL)


class Disk:
    def __init__(self, directory, holder):
        self.directory, self._holder = directory, Path(f"/proc/{holder}")
        self.view = self._holder / "root" / directory.relative_to("/")
        """The path at which the test sees the directory from outside its namespace."""

    def enter(self):
        cwd = Path.cwd()
        for kind in ("user", "mnt"):
            with (self._holder / "ns" / kind).open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        os.chdir(cwd)

    def fill(self):
        with suppress(OSError), (self.view / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 16))

    def free(self):
        (self.view / "filler").unlink()


@contextmanager
def small_disk(directory):
    """Yield a small tmpfs in private namespaces, so that mounting it does not need root."""
    directory.mkdir(exist_ok=True)
    script = 'mount -t tmpfs -o size=8m small "$0" && echo mounted && read _'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield Disk(directory, holder.pid)
