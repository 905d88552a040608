"""A build in a daemon: a volume for each directory, and a container for each command."""

import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from auditor.build.engines.base import EngineOptions, Image, isolated
from auditor.build.engines.docker.client import Client
from auditor.build.engines.docker.session import Session
from auditor.build.process import OnLine
from auditor.build.steps import Command

_CPU_PERIOD = 100_000
# Files go in and out through a container that is never started, and has each volume in here.
_FERRY, _FERRY_DIRECTORY = "files", PurePosixPath("/mpiaudit")
_CHUNK = 1 << 20
# POSIX archives keep fractions of seconds, by which make decides whether to rerun autotools.
_PACK = ["--create", "--format=posix", "--owner=0", "--group=0", "--numeric-owner", "."]


@dataclass
class Volumes:
    owner: Session
    image: Image
    directories: Mapping[str, Path]
    options: EngineOptions
    _is_filled: bool = False
    _started: int = 0

    def run(self, command: Command, on_line: OnLine, deadline: float | None = None) -> int:
        self._fill(deadline)
        self._started += 1
        part = f"step{self._started}"

        def create(client: Client) -> None:
            self._create(client, part, command, list(self.directories), self._confinement())

        try:
            return self.owner.execute(part, create, on_line, deadline)
        finally:
            self.owner.remove(part)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        def fetch(client: Client) -> None:
            for path in map(PurePosixPath, paths):
                inside = max(filter(path.is_relative_to, self.directories), key=len)
                place = _FERRY_DIRECTORY / str(list(self.directories).index(inside))
                relative = path.relative_to(inside)
                source = place / relative if relative.parts else f"{place}/."
                chunks, _ = client.get_archive(self.owner.name(_FERRY), str(source))
                unpack(chunks, self.directories[inside] / relative.parent)

        if self._is_filled:
            self.owner.daemon.call(fetch, deadline)

    def _fill(self, deadline: float | None) -> None:
        def send(client: Client) -> None:
            places = [_FERRY_DIRECTORY / str(index) for index in range(len(self.directories))]
            for place in places:
                client.create_volume(self.owner.name(place.name), labels=self.owner.labels)
            self._create(client, _FERRY, Command(("true",)), list(map(str, places)), {})
            for place, host in zip(places, self.directories.values(), strict=True):
                with closing(packed(host)) as chunks:
                    client.put_archive(self.owner.name(_FERRY), str(place), client.sending(chunks))

        if self.directories and not self._is_filled:
            self.owner.daemon.call(send, deadline)
            self._is_filled = True

    def _create(
        self,
        client: Client,
        part: str,
        command: Command,
        mount_points: list[str],
        confinement: Mapping[str, Any],
    ) -> None:
        binds = [f"{self.owner.name(str(n))}:{at}:nocopy" for n, at in enumerate(mount_points)]
        client.create_container(
            self.image.reference,
            isolated(command, self.image.environment),
            hostname="localhost",
            working_dir=command.directory,
            use_config_proxy=False,
            host_config=client.create_host_config(network_mode="none", binds=binds, **confinement),
            **self.owner.settings(part),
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


def packed(directory: Path) -> Generator[bytes, None, None]:
    """The directory's content, owned by the container's root."""
    with _tar(directory, _PACK) as (_, output):
        while chunk := output.read(_CHUNK):
            yield chunk


def unpack(chunks: Iterable[bytes], directory: Path) -> None:
    """Into files that belong to the caller, whoever owned them in the container."""
    directory.mkdir(parents=True, exist_ok=True)
    with _tar(directory, ["--extract", "--no-same-owner"]) as (feed, _), suppress(BrokenPipeError):
        feed.writelines(chunks)


@contextmanager
def _tar(directory: Path, options: list[str]) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    with tempfile.TemporaryFile() as complaints:
        tar = subprocess.Popen(
            [
                "env",
                "LC_ALL=C",
                "tar",
                "--file=-",
                "--no-unquote",
                f"--directory={directory}",
                *options,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
        )
        assert tar.stdin and tar.stdout  # noqa: PT018
        with suppress(BrokenPipeError), tar:
            yield tar.stdin, tar.stdout
        # With 1, a file changed under it, as in a ccache store that another build is using.
        if tar.returncode not in (0, 1):
            complaints.seek(0)
            raise OSError(
                complaints.readline().decode(errors="replace").strip() or "tar was killed"
            )
