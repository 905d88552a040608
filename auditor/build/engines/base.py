"""What a container engine must do."""

import math
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from auditor.build.host import HostError
from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.build.process import OnLine, usable_cores
from auditor.build.steps import Command
from auditor.spec.toolchain import Toolchain

BASE_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": "/tmp",
    "LC_ALL": "C",
    # Or yaksa's generator orders its routines anew each time, and no two builds are alike.
    "PYTHONHASHSEED": "0",
}
ToolchainOrigin = Literal["image", "bootstrap"]


@dataclass(frozen=True)
class EngineOptions:
    toolchain_from: Literal["auto"] | ToolchainOrigin = "auto"
    mirrors: Mirrors = NO_MIRRORS
    cpus: float | None = None
    memory: int | None = None
    image_network: str | None = None
    """The network in which Docker or Podman installs an image's packages."""

    def jobs_on(self, cores: int) -> int:
        return min(cores, math.ceil(self.cpus or cores))


DEFAULT_OPTIONS = EngineOptions()


@dataclass(frozen=True)
class Image:
    reference: str
    """What the engine calls it: a directory, an image id or a SIF file."""
    origin: str
    packages: Mapping[str, str]
    """Name to version. With the origin, this is the toolchain's part of a build's identity."""
    machine: str = field(default_factory=platform.machine)
    environment: Mapping[str, str] = field(default_factory=dict)
    """What the image itself sets; a vendor's names its compilers' directories so."""

    @property
    def identity(self) -> list[object]:
        return [self.origin, dict(self.packages), self.machine]

    @property
    def path(self) -> str:
        return _path_in(self.environment)


def _path_in(of_image: Mapping[str, str]) -> str:
    return of_image.get("PATH", BASE_ENVIRONMENT["PATH"])


def is_proxy_setting(name: str) -> bool:
    return name.lower().endswith("_proxy")


def isolated(command: Command, of_image: Mapping[str, str]) -> list[str]:
    """The command, with nothing in its environment that the engine or the host put there."""
    settings = {**of_image, **BASE_ENVIRONMENT, "PATH": _path_in(of_image), **command.env}
    return ["/usr/bin/env", "-i", *map("=".join, settings.items()), *command.argv]


class Container(Protocol):
    def run(self, command: Command, on_line: OnLine, deadline: float | None = None) -> int:
        """Return the exit status, or raise DeadlineError. No process outlives the call."""

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """Bring the host's copies of these files or directories up to date, owned by the caller."""


class Engine(ABC):
    name: str

    def __init__(self, options: EngineOptions = DEFAULT_OPTIONS) -> None:
        self.options = options

    @abstractmethod
    def probe(self) -> str:
        """Say what answers on this machine, or raise Obstacle."""

    @abstractmethod
    def check_toolchain(self, toolchain: Toolchain) -> None:
        """Raise Obstacle if the engine, though it works, cannot come by this toolchain."""

    def obstacle(self, toolchain: Toolchain) -> str | None:
        """Why the engine cannot run this toolchain here, and what would mend that."""
        try:
            self.probe()
            self.check_toolchain(toolchain)
        except HostError as obstacle:
            return str(obstacle)
        return None

    @abstractmethod
    def readiness(self, toolchain: Toolchain) -> str:
        """Whether the toolchain is at hand, or what the first build will do to get it."""

    def cores(self) -> int:
        """Of the machine on which containers run."""
        return usable_cores()

    @abstractmethod
    def describe(self, toolchain: Toolchain) -> str:
        """How the image would be made, for `--dry-run`."""

    @abstractmethod
    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> AbstractContextManager[Image]:
        """Make the image unless it is cached. This is the only call that may use the network."""

    @abstractmethod
    def container(
        self, image: Image, directories: Mapping[str, Path]
    ) -> AbstractContextManager[Container]:
        """A container with no network, in which only `directories` (inside path to host path) last.

        An engine may mount them, or copy them in on entry and out on `Container.collect`.
        """
