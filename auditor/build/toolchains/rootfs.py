"""Bootstrap a toolchain into a Debian root, which every engine can run or import."""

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
    bootstrap = _bootstrap_settings(toolchain)
    content = bootstrap.model_dump(exclude={"matches_image"})
    # A cluster's home directories are shared by nodes of several architectures.
    digest = value_digest([content, sorted(set(toolchain.packages)), platform.machine()])
    # The key is a directory name and an image tag, so it cannot contain a slash.
    return re.sub(r"[^\w.-]", "_", f"{bootstrap.suite}-{digest[:16]}")


def is_cached(toolchain: Toolchain) -> bool:
    return (cache_directory() / "toolchains" / key(toolchain)).is_dir()


def readiness(toolchain: Toolchain) -> str:
    suite = _bootstrap_settings(toolchain).suite
    return "ready" if is_cached(toolchain) else f"after bootstrapping {suite}"


def check_available(toolchain: Toolchain) -> None:
    if not is_cached(toolchain):
        apt.check_mmdebstrap()


def describe(toolchain: Toolchain, mirrors: Mirrors) -> str:
    bootstrap = _bootstrap_settings(toolchain)
    argv = apt.bootstrap_command(bootstrap, toolchain.packages, "root.tar", mirrors)
    return mask_values(shlex.join(argv), mirrors.credentials)


@contextmanager
def open_root(
    toolchain: Toolchain, mirrors: Mirrors, log: BuildLog, refresh: bool
) -> Iterator[Image]:
    bootstrap = _bootstrap_settings(toolchain)
    origin = f"Debian {bootstrap.suite}, bootstrapped"

    def make(directory: Path) -> None:
        log.progress.note(f"bootstrapping {toolchain.name}, which takes minutes the first time")
        apt.bootstrap_root(bootstrap, toolchain.packages, directory / _ROOT, log, mirrors)
        packages = apt.installed_packages(directory / _ROOT, log)
        write_text(directory / _PACKAGES, json.dumps(packages, indent=1))
        write_text(directory / _BYTES, str(_total_bytes(directory / _ROOT)))

    name, title = key(toolchain), f"{toolchain.name}: {origin}"
    with cache_entry(
        "toolchains", name, make, log, renew=refresh, description=title, is_valid=_has_records
    ) as directory:
        yield Image(str(directory / _ROOT), origin, _read_packages(directory))


def check_intact(root: Path) -> None:
    """Refuse a root that has lost files, in which configure could silently drop a feature.

    This stats every file, so it is called only before the root is run or imported.
    """
    entry = root.parent
    # The size of another user's root cannot be measured, because some directories are private.
    with suppress(PermissionError):
        if _total_bytes(root) < int((entry / _BYTES).read_text()):
            raise HostError(
                f"the toolchain in {entry} has lost files. Pass --refresh-toolchain, or remove it",
                f"mpiaudit cache prune {entry.name}",
            )


def _has_records(directory: Path) -> bool:
    return bool(_read_packages(directory)) and int((directory / _BYTES).read_text()) > 0


def _read_packages(directory: Path) -> dict[str, str]:
    return _VERSIONS.validate_json((directory / _PACKAGES).read_bytes())


def _total_bytes(root: Path) -> int:
    def on_error(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise error

    tree = os.walk(root, onerror=on_error)
    files = (os.lstat(f"{parent}/{name}") for parent, _, names in tree for name in names)
    return sum(file.st_size for file in files if stat.S_ISREG(file.st_mode))


def _bootstrap_settings(toolchain: Toolchain) -> Bootstrap:
    if toolchain.bootstrap is None:
        raise HostError(
            f"{toolchain.name} exists only as the image {toolchain.image}, and has no bootstrap"
        )
    return toolchain.bootstrap
