"""What this machine can build with, and the command that mends what it cannot."""

import fcntl
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from auditor.build import download, process
from auditor.build.cache import cache_directory
from auditor.build.engines import candidates
from auditor.build.engines.base import Engine, EngineOptions
from auditor.build.host import HostError, install_command
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import apt
from auditor.core.credentials import mask_credentials
from auditor.core.errors import EngineError
from auditor.core.units import format_size
from auditor.spec.toolchain import Toolchain

_DEBIANS_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# A CUDA root is 6 GB, and its tarball lies beside it for a while.
_ROOM_FOR_A_GPU_BUILD = 15 * 10**9


class HostCheck(BaseModel):
    group: Literal["engines", "machine", "toolchains"]
    name: str
    works: bool
    detail: str
    mend: str | None = None
    """A shell command."""


class DoctorReport(BaseModel):
    schema_version: int = Field(1, serialization_alias="schema")
    engine: str | None
    """The first that works."""
    can_build: bool
    checks: list[HostCheck]


def check_host(
    engine_name: str, toolchains: list[Toolchain], options: EngineOptions
) -> DoctorReport:
    engines = candidates(engine_name, options)
    of_engines = [_check("engines", engine.name, engine.probe) for engine in engines]
    working = [engine for engine, check in zip(engines, of_engines, strict=True) if check.works]
    needs = [_check("machine", "cache", _cache), _check("machine", "tar", _tar)]
    helps = [
        _check("machine", "disk", _room),
        _check("machine", "mmdebstrap", _mmdebstrap),
        *_mirror_checks(options.mirrors, toolchains),
    ]
    of_toolchains = [
        _check("toolchains", toolchain.name, partial(_engine_for, toolchain, working))
        for toolchain in toolchains
    ]
    return DoctorReport(
        engine=working[0].name if working else None,
        can_build=all(check.works for check in needs) and any(c.works for c in of_toolchains),
        checks=[*of_engines, *needs, *helps, *of_toolchains],
    )


def _check(
    group: Literal["engines", "machine", "toolchains"], name: str, probe: Callable[[], str]
) -> HostCheck:
    try:
        return HostCheck(group=group, name=name, works=True, detail=probe())
    except HostError as obstacle:
        return HostCheck(
            group=group, name=name, works=False, detail=obstacle.reason, mend=obstacle.mend
        )


def _engine_for(toolchain: Toolchain, engines: list[Engine]) -> str:
    obstacle = HostError("no engine works")
    for engine in engines:
        try:
            engine.check_toolchain(toolchain)
            return f"with {engine.name}, {engine.readiness(toolchain)}"
        except HostError as found:
            obstacle = found
        except EngineError as error:
            obstacle = HostError(str(error))
    raise obstacle


def _existing_part(directory: Path) -> Path:
    return next(path for path in (directory, *directory.parents) if os.path.lexists(path))


def _elsewhere() -> str:
    return f"export MPIAUDIT_CACHE={shlex.quote(f'/var/tmp/mpiaudit-{os.geteuid()}')}"


def _cache() -> str:
    directory = cache_directory()
    try:
        with tempfile.TemporaryFile(dir=_existing_part(directory)) as trial:
            # Lustre refuses this unless it is mounted with flock.
            fcntl.flock(trial, fcntl.LOCK_EX)
    except OSError as error:
        reason = f"cannot write and lock files in {directory}: {error.strerror}"
        raise HostError(reason, _elsewhere()) from None
    if os.statvfs(_existing_part(directory)).f_flag & os.ST_NOEXEC:
        raise HostError(f"{directory} is mounted noexec, so no build can run in it", _elsewhere())
    return str(directory)


def _room() -> str:
    try:
        free = shutil.disk_usage(_existing_part(cache_directory())).free
    except OSError as error:
        raise HostError(f"cannot measure it: {error.strerror}") from None
    told = f"{format_size(free)} free for the cache"
    if free < _ROOM_FOR_A_GPU_BUILD:
        needed = f"a CUDA build needs about {format_size(_ROOM_FOR_A_GPU_BUILD)}"
        raise HostError(f"{told}; {needed}", "mpiaudit cache prune --older-than 30d")
    return told


def _tar() -> str:
    needed = {"tar": "tar", "gzip": "gzip", "xz": "xz-utils"}
    if missing := [name for name in needed if not shutil.which(name)]:
        reason = f"sources cannot be unpacked without {' and '.join(missing)}"
        raise HostError(reason, install_command(*(needed[name] for name in missing)))
    return ", ".join(needed)


def _mmdebstrap() -> str:
    apt.check_mmdebstrap()
    if not _DEBIANS_KEYS.exists():
        raise HostError("it lacks Debian's keys", install_command("debian-archive-keyring"))
    return process.capture_output(["mmdebstrap", "--version"])[1]


def _mirror_checks(mirrors: Mirrors, toolchains: list[Toolchain]) -> Iterator[HostCheck]:
    """Only mirrors that the user has named are asked."""
    suites = {each.bootstrap.suite for each in toolchains if each.bootstrap}
    for suite in sorted((suites | mirrors.debian.keys()) - {""}):
        if url := mirrors.of_suite(suite):
            yield _check("machine", f"{suite} mirror", partial(_has_suite, url, suite))
    if mirrors.sources:
        yield _check("machine", "source mirror", partial(_answers, mirrors))


def _has_suite(url: str, suite: str) -> str:
    if refusal := download.check_url(f"{url}/dists/{suite}/Release"):
        raise HostError(f"{mask_credentials(url)}/dists/{suite}/Release: {refusal}")
    return mask_credentials(url)


def _answers(mirrors: Mirrors) -> str:
    # Servers often refuse to list a directory whose files they give.
    if refusal := download.check_url(f"{mirrors.sources}/", any_answer=True):
        raise HostError(f"{mirrors.sources_shown}: {refusal}")
    return mirrors.sources_shown
