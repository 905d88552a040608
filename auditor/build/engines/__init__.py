"""Container engines behind one interface."""

from contextlib import suppress

from auditor.build.engines.apptainer import Apptainer
from auditor.build.engines.base import DEFAULT_OPTIONS, Engine, EngineOptions
from auditor.build.engines.bwrap import Bubblewrap
from auditor.build.engines.docker.engine import Docker, Podman
from auditor.errors import BuildError
from auditor.spec.toolchain import Toolchain

_IN_ORDER_OF_PREFERENCE: list[type[Engine]] = [Docker, Podman, Apptainer, Bubblewrap]


def candidates(name: str, options: EngineOptions = DEFAULT_OPTIONS) -> list[Engine]:
    return [engine(options) for engine in _IN_ORDER_OF_PREFERENCE if name in ("auto", engine.name)]


def choose_engine(
    name: str, toolchain: Toolchain, options: EngineOptions = DEFAULT_OPTIONS
) -> Engine:
    obstacles = []
    for engine in candidates(name, options):
        obstacle = engine.obstacle(toolchain)
        if obstacle is None:
            return engine
        obstacles.append(f"{engine.name}: {obstacle}")
    raise BuildError("\n    ".join(["no container engine can run this build", *obstacles]))


def engine_to_describe(name: str, toolchain: Toolchain, options: EngineOptions) -> Engine:
    """A dry run needs no engine, but shows the one that `auto` would take if there is one."""
    with suppress(BuildError):
        if name == "auto":
            return choose_engine(name, toolchain, options)
    return candidates(name, options)[0]
