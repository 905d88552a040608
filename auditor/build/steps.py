"""The commands that run inside the container, and the directories that they use."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

BUILD_DIR = "/build"
MPICH_DIR = f"{BUILD_DIR}/mpich"
UCX_DIR = f"{BUILD_DIR}/ucx"
PATCH_DIR = f"{BUILD_DIR}/patches"
STAGE_DIR = f"{BUILD_DIR}/stage"
DEBUG_DIR = f"{BUILD_DIR}/debug"
# yaksa calls nvcc and hipcc by full path, so it is patched to prefix them with this variable.
KERNEL_LAUNCHER = "MPIAUDIT_KERNEL_LAUNCHER"
# The container's /etc/hosts, in which MPI resolves its own host name.
HOSTS = "127.0.0.1 localhost\n"


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    directory: str = "/"
    env: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join(["cd", shlex.quote(self.directory), "&&", *settings, shlex.join(self.argv)])


@dataclass(frozen=True)
class Step:
    phase: str
    command: Command
    kind: Literal["configure", "make", "other"] = "other"
    failure: str = ""
    """The error message for a step that fails without printing anything."""
