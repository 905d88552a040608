"""What a container engine must do."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from auditor.build.log import BuildLog
from auditor.build.process import OnLine
from auditor.build.steps import Command
from auditor.spec.toolchain import Toolchain

BASE_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": "/tmp",
    "LC_ALL": "C",
}


@dataclass(frozen=True)
class Image:
    reference: str
    """What the engine calls it: a folder, an image id or a SIF file."""
    origin: str
    packages: Mapping[str, str]
    """Name to version. With the origin, this is the toolchain's part of a build's identity."""


class Container(Protocol):
    def run(self, command: Command, on_line: OnLine, deadline: float | None = None) -> int:
        """Return the exit status, or raise DeadlineError. No process outlives the call."""


class Engine(Protocol):
    name: str

    def obstacle(self, toolchain: Toolchain) -> str | None:
        """Why the engine cannot run this toolchain here, and what would mend that."""

    def describe(self, toolchain: Toolchain) -> str:
        """How the image would be made, for `--dry-run`."""

    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> AbstractContextManager[Image]:
        """Make the image unless it is cached. This is the only call that may use the network."""

    def container(
        self, image: Image, folders: Mapping[str, Path]
    ) -> AbstractContextManager[Container]:
        """A container with no network, in which only `folders` (inside path to host path) last.

        An engine may mount them, or copy them in on entry and out on exit. Either way the
        host's copies are current, and belong to the caller, once the block has ended.
        """
