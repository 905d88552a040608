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

from pydantic import TypeAdapter, ValidationError

from auditor.build.cache import cache_directory, cache_entry
from auditor.build.engines.base import Image
from auditor.build.host import HostError
from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import apt
from auditor.core.credentials import mask_values
from auditor.core.files import value_digest, write_text
from auditor.spec.toolchain import Bootstrap, Toolchain

_ROOT, _PACKAGES, _BYTES, _DAMAGED = "root", "packages.json", "bytes", "damaged"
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
        _list_packages(directory, log)
        write_text(directory / _BYTES, str(_bytes_in(directory / _ROOT)))

    told = f"{toolchain.name}: {origin}"
    with cache_entry(
        "toolchains", key(toolchain), make, log, renew=refresh, description=told, is_valid=_is_whole
    ) as directory:
        try:
            yield Image(str(directory / _ROOT), origin, _packages(directory, log))
        except PhaseError as error:
            # Only now, since looking at every file takes long on a shared file system.
            if not (os.access(directory, os.W_OK) and _has_lost_files(directory)):
                raise
            (directory / _DAMAGED).touch()
            cause = f"the toolchain in {directory} has lost files; the next run makes it again."
            raise PhaseError(error.phase, f"{cause}\n{error.reason}") from error


def _is_whole(directory: Path) -> bool:
    has_a_database = (directory / _ROOT / "var/lib/dpkg/status").stat().st_size > 0
    return has_a_database and not (directory / _DAMAGED).exists()


def _packages(directory: Path, log: BuildLog) -> dict[str, str]:
    with suppress(FileNotFoundError, ValidationError):
        if packages := _VERSIONS.validate_json((directory / _PACKAGES).read_bytes()):
            return packages
    log.progress.note(f"{directory / _PACKAGES} is damaged; listing the packages again")
    return _list_packages(directory, log)


def _list_packages(directory: Path, log: BuildLog) -> dict[str, str]:
    packages = apt.installed_packages(directory / _ROOT, log)
    write_text(directory / _PACKAGES, json.dumps(packages, indent=1))
    return packages


def _has_lost_files(directory: Path) -> bool:
    """As when a site purges old files. Earlier releases did not note the size."""
    with suppress(OSError, ValueError):
        return int((directory / _BYTES).read_text()) > _bytes_in(directory / _ROOT)
    return False


def _bytes_in(root: Path) -> int:
    found = (os.lstat(f"{parent}/{name}") for parent, _, names in os.walk(root) for name in names)
    return sum(each.st_size for each in found if stat.S_ISREG(each.st_mode))


def _recipe(toolchain: Toolchain) -> Bootstrap:
    if toolchain.bootstrap is None:
        raise HostError(
            f"{toolchain.name} exists only as the image {toolchain.image}, and has no bootstrap"
        )
    return toolchain.bootstrap
