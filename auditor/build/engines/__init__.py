"""Container engines behind one interface."""

from auditor.build.engines.apptainer import Apptainer
from auditor.build.engines.base import DEFAULT_OPTIONS, Engine, EngineOptions
from auditor.build.engines.bwrap import Bubblewrap
from auditor.build.engines.docker.sockets import may_have_a_daemon
from auditor.build.host import HostError
from auditor.core.errors import BuildError
from auditor.spec.toolchain import Toolchain

_DAEMONS = ["docker", "podman"]
_AUTO_ORDER = [*_DAEMONS, "apptainer", "bwrap"]


def candidates(name: str, options: EngineOptions = DEFAULT_OPTIONS) -> list[Engine]:
    return [_create_engine(candidate, options) for candidate in _engine_names(name)]


def _engine_names(name: str) -> list[str]:
    return _AUTO_ORDER if name == "auto" else [name]


def _create_engine(name: str, options: EngineOptions) -> Engine:
    if name not in _DAEMONS:
        return Bubblewrap(options) if name == "bwrap" else Apptainer(options)
    from auditor.build.engines.docker.engine import Docker, Podman

    return Podman(options) if name == "podman" else Docker(options)


def choose_engine(
    name: str, toolchain: Toolchain, options: EngineOptions = DEFAULT_OPTIONS
) -> Engine:
    names, errors = _engine_names(name), {}
    # Daemons that are certainly absent are tried last, only to get their error messages.
    for candidate in sorted(names, key=lambda n: n in _DAEMONS and not may_have_a_daemon()):
        engine = _create_engine(candidate, options)
        try:
            engine.probe()
            engine.check_toolchain(toolchain)
            return engine
        except HostError as error:
            errors[candidate] = f"{engine.name}: {error}"
    lines = (errors[candidate] for candidate in names)
    raise BuildError("\n    ".join(["no container engine can run this build", *lines]))


def engine_to_describe(
    name: str, toolchain: Toolchain, options: EngineOptions
) -> tuple[Engine, BuildError | None]:
    """Return the engine that a dry run shows, and the reason why the build could not be run.

    An engine that is asked for by name need not be installed, since the plan may be for another
    machine.
    """
    engine = _create_engine(_engine_names(name)[0], options)
    try:
        if name == "auto":
            return choose_engine(name, toolchain, options), None
        engine.describe(toolchain)
    except HostError as error:
        return engine, BuildError(f"{name} cannot run this build: {error}")
    except BuildError as error:
        return engine, error
    return engine, None
