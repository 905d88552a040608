"""Container engines behind one interface."""

from auditor.build.engines.base import Engine
from auditor.build.engines.bwrap import Bubblewrap
from auditor.errors import BuildError
from auditor.spec.toolchain import Toolchain

_IN_ORDER_OF_PREFERENCE: list[Engine] = [Bubblewrap()]


def candidates(name: str) -> list[Engine]:
    engines = [engine for engine in _IN_ORDER_OF_PREFERENCE if name in ("auto", engine.name)]
    if not engines:
        raise BuildError(f"this release has no {name} engine. Use --engine bwrap.")
    return engines


def choose_engine(name: str, toolchain: Toolchain) -> Engine:
    obstacles = []
    for engine in candidates(name):
        obstacle = engine.obstacle(toolchain)
        if obstacle is None:
            return engine
        obstacles.append(f"{engine.name}: {obstacle}")
    raise BuildError("\n    ".join(["no container engine can run this build", *obstacles]))
