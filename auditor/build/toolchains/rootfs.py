"""A toolchain as a bootstrapped Debian root, which every engine can run or import."""

import json
import os
import platform
import re
import shlex
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from auditor.build.cache import cache_directory, cache_entry
from auditor.build.engines.base import Image
from auditor.build.host import HostError
from auditor.build.log import BuildLog
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import apt
from auditor.core.credentials import mask_values
from auditor.core.files import value_digest, write_text
from auditor.spec.toolchain import Bootstrap, Toolchain

_ROOT, _PACKAGES, _BYTES = "root", "packages.json", "bytes"
_VERSIONS = TypeAdapter(dict[str, str])


def key(toolchain: Toolchain) -> str:
    bootstrap = _recipe(toolchain)
    content = bootstrap.model_dump(exclude={"matches_image"})
    # A cluster's home directories are shared by nodes of several architectures.
    digest = value_digest([content, sorted(set(toolchain.packages)), platform.machine()])
    # It names a directory and tags an image, so it can have no slash.
    return re.sub(r"[^\w.-]", "_", f"{bootstrap.suite}-{digest[:16]}")


def is_cached(toolchain: Toolchain) -> bool:
    return (cache_directory() / "toolchains" / key(toolchain)).is_dir()


def readiness(toolchain: Toolchain) -> str:
    return "ready" if is_cached(toolchain) else f"after bootstrapping {_recipe(toolchain).suite}"


def check(toolchain: Toolchain) -> None:
    if not is_cached(toolchain):
        apt.check_mmdebstrap()


def command(toolchain: Toolchain, mirrors: Mirrors) -> str:
    argv = apt.bootstrap_command(_recipe(toolchain), toolchain.packages, "root.tar", mirrors)
    return mask_values(shlex.join(argv), mirrors.credentials)


@contextmanager
def bootstrapped(
    toolchain: Toolchain, mirrors: Mirrors, log: BuildLog, refresh: bool
) -> Iterator[Image]:
    bootstrap = _recipe(toolchain)
    origin = f"Debian {bootstrap.suite}, bootstrapped"

    def make(directory: Path) -> None:
        log.progress.note(f"bootstrapping {toolchain.name}, which takes minutes the first time")
        apt.bootstrap_root(bootstrap, toolchain.packages, directory / _ROOT, log, mirrors)
        packages = apt.installed_packages(directory / _ROOT, log)
        write_text(directory / _PACKAGES, json.dumps(packages, indent=1))
        write_text(directory / _BYTES, str(_bytes_in(directory / _ROOT)))

    told = f"{toolchain.name}: {origin}"
    with cache_entry(
        "toolchains", key(toolchain), make, log, renew=refresh, description=told, is_valid=_is_whole
    ) as directory:
        yield Image(str(directory / _ROOT), origin, _packages(directory))


def check_intact(root: Path) -> None:
    """Refuse a root that has lost files, in which configure could silently drop a feature.

    This stats every file, so it is called only before the root is run or imported.
    """
    entry = root.parent
    # The size of another user's root cannot be measured, because some directories are private.
    with suppress(PermissionError):
        if _bytes_in(root) < int((entry / _BYTES).read_text()):
            raise HostError(
                f"the toolchain in {entry} has lost files. Pass --refresh-toolchain, or remove it",
                f"mpiaudit cache prune {entry.name}",
            )


def _is_whole(directory: Path) -> bool:
    return bool(_packages(directory)) and int((directory / _BYTES).read_text()) > 0


def _packages(directory: Path) -> dict[str, str]:
    return _VERSIONS.validate_json((directory / _PACKAGES).read_bytes())


def _bytes_in(root: Path) -> int:
    def on_error(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise error

    tree = os.walk(root, onerror=on_error)
    files = (os.lstat(f"{parent}/{name}") for parent, _, names in tree for name in names)
    return sum(file.st_size for file in files if stat.S_ISREG(file.st_mode))


def _recipe(toolchain: Toolchain) -> Bootstrap:
    if toolchain.bootstrap is None:
        raise HostError(
            f"{toolchain.name} exists only as the image {toolchain.image}, and has no bootstrap"
        )
    return toolchain.bootstrap
