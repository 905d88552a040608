"""A build in a daemon: a volume for each folder, and a container for each command."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from auditor.build import process
from auditor.build.cache import cache_folder, claimed, lock_file, locking, remove_tree
from auditor.build.engines.base import EngineOptions, Image, isolated
from auditor.build.engines.docker import transfer
from auditor.build.engines.docker.belongings import (
    NOTE,
    OURS,
    RUN_LABEL,
    Belongings,
    remove_container,
)
from auditor.build.engines.docker.daemon import Client, Daemon
from auditor.build.steps import Command
from auditor.errors import EngineError

KIND = "containers"
_CPU_PERIOD = 100_000
_SECONDS_TO_STOP = 120
# Two pipes would reach the log out of order.
_ONE_PIPE = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh"]
_FERRY = PurePosixPath("/mpiaudit")


@dataclass
class Volumes:
    daemon: Daemon
    image: Image
    folders: Mapping[str, Path]
    options: EngineOptions
    run_id: str
    _is_filled: bool = False
    _started: int = 0

    def run(self, command: Command, on_line: process.OnLine, deadline: float | None = None) -> int:
        self._fill(deadline)
        self._started += 1
        name = self._name(f"step{self._started}")

        def attend(client: Client) -> int:
            mounts = {str(index): inside for index, inside in enumerate(self.folders)}
            self._create(client, name, command, mounts, self._confinement())
            # Before the start, and not through the logs, which depend on the site's log driver.
            output = client.attach(name, stream=True)
            client.start(name)
            for line in process.lines_of(output):
                on_line(line)
            status = int(client.wait(name)["StatusCode"])
            if status and client.inspect_container(name)["State"].get("OOMKilled"):
                on_line("Out of memory: the engine says that a process was killed for it")
            return status

        try:
            return self.daemon.call(attend, deadline)
        finally:
            self._stop(name)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        def fetch(client: Client) -> None:
            for path in map(PurePosixPath, paths):
                inside = max(filter(path.is_relative_to, self.folders), key=len)
                place = _FERRY / str(list(self.folders).index(inside))
                relative = path.relative_to(inside)
                source = place / relative if relative.parts else f"{place}/."
                chunks, _ = client.get_archive(self._name("files"), str(source))
                transfer.unpack(chunks, self.folders[inside] / relative.parent)

        if self._is_filled:
            self.daemon.call(fetch, deadline)

    def _fill(self, deadline: float | None) -> None:
        """Files go in and out through a container that is never started."""

        def send(client: Client) -> None:
            mounts = {str(index): str(_FERRY / str(index)) for index in range(len(self.folders))}
            for index in mounts:
                client.create_volume(self._name(index), labels=self._labels)
            self._create(client, self._name("files"), Command(("true",)), mounts, {})
            for target, host in zip(mounts.values(), self.folders.values(), strict=True):
                with closing(transfer.packed(host)) as chunks:
                    client.put_archive(self._name("files"), target, client.sending(chunks))

        if self.folders and not self._is_filled:
            self.daemon.call(send, deadline)
            self._is_filled = True

    def _create(
        self,
        client: Client,
        name: str,
        command: Command,
        mounts: Mapping[str, str],
        confinement: Mapping[str, Any],
    ) -> None:
        binds = [f"{self._name(index)}:{inside}:nocopy" for index, inside in mounts.items()]
        client.create_container(
            self.image.reference,
            isolated(command, self.image.environment),
            entrypoint=_ONE_PIPE,
            name=name,
            labels=self._labels,
            user="0:0",
            hostname="localhost",
            working_dir=command.folder,
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
            host_config=client.create_host_config(network_mode="none", binds=binds, **confinement),
        )

    def _confinement(self) -> dict[str, Any]:
        cpus, memory = self.options.cpus, self.options.memory
        return {
            "read_only": True,
            "tmpfs": {"/tmp": "rw,exec,mode=1777"},
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "log_config": {"type": "none"},
            # MPI's ranks share more memory than the 64 MB that engines give.
            "shm_size": "1g",
            **({"cpu_period": _CPU_PERIOD, "cpu_quota": round(cpus * _CPU_PERIOD)} if cpus else {}),
            **({"mem_limit": memory, "memswap_limit": memory} if memory else {}),
        }

    def _stop(self, name: str) -> None:
        """Whatever fails here is met again when the run's belongings are removed."""
        soon = time.monotonic() + _SECONDS_TO_STOP
        with suppress(EngineError, process.DeadlineError):
            self.daemon.call(lambda client: remove_container(client, name), soon)

    def _name(self, part: str) -> str:
        return f"mpiaudit-{self.run_id}-{part}"

    @property
    def _labels(self) -> dict[str, str]:
        return {OURS: "true", RUN_LABEL: self.run_id}


@contextmanager
def volumes(
    daemon: Daemon, image: Image, folders: Mapping[str, Path], options: EngineOptions
) -> Iterator[Volumes]:
    _sweep(daemon)
    with claimed(KIND, f"containers and volumes at {daemon.address}") as claim:
        belongings = Belongings.at(daemon, RUN_LABEL, claim.name)
        try:
            belongings.note_in(claim)
            yield Volumes(daemon, image, folders, options, claim.name)
        finally:
            # The note stays if the daemon is gone, so that a later run finishes the job.
            with suppress(EngineError):
                belongings.remove(daemon)
                remove_tree(claim)


def _sweep(daemon: Daemon) -> None:
    """Remove what runs that were killed left in this daemon."""
    for claim in (note.parent for note in (cache_folder() / KIND).glob(f"*/{NOTE}")):
        with locking(claim, exclusive=True) as is_abandoned, suppress(EngineError):
            belongings = Belongings.at(daemon, RUN_LABEL, claim.name)
            if is_abandoned and Belongings.noted_in(claim) == belongings:
                belongings.remove(daemon)
                remove_tree(claim)
            if is_abandoned and not claim.exists():
                lock_file(claim).unlink()
