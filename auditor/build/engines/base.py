"""The interface that every container engine implements."""

import math
import platform
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from auditor.build.image import DEFAULT_PATH, Image
from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.build.process import OnLine, usable_cores
from auditor.build.steps import Command
from auditor.build.toolchains.layers import add_layers
from auditor.spec.toolchain import Toolchain

BASE_ENVIRONMENT = {
    "PATH": DEFAULT_PATH,
    "HOME": "/tmp",
    "LC_ALL": "C",
    # Without this, yaksa's generator orders its routines differently in every build.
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


def is_proxy_setting(name: str) -> bool:
    return name.lower().endswith("_proxy")


def isolated_argv(command: Command, image_env: Mapping[str, str]) -> list[str]:
    """Return an argv that runs the command without any variable from the engine or the host."""
    path = image_env.get("PATH", DEFAULT_PATH)
    settings = {**image_env, **BASE_ENVIRONMENT, "PATH": path, **command.env}
    return ["/usr/bin/env", "-i", *map("=".join, settings.items()), *command.argv]


class Container(Protocol):
    def run(self, command: Command, on_line: OnLine, deadline: float | None = None) -> int:
        """Return the exit status, or raise DeadlineError. No process outlives the call."""

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """Update the host's copies of these files or directories. The caller owns the copies."""


class Engine(ABC):
    name: str

    def __init__(self, options: EngineOptions = DEFAULT_OPTIONS) -> None:
        self.options = options

    @abstractmethod
    def probe(self) -> str:
        """Return the engine's version, or raise HostError if the engine does not work here."""

    @abstractmethod
    def check_toolchain(self, toolchain: Toolchain) -> None:
        """Raise HostError if the engine works but cannot obtain this toolchain."""

    @abstractmethod
    def readiness(self, toolchain: Toolchain) -> str:
        """Return "ready", or what the first build will do to get the toolchain."""

    def cores(self) -> int:
        """Return the core count of the machine on which containers run."""
        return usable_cores()

    def machine(self) -> str:
        """Return the architecture of the machine on which containers run."""
        return platform.machine()

    @abstractmethod
    def describe(self, toolchain: Toolchain) -> str:
        """Describe how the image would be made, for `--dry-run`."""

    @contextmanager
    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> Iterator[Image]:
        """Make the toolchain unless it is cached. This is the only call that uses the network."""
        with self.base_image(toolchain, log, refresh) as base:

            def list_files(packages: list[str]) -> list[str]:
                lister = ("dpkg-query", "-L") if toolchain.manager == "apt" else ("rpm", "-ql")
                command = Command((*lister, *packages))
                with self.container(base, {}) as container:
                    start = partial(container.run, command, deadline=log.deadline)
                    return log.output(str(command), start)

            mirrors = self.options.mirrors
            with add_layers(base, toolchain, list_files, mirrors, log, refresh) as image:
                yield image

    @abstractmethod
    def base_image(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        """Make the toolchain's image or root, without the layers that are mounted over it."""

    @abstractmethod
    def container(
        self, image: Image, directories: Mapping[str, Path]
    ) -> AbstractContextManager[Container]:
        """Open a container with no network, in which only `directories` persist.

        `directories` maps container paths to host paths. An engine may mount them, or copy them
        in on entry and out on `Container.collect`. The image's own mounts are read-only.
        """
