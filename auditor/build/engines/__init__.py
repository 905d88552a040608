"""Container engines behind one interface."""

from contextlib import suppress

from auditor.build.engines.apptainer import Apptainer
from auditor.build.engines.base import DEFAULT_OPTIONS, Engine, EngineOptions
from auditor.build.engines.bwrap import Bubblewrap
from auditor.build.engines.docker.sockets import may_have_a_daemon
from auditor.core.errors import BuildError
from auditor.spec.toolchain import Toolchain

_DAEMONS = ["docker", "podman"]
_IN_ORDER_OF_PREFERENCE = [*_DAEMONS, "apptainer", "bwrap"]


def candidates(name: str, options: EngineOptions = DEFAULT_OPTIONS) -> list[Engine]:
    return [_engine(each, options) for each in _meant_by(name)]


def _meant_by(name: str) -> list[str]:
    return _IN_ORDER_OF_PREFERENCE if name == "auto" else [name]


def _engine(name: str, options: EngineOptions) -> Engine:
    if name not in _DAEMONS:
        return Bubblewrap(options) if name == "bwrap" else Apptainer(options)
    from auditor.build.engines.docker.engine import Docker, Podman

    return Podman(options) if name == "podman" else Docker(options)


def choose_engine(
    name: str, toolchain: Toolchain, options: EngineOptions = DEFAULT_OPTIONS
) -> Engine:
    obstacles = {}
    # Daemons that cannot be there are asked last, and only for the words of their obstacles.
    for each in sorted(_meant_by(name), key=lambda n: n in _DAEMONS and not may_have_a_daemon()):
        engine = _engine(each, options)
        if (obstacle := engine.obstacle(toolchain)) is None:
            return engine
        obstacles[each] = f"{engine.name}: {obstacle}"
    lines = (obstacles[each] for each in _meant_by(name))
    raise BuildError("\n    ".join(["no container engine can run this build", *lines]))


def engine_to_describe(name: str, toolchain: Toolchain, options: EngineOptions) -> Engine:
    """A dry run needs no engine, but shows the one that `auto` would take if there is one."""
    with suppress(BuildError):
        if name == "auto":
            return choose_engine(name, toolchain, options)
    return _engine(_meant_by(name)[0], options)
