"""The interface that every container engine implements."""

import math
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pydantic import TypeAdapter

from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.build.process import OnLine, usable_cores
from auditor.build.steps import Command
from auditor.spec.toolchain import Toolchain

_IMAGE_FILE = "image.json"
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
BASE_ENVIRONMENT = {
    "PATH": _DEFAULT_PATH,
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


@dataclass(frozen=True)
class Image:
    reference: str
    """The engine's name for the image: a directory, an image id or a SIF file."""
    origin: str
    packages: Mapping[str, str]
    """The version of each package. These and the origin are part of a build's cache key."""
    machine: str = field(default_factory=platform.machine)
    environment: Mapping[str, str] = field(default_factory=dict)
    """The variables that the image sets. Vendor images use them to locate their compilers."""

    @property
    def identity(self) -> list[object]:
        return [self.origin, dict(self.packages), self.machine]

    @property
    def path(self) -> str:
        return self.environment.get("PATH", _DEFAULT_PATH)

    @staticmethod
    def load(entry: Path) -> "Image":
        return TypeAdapter(Image).validate_json((entry / _IMAGE_FILE).read_bytes())

    def save(self, entry: Path) -> None:
        (entry / _IMAGE_FILE).write_bytes(TypeAdapter(Image).dump_json(self, indent=1))


def is_proxy_setting(name: str) -> bool:
    return name.lower().endswith("_proxy")


def isolated_argv(command: Command, image_env: Mapping[str, str]) -> list[str]:
    """Return an argv that runs the command without any variable from the engine or the host."""
    path = image_env.get("PATH", _DEFAULT_PATH)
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

    @abstractmethod
    def describe(self, toolchain: Toolchain) -> str:
        """Describe how the image would be made, for `--dry-run`."""

    @abstractmethod
    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> AbstractContextManager[Image]:
        """Make the image unless it is cached. This is the only call that may use the network."""

    @abstractmethod
    def container(
        self, image: Image, directories: Mapping[str, Path]
    ) -> AbstractContextManager[Container]:
        """Open a container with no network, in which only `directories` persist.

        `directories` maps container paths to host paths. An engine may mount them, or copy them
        in on entry and out on `Container.collect`.
        """
