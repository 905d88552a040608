"""Make a toolchain's Debian or conda root, which every engine can run or import."""

import json
import os
import platform
import re
import shlex
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from auditor.build.cache import cache_directory, cache_entry
from auditor.build.host import HostError
from auditor.build.image import Image
from auditor.build.log import BuildLog
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import apt, conda, conda_layout
from auditor.core.credentials import mask_values
from auditor.core.files import value_digest, write_text
from auditor.spec.toolchain import Bootstrap, Toolchain

_ROOT, _PACKAGES, _BYTES = "root", "packages.json", "bytes"
_VERSIONS = TypeAdapter(dict[str, str])


def key(toolchain: Toolchain) -> str:
    if toolchain.conda and toolchain.is_conda_only:
        return conda.key(toolchain, toolchain.conda)
    bootstrap = _bootstrap_settings(toolchain)
    content = bootstrap.model_dump(exclude={"matches_image"})
    # A cluster's home directories are shared by nodes of several architectures.
    digest = value_digest([content, sorted(set(toolchain.packages)), platform.machine()])
    # The key is a directory name and an image tag, so it cannot contain a slash.
    return re.sub(r"[^\w.-]", "_", f"{bootstrap.suite}-{digest[:16]}")


def is_cached(toolchain: Toolchain) -> bool:
    return (cache_directory() / "toolchains" / key(toolchain)).is_dir()


def readiness(toolchain: Toolchain) -> str:
    if is_cached(toolchain):
        return "ready"
    if toolchain.is_conda_only:
        return "from conda-forge"
    return f"after bootstrapping {_bootstrap_settings(toolchain).suite}"


def check_available(toolchain: Toolchain) -> None:
    if not toolchain.is_conda_only and not is_cached(toolchain):
        apt.check_mmdebstrap()


def describe(toolchain: Toolchain, mirrors: Mirrors) -> str:
    if toolchain.is_conda_only:
        return "# The root is the sysroot's glibc, and conda's programs"
    bootstrap = _bootstrap_settings(toolchain)
    argv = apt.bootstrap_command(bootstrap, toolchain.packages, "root.tar", mirrors)
    return mask_values(shlex.join(argv), mirrors.credentials)


def open_root(
    toolchain: Toolchain, mirrors: Mirrors, log: BuildLog, refresh: bool
) -> AbstractContextManager[Image]:
    if toolchain.is_conda_only:
        return open_conda_root(toolchain, mirrors, log, refresh)
    bootstrap = _bootstrap_settings(toolchain)

    def make(root: Path) -> dict[str, str]:
        log.progress.note(f"bootstrapping {toolchain.name}, which takes minutes the first time")
        apt.bootstrap_root(bootstrap, toolchain.packages, root, log, mirrors)
        return apt.installed_packages(root, log)

    origin = f"Debian {bootstrap.suite}, bootstrapped"
    return _cached_root(toolchain, key(toolchain), origin, make, log, refresh)


def open_conda_root(
    toolchain: Toolchain,
    mirrors: Mirrors,
    log: BuildLog,
    refresh: bool,
    base: Image | None = None,
    list_base_files: Callable[[list[str]], list[str]] = list,
) -> AbstractContextManager[Image]:
    """Open a root that has conda's prefix. Over another root, only that prefix is used."""
    settings = toolchain.conda
    assert settings is not None

    def make(root: Path) -> dict[str, str]:
        log.progress.note(f"installing {toolchain.name}'s packages from conda-forge")
        cuda_files = list_base_files(settings.base_cuda) if settings.base_cuda else []
        conda.install(toolchain, settings, root, log, mirrors)
        conda_layout.arrange(root, cuda_files)
        return {}

    return _cached_root(
        toolchain, conda.key(toolchain, settings, base), "conda-forge", make, log, refresh
    )


@contextmanager
def _cached_root(
    toolchain: Toolchain,
    name: str,
    origin: str,
    make_root: Callable[[Path], dict[str, str]],
    log: BuildLog,
    refresh: bool,
) -> Iterator[Image]:
    """`make_root` fills a directory, and returns the versions of the distribution's packages."""

    def make(directory: Path) -> None:
        write_text(directory / _PACKAGES, json.dumps(make_root(directory / _ROOT), indent=1))
        write_text(directory / _BYTES, str(_total_bytes(directory / _ROOT)))

    def read(directory: Path) -> Image:
        packages = _VERSIONS.validate_json((directory / _PACKAGES).read_bytes())
        lock = conda_layout.inside(directory / _ROOT, conda_layout.LOCK)
        conda_lock = "" if packages else lock.read_text()
        return Image(str(directory / _ROOT), origin, packages, conda_lock=conda_lock)

    def is_valid(directory: Path) -> bool:
        return bool(read(directory).all_packages) and int((directory / _BYTES).read_text()) > 0

    title = f"{toolchain.name}: {origin}"
    with cache_entry(
        "toolchains", name, make, log, renew=refresh, description=title, is_valid=is_valid
    ) as directory:
        yield read(directory)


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
