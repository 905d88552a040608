"""Check this machine's build prerequisites, and suggest fixes."""

import fcntl
import os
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
from auditor.build.mirrors import Mirrors, source_paths
from auditor.build.sources import SourceInput, is_cached
from auditor.build.toolchains import apt
from auditor.core.credentials import mask_credentials
from auditor.core.errors import EngineError
from auditor.core.units import format_size
from auditor.spec.toolchain import Toolchain

_DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# A CUDA root takes 6 GB, and its tarball takes as much again until it is unpacked.
_GPU_BUILD_BYTES = 15 * 10**9
_Group = Literal["engines", "machine", "toolchains", "sources"]


class HostCheck(BaseModel):
    group: _Group
    name: str
    works: bool
    detail: str
    mend: str | None = None
    """A shell command that fixes the problem."""


class DoctorReport(BaseModel):
    schema_version: int = Field(1, serialization_alias="schema")
    engine: str | None
    """The first engine that works."""
    can_build: bool
    checks: list[HostCheck]


def check_host(
    engine_name: str,
    toolchains: list[Toolchain],
    sources: list[SourceInput],
    options: EngineOptions,
) -> DoctorReport:
    engines = candidates(engine_name, options)
    engine_checks = [_probe("engines", engine.name, engine.probe) for engine in engines]
    working = [engine for engine, check in zip(engines, engine_checks, strict=True) if check.works]
    required = [_probe("machine", "cache", _check_cache), _probe("machine", "tar", _check_tar)]
    optional = [
        _probe("machine", "disk", _check_disk_space),
        _probe("machine", "mmdebstrap", _check_mmdebstrap),
        *_mirror_checks(options.mirrors, toolchains),
    ]
    toolchain_checks = [
        _probe("toolchains", toolchain.name, partial(_check_toolchain, toolchain, working))
        for toolchain in toolchains
    ]
    source_checks = [
        _probe("sources", source.label, partial(_check_source, source, options.mirrors))
        for source in sources
    ]
    has_inputs = all(check.works for check in (*required, *source_checks))
    return DoctorReport(
        engine=working[0].name if working else None,
        can_build=has_inputs and any(check.works for check in toolchain_checks),
        checks=[*engine_checks, *required, *optional, *toolchain_checks, *source_checks],
    )


def _probe(group: _Group, name: str, check: Callable[[], str]) -> HostCheck:
    try:
        return HostCheck(group=group, name=name, works=True, detail=check())
    except HostError as error:
        return HostCheck(group=group, name=name, works=False, detail=error.reason, mend=error.fix)


def _check_toolchain(toolchain: Toolchain, engines: list[Engine]) -> str:
    last_error = HostError("no engine works")
    for engine in engines:
        try:
            engine.check_toolchain(toolchain)
            return f"with {engine.name}, {engine.readiness(toolchain)}"
        except HostError as error:
            last_error = error
        except EngineError as error:
            last_error = HostError(str(error))
    raise last_error


def _check_source(source: SourceInput, mirrors: Mirrors) -> str:
    if not (pins := source.pins):
        return source.origin
    if is_cached(pins[0]):
        return "in the cache"
    paths = (path for pin in pins for path in source_paths(download.file_name(pin), pin.sha256))
    if mirrors.sources and any(not download.check_url(f"{mirrors.sources}/{p}") for p in paths):
        return "from the source mirror"
    failures = []
    for pin in pins:
        urls = apt.source_urls(pin.debian, mirrors) if pin.debian else [str(pin.url)]
        reasons = [download.check_url(url, source.url_credentials) for url in urls]
        if None in reasons:
            return f"from {pin.origin}"
        if pin.debian and not mirrors.url_for(pin.debian.suite) and shutil.which("mmdebstrap"):
            return f"from {pin.origin}, if mmdebstrap can reach its mirror"
        failures.append(f"{pin.origin}: {reasons[0] if reasons else 'no Debian mirror is known'}")
    advice = f"Fetch {download.file_name(pins[0])} elsewhere, and pass --source-mirror"
    raise HostError(f"{'; '.join(failures)}. {advice}")


def _nearest_existing(directory: Path) -> Path:
    return next(path for path in (directory, *directory.parents) if os.path.lexists(path))


def _check_cache() -> str:
    directory = cache_directory()
    fix = f"export MPIAUDIT_CACHE=/var/tmp/mpiaudit-{os.geteuid()}"
    try:
        with tempfile.TemporaryFile(dir=_nearest_existing(directory)) as file:
            # Lustre refuses this unless it is mounted with the flock option.
            fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        reason = f"cannot write and lock files in {directory}: {error.strerror}"
        raise HostError(reason, fix) from None
    if os.statvfs(_nearest_existing(directory)).f_flag & os.ST_NOEXEC:
        raise HostError(f"{directory} is mounted noexec, so no build can run in it", fix)
    return str(directory)


def _check_disk_space() -> str:
    try:
        free = shutil.disk_usage(_nearest_existing(cache_directory())).free
    except OSError as error:
        raise HostError(f"cannot measure free space: {error.strerror}") from None
    detail = f"{format_size(free)} free for the cache"
    if free < _GPU_BUILD_BYTES:
        needed = f"a CUDA build needs about {format_size(_GPU_BUILD_BYTES)}"
        raise HostError(f"{detail}; {needed}", "mpiaudit cache prune --older-than 30d")
    return detail


def _check_tar() -> str:
    packages = {"tar": "tar", "gzip": "gzip", "xz": "xz-utils"}
    if missing := [name for name in packages if not shutil.which(name)]:
        reason = f"sources cannot be unpacked without {' and '.join(missing)}"
        raise HostError(reason, install_command(*(packages[name] for name in missing)))
    return ", ".join(packages)


def _check_mmdebstrap() -> str:
    apt.check_mmdebstrap()
    if not _DEBIAN_KEYRING.exists():
        raise HostError("Debian's keyring is missing", install_command("debian-archive-keyring"))
    return process.capture_output(["mmdebstrap", "--version"])[1]


def _mirror_checks(mirrors: Mirrors, toolchains: list[Toolchain]) -> Iterator[HostCheck]:
    """Check only the mirrors that the user configured."""
    suites = {toolchain.bootstrap.suite for toolchain in toolchains if toolchain.bootstrap}
    for suite in sorted((suites | mirrors.debian.keys()) - {""}):
        if url := mirrors.url_for(suite):
            yield _probe("machine", f"{suite} mirror", partial(_check_debian_mirror, url, suite))
    if mirrors.conda:
        yield _probe("machine", "conda mirror", partial(_check_conda_mirror, mirrors.conda))
    if mirrors.sources:
        yield _probe("machine", "source mirror", partial(_check_source_mirror, mirrors))


def _check_debian_mirror(url: str, suite: str) -> str:
    if failure := download.check_url(f"{url}/dists/{suite}/Release"):
        raise HostError(f"{mask_credentials(url)}/dists/{suite}/Release: {failure}")
    return mask_credentials(url)


def _check_conda_mirror(url: str) -> str:
    # A mirror of a lock's packages has no index to ask for.
    if failure := download.check_url(f"{url}/", accept_any_response=True):
        raise HostError(f"{mask_credentials(url)}: {failure}")
    return mask_credentials(url)


def _check_source_mirror(mirrors: Mirrors) -> str:
    # Servers often refuse to list a directory whose files they serve.
    if failure := download.check_url(f"{mirrors.sources}/", accept_any_response=True):
        raise HostError(f"{mirrors.masked_sources}: {failure}")
    return mirrors.masked_sources
