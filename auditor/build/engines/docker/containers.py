"""Run a build in a daemon, with a volume for each directory and a container for each command."""

import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from auditor.build.engines.base import EngineOptions, isolated_argv
from auditor.build.engines.docker.client import Client
from auditor.build.engines.docker.session import Session
from auditor.build.image import Image
from auditor.build.process import OnLine
from auditor.build.steps import Command

_CPU_PERIOD = 100_000
# Files are copied through a container that mounts every volume and is never started.
_TRANSFER, _TRANSFER_ROOT = "files", PurePosixPath("/mpiaudit")
_CHUNK_BYTES = 1 << 20
_TAR = ["env", "LC_ALL=C", "tar", "--file=-", "--no-unquote"]
# POSIX archives keep sub-second mtimes, from which make decides whether to rerun autotools.
_PACK_ARGS = ["--create", "--format=posix", "--owner=0", "--group=0", "--numeric-owner", "."]


@dataclass
class Volumes:
    session: Session
    image: Image
    directories: Mapping[str, Path]
    options: EngineOptions
    _is_filled: bool = False
    _step_count: int = 0

    @property
    def _volumes(self) -> dict[str, Path]:
        return {**self.directories, **self.image.mounts}

    def run(self, command: Command, on_line: OnLine, deadline: float | None = None) -> int:
        self._fill_volumes(deadline)
        self._step_count += 1
        suffix = f"step{self._step_count}"

        def create(client: Client) -> None:
            self._create(client, suffix, command, list(self._volumes), self._confinement())

        try:
            return self.session.execute(suffix, create, on_line, deadline)
        finally:
            self.session.remove(suffix)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        def fetch(client: Client) -> None:
            for path in map(PurePosixPath, paths):
                inside = max(filter(path.is_relative_to, self.directories), key=len)
                mount = _TRANSFER_ROOT / str(list(self.directories).index(inside))
                relative = path.relative_to(inside)
                source = mount / relative if relative.parts else f"{mount}/."
                chunks, _ = client.get_archive(self.session.name(_TRANSFER), str(source))
                unpack(chunks, self.directories[inside] / relative.parent)

        if self._is_filled:
            self.session.daemon.call(fetch, deadline)

    def _fill_volumes(self, deadline: float | None) -> None:
        def send(client: Client) -> None:
            mounts = [_TRANSFER_ROOT / str(index) for index in range(len(self._volumes))]
            for mount in mounts:
                client.create_volume(self.session.name(mount.name), labels=self.session.labels)
            self._create(client, _TRANSFER, Command(("true",)), list(map(str, mounts)), {})
            container = self.session.name(_TRANSFER)
            for mount, host in zip(mounts, self._volumes.values(), strict=True):
                with closing(pack(host)) as chunks:
                    client.put_archive(container, str(mount), client.abortable(chunks))

        if self._volumes and not self._is_filled:
            self.session.daemon.call(send, deadline)
            self._is_filled = True

    def _create(
        self,
        client: Client,
        suffix: str,
        command: Command,
        mounts: list[str],
        confinement: Mapping[str, Any],
    ) -> None:
        binds = [
            f"{self.session.name(str(n))}:{path}:nocopy{',ro' if path in self.image.mounts else ''}"
            for n, path in enumerate(mounts)
        ]
        client.create_container(
            self.image.reference,
            isolated_argv(command, self.image.environment),
            hostname="localhost",
            working_dir=command.directory,
            use_config_proxy=False,
            host_config=client.create_host_config(network_mode="none", binds=binds, **confinement),
            **self.session.settings(suffix),
        )

    def _confinement(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "read_only": True,
            "tmpfs": {"/tmp": "rw,exec,mode=1777"},
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "log_config": {"type": "none"},
            # MPI's ranks share more memory than the default of 64 MB.
            "shm_size": "1g",
        }
        if cpus := self.options.cpus:
            settings |= {"cpu_period": _CPU_PERIOD, "cpu_quota": round(cpus * _CPU_PERIOD)}
        if memory := self.options.memory:
            settings |= {"mem_limit": memory, "memswap_limit": memory}
        return settings


def pack(directory: Path) -> Generator[bytes, None, None]:
    """Yield a tar archive of the directory, in which root owns every file."""
    with _tar(directory, _PACK_ARGS) as (_, output):
        while chunk := output.read(_CHUNK_BYTES):
            yield chunk


def unpack(chunks: Iterable[bytes], directory: Path) -> None:
    """Extract a tar archive as the caller's files, whoever owned them in the container."""
    directory.mkdir(parents=True, exist_ok=True)
    with _tar(directory, ["--extract", "--no-same-owner"]) as (stdin, _), suppress(BrokenPipeError):
        stdin.writelines(chunks)


@contextmanager
def _tar(directory: Path, options: list[str]) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    with tempfile.TemporaryFile() as stderr:
        tar = subprocess.Popen(
            [*_TAR, f"--directory={directory}", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
        assert tar.stdin and tar.stdout  # noqa: PT018
        with suppress(BrokenPipeError), tar:
            yield tar.stdin, tar.stdout
        # Status 1 means that a file changed while tar read it, as in a shared ccache store.
        if tar.returncode not in (0, 1):
            stderr.seek(0)
            raise OSError(stderr.readline().decode(errors="replace").strip() or "tar was killed")
