"""The Bubblewrap engine, which runs a Debian or conda root and needs no daemon or registry."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from auditor.build import process
from auditor.build.engines.base import Engine, isolated_argv
from auditor.build.host import HostError, install_command, user_namespace_fix
from auditor.build.image import Image
from auditor.build.log import BuildLog
from auditor.build.steps import Command
from auditor.build.toolchains import rootfs
from auditor.spec.toolchain import Toolchain

_PROGRAMS = {"bwrap": "bubblewrap", "mmdebstrap": "mmdebstrap"}
_ISOLATION = shlex.split(
    "--unshare-all --hostname localhost --cap-drop ALL --die-with-parent --new-session"
)
# UCX and hwloc read the machine's layout from /sys.
_KERNEL_MOUNTS = shlex.split("--dev /dev --proc /proc --ro-bind-try /sys /sys --tmpfs /tmp")


@dataclass(frozen=True)
class Sandbox:
    image: Image
    directories: Mapping[str, Path]

    def run(self, command: Command, on_line: process.OnLine, deadline: float | None = None) -> int:
        argv = ["bwrap", *_ISOLATION, *self._read_only_binds(PurePosixPath("/")), *_KERNEL_MOUNTS]
        for inside, host in self.directories.items():
            argv += ["--bind", str(host), inside]
        for inside, host in self.image.mounts.items():
            argv += ["--ro-bind", str(host), inside]
        argv += ["--remount-ro", "/", "--chdir", command.directory]
        argv += isolated_argv(command, self.image.environment)
        return process.run(argv, on_line, deadline)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """Do nothing, because the directories are mounted."""

    def _read_only_binds(self, directory: PurePosixPath) -> Iterator[str]:
        """Bind the root piece by piece, since no mount point can be made in a read-only bind."""
        mounts = [PurePosixPath(path) for path in (*self.directories, *self.image.mounts)]
        for host in sorted((self.image.reference / Path(directory.relative_to("/"))).iterdir()):
            inside = directory / host.name
            if host.is_symlink():
                yield from ("--symlink", str(host.readlink()), str(inside))
            elif any(inside in mount.parents for mount in mounts):
                yield from self._read_only_binds(inside)
            else:
                yield from ("--ro-bind", str(host), str(inside))


class Bubblewrap(Engine):
    name = "bwrap"

    def probe(self) -> str:
        if not shutil.which("bwrap"):
            missing = [package for name, package in _PROGRAMS.items() if not shutil.which(name)]
            raise HostError("it is not installed", install_command(*missing))
        # Try mounting /proc too, which fails in a container that masks parts of its own /proc.
        argv = ["bwrap", *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
        status, output = process.capture_output(argv)
        if status:
            raise HostError(
                f"it needs user namespaces and its own /proc, but failed with: {output}",
                user_namespace_fix(),
            )
        if self.options.cpus or self.options.memory:
            raise HostError("it cannot limit CPUs or memory; leave those to a scheduler")
        return process.capture_output(["bwrap", "--version"])[1]

    def check_toolchain(self, toolchain: Toolchain) -> None:
        self._check_root_is_wanted(toolchain)
        rootfs.check_available(toolchain)

    def _check_root_is_wanted(self, toolchain: Toolchain) -> None:
        origin, bootstrap = self.options.toolchain_from, toolchain.bootstrap
        if origin == "image" and not toolchain.is_conda_only:
            raise HostError("it cannot start from an image")
        if origin == "auto" and bootstrap and not bootstrap.matches_image:
            raise HostError(
                f"it cannot start from {toolchain.image}; to build in Debian {bootstrap.suite} "
                "instead, pass --toolchain-from bootstrap"
            )

    def readiness(self, toolchain: Toolchain) -> str:
        return rootfs.readiness(toolchain)

    def describe(self, toolchain: Toolchain) -> str:
        self._check_root_is_wanted(toolchain)
        return rootfs.describe(toolchain, self.options.mirrors)

    def base_image(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        return rootfs.open_root(toolchain, self.options.mirrors, log, refresh)

    @contextmanager
    def container(self, image: Image, directories: Mapping[str, Path]) -> Iterator[Sandbox]:
        rootfs.check_intact(Path(image.reference))
        yield Sandbox(image, directories)
