"""A toolchain as a bootstrapped Debian root, which every engine can run or import."""

import json
import platform
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from auditor.build import debian
from auditor.build.cache import cache_folder, cached
from auditor.build.engines.base import Image
from auditor.build.log import BuildLog
from auditor.build.mirrors import Mirrors
from auditor.build.obstacle import Obstacle
from auditor.files import value_digest
from auditor.spec.toolchain import Bootstrap, Toolchain


def key(toolchain: Toolchain) -> str:
    bootstrap = _recipe(toolchain)
    content = bootstrap.model_dump(exclude={"matches_image"})
    # A cluster's home folders are shared by nodes of several architectures.
    digest = value_digest([content, sorted(set(toolchain.packages)), platform.machine()])
    return f"{bootstrap.suite}-{digest[:16]}"


def is_cached(toolchain: Toolchain) -> bool:
    return (cache_folder() / "toolchains" / key(toolchain)).is_dir()


def readiness(toolchain: Toolchain) -> str:
    return "ready" if is_cached(toolchain) else f"after bootstrapping {_recipe(toolchain).suite}"


def check(toolchain: Toolchain) -> None:
    if not is_cached(toolchain):
        debian.check_mmdebstrap()


def command(toolchain: Toolchain, mirrors: Mirrors) -> str:
    argv = debian.bootstrap_command(_recipe(toolchain), toolchain.packages, "root.tar", mirrors)
    return shlex.join(argv)


@contextmanager
def bootstrapped(
    toolchain: Toolchain, mirrors: Mirrors, log: BuildLog, refresh: bool
) -> Iterator[Image]:
    bootstrap = _recipe(toolchain)
    origin = f"Debian {bootstrap.suite}, bootstrapped"

    def make(folder: Path) -> None:
        log.progress.note(f"bootstrapping {toolchain.name}, which takes minutes the first time")
        debian.bootstrap_root(bootstrap, toolchain.packages, folder / "root", log, mirrors)
        packages = debian.installed_packages(folder / "root", log)
        (folder / "packages.json").write_text(json.dumps(packages, indent=1))

    told = f"{toolchain.name}: {origin}"
    with cached("toolchains", key(toolchain), make, log, renew=refresh, description=told) as folder:
        packages = json.loads((folder / "packages.json").read_text())
        yield Image(str(folder / "root"), origin, packages)


def _recipe(toolchain: Toolchain) -> Bootstrap:
    if toolchain.bootstrap is None:
        raise Obstacle(
            f"{toolchain.name} exists only as the image {toolchain.image}, and has no bootstrap"
        )
    return toolchain.bootstrap
