"""What runs inside the container, and where."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

BUILD_DIR = "/build"
MPICH_DIR = f"{BUILD_DIR}/mpich"
UCX_DIR = f"{BUILD_DIR}/ucx"
PATCH_DIR = f"{BUILD_DIR}/patches"
STAGE_DIR = f"{BUILD_DIR}/stage"
# What yaksa is made to put before nvcc or hipcc, which it calls by their full paths.
KERNEL_LAUNCHER = "MPIAUDIT_KERNEL_LAUNCHER"
# MPI inside a container finds its own name here.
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
    failure: str = ""
    """What it means when a step that prints nothing fails."""
