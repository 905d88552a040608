"""Run the installed mpiaudit command as one account, with one engine, in one directory."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker

from tests.support.engines import Account
from tests.support.outcome import Outcome

MPIAUDIT = Path(sys.executable).with_name("mpiaudit")


@dataclass
class Workplace:
    engine: str
    account: Account
    address: str | None
    directory: Path
    env: dict

    @property
    def cache(self):
        return self.directory / "cache"

    @property
    def runs(self):
        return self.directory / "out/tiny"

    @property
    def log(self):
        return (self.runs / "latest/logs/build.log").read_text()

    @property
    def client(self):
        return docker.APIClient(self.address)

    def write(self, name, text):
        (self.directory / name).write_text(text)

    def start(self, *argv):
        # A shell's background jobs inherit SIGINT as ignored.
        env_prefix = ["env", "--default-signal", f"--chdir={self.directory}"]
        return subprocess.Popen(
            [*self.account.enter, *env_prefix, *argv],
            env=os.environ | self.account.env | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *argv):
        process = self.start(*argv)
        out, err = process.communicate(timeout=600)
        return Outcome(process.returncode, out, err)

    def mpiaudit(self, *arguments):
        return self.run(MPIAUDIT, *arguments)

    def build(self, *arguments, before=None):
        return self.mpiaudit(*_build_arguments(arguments, before))

    @contextmanager
    def building(self, marker, *arguments, before=None):
        """Yield the command once `sleep MARKER` runs."""
        with self.start(MPIAUDIT, *_build_arguments(arguments, before)) as process:
            try:
                while not sleeping(marker):
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.1)
                yield process
            finally:
                process.terminate()

    def leftovers(self):
        """List the engine's containers, volumes and untagged images, whoever created them."""
        if not self.address:
            return []
        images = [i for i in self.client.images() if not i["RepoTags"] or "<none>" in str(i)]
        volumes = self.client.volumes()["Volumes"] or []
        return [*self.client.containers(all=True), *volumes, *images]


def _build_arguments(arguments, before):
    script = ["--set", f"mpich.configure_args=[{json.dumps(f'BEFORE={before}')}]"] if before else []
    return ["build", "--variant=tiny.yaml", "--out=out", "--json=-", *script, *arguments]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sleeping(marker):
    pids = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if command_line.read_bytes().startswith(f"sleep\0{marker}".encode()):
                pids.append(command_line.parent.name)
    return pids
