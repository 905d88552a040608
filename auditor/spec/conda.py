"""The conda-forge part of a toolchain, and the lock file that repeats it."""

import platform
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import unquote

from pydantic import AfterValidator, model_validator

from auditor.core.model.fields import matching
from auditor.spec.fields import LocalPath, SpecModel, Word

CONDA_PREFIX = "/opt/toolchain"
"""Where a build sees conda's packages. Nodes do not have it, so no install may name it."""
CONDA_CUDA_PREFIX = f"{CONDA_PREFIX}/cuda"
ALWAYS_INSTALLED = ["patchelf"]
"""What the build needs to remove the toolchain from run paths."""
_LOCK_LINE = re.compile(
    r"\S*/(?P<subdir>[\w-]+)/(?P<file>(?P<name>[\w.+-]+)-(?P<version>[\w.+!]+)-(?P<build>[\w.+]+)"
    r"\.(?:conda|tar\.bz2))#(?:sha256:)?(?P<sha256>[0-9a-f]{64})",
    re.ASCII,
)


def conda_platform() -> str:
    return f"linux-{platform.machine().replace('x86_64', '64')}"


@dataclass(frozen=True)
class LockedPackage:
    subdir: str
    file: str
    name: str
    version: str
    build: str
    sha256: str


def parse_lock(text: str) -> list[LockedPackage]:
    """Read conda's explicit format. The channel in each URL is ignored, so that mirrors work."""
    packages = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _LOCK_LINE.fullmatch(unquote(line)):
            packages.append(LockedPackage(**match.groupdict()))
        elif line and not line.startswith(("#", "@EXPLICIT")):
            raise ValueError(f"line {number} is not a package's URL followed by #SHA256")
    if not packages:
        raise ValueError("it lists no packages")
    return packages


def format_lock(packages: list[LockedPackage]) -> str:
    """Write the format that `conda create --file` takes. It names conda-forge, never a mirror."""
    from rattler import Channel

    channel = Channel("conda-forge").base_url.rstrip("/")
    urls = sorted(f"{channel}/{p.subdir}/{p.file}#{p.sha256}" for p in packages)
    return "\n".join([f"# platform: {conda_platform()}", "@EXPLICIT", *urls, ""])


_MatchSpec = Annotated[
    str,
    matching(r"\w[\w$.+-]*([ =<>!~][\w.*,|=<>!~+ ]*)?", "a conda package such as ucx=1.18"),
    AfterValidator(lambda spec: spec.replace("$PLATFORM", conda_platform())),
]


def package_name(spec: str) -> str:
    return re.split(r"[ =<>!~]", spec)[0]


def _last_of_each_name(specs: list[str]) -> list[str]:
    return list({package_name(spec): spec for spec in specs}.values())


class Conda(SpecModel):
    packages: Annotated[list[_MatchSpec], AfterValidator(_last_of_each_name)] = []
    """Added to those of the definition that this one extends, or replacing one of the same name."""
    link_only: list[_MatchSpec] = []
    """Libraries that are added without their dependencies, which an old gcc would conflict with."""
    lock: LocalPath | None = None
    """A file that lists exact packages. It is installed instead of `packages`."""
    base_cuda: list[Word] = []
    """The packages of the image or Debian root that put CUDA's files among glibc's, in /usr."""

    @cached_property
    def locked(self) -> list[LockedPackage]:
        return parse_lock(Path(self.lock).read_text("utf-8-sig")) if self.lock else []

    @property
    def glibc(self) -> str | None:
        """The version of the sysroot, which is the glibc that conda's compilers link against."""
        return self.version_of(f"sysroot_{conda_platform()}")

    def version_of(self, name: str) -> str | None:
        """Return the version that the lock or a spec fixes, which may be only its first numbers."""
        specs = [f"{package.name}={package.version}" for package in self.locked] or self.packages
        exact = re.compile(rf"{re.escape(name)}[= ]+(\d+(?:\.\d+)*)[^|,]*")
        return next((match[1] for match in map(exact.fullmatch, specs) if match), None)

    @model_validator(mode="after")
    def _check_packages(self) -> Self:
        if not self.packages and not self.lock:
            raise ValueError("needs packages or a lock")
        if self.lock:
            self._check_lock()
        if any(spec.startswith("sysroot_") for spec in self.packages) and "." not in (
            self.glibc or ""
        ):
            raise ValueError("needs the sysroot's exact version, as in sysroot_$PLATFORM=2.28")
        return self

    def _check_lock(self) -> None:
        from rattler import BuildString, MatchSpec, PackageRecord
        from rattler.exceptions import InvalidMatchSpecError, InvalidVersionError

        try:
            locked = self.locked
            records = [
                PackageRecord(p.name, p.version, BuildString(p.build), 0, p.subdir) for p in locked
            ]
        except (OSError, ValueError, InvalidVersionError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ValueError(f"cannot read the lock {self.lock}: {reason}") from None
        if other := {package.subdir for package in locked} - {"noarch", conda_platform()}:
            raise ValueError(f"the lock is for {min(other)}, not {conda_platform()}")
        # The toolchain's other keys describe these packages, so a lock must not contradict them.
        for spec in (*self.packages, *self.link_only, *ALWAYS_INSTALLED):
            try:
                is_locked = any(map(MatchSpec(spec).matches, records))
            except InvalidMatchSpecError as error:
                raise ValueError(f"{spec!r} is not a conda package: {error}") from None
            if not is_locked:
                raise ValueError(f"the lock has no {spec}; remove the lock, and build again")
