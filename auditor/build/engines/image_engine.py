"""Engines that can start from the toolchain's image as well as from its bootstrapped root."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from auditor.build.engines.base import Engine, Image, ToolchainOrigin, is_proxy_setting
from auditor.build.log import BuildLog, PhaseError
from auditor.build.steps import Command
from auditor.build.toolchains import rootfs
from auditor.spec.toolchain import Toolchain

_RECORD = "image.json"
_IMAGE = TypeAdapter(Image)
_MARK = "found: "
_LIST_CONTENT = rf"""
echo "{_MARK}$(uname -m)"
if command -v dpkg-query >/dev/null; then dpkg-query -Wf '{_MARK}${{Package}} ${{Version}}\n'
elif command -v rpm >/dev/null; then rpm -qa --qf '{_MARK}%{{NAME}} %{{VERSION}}-%{{RELEASE}}\n'
fi
"""


def failed_pull(log: BuildLog, toolchain: Toolchain, reason: str) -> PhaseError:
    message = f"cannot pull {toolchain.image}: {reason}"
    if toolchain.bootstrap and toolchain.bootstrap.matches_image:
        message += "\nTo build without a registry, pass --toolchain-from bootstrap."
    return PhaseError(log.phase, message)


class ImageEngine(Engine):
    @abstractmethod
    def definition(self, toolchain: Toolchain) -> str:
        """The file that adds the toolchain's packages to its image, or raise Obstacle."""

    @abstractmethod
    def holds(self, toolchain: Toolchain, origin: ToolchainOrigin) -> bool:
        """Whether the toolchain has been made from there already."""

    @abstractmethod
    def from_image(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        """Raise PhaseError if the image cannot be pulled or added to."""

    @abstractmethod
    def from_root(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]: ...

    def check_toolchain(self, toolchain: Toolchain) -> None:
        if self._origin(toolchain) == "image":
            self.definition(toolchain)
        elif not self.holds(toolchain, "bootstrap"):
            rootfs.check(toolchain)

    def readiness(self, toolchain: Toolchain) -> str:
        origin = self._origin(toolchain)
        if self.holds(toolchain, origin):
            return "ready"
        return rootfs.readiness(toolchain) if origin == "bootstrap" else f"from {toolchain.image}"

    def describe(self, toolchain: Toolchain) -> str:
        if self._origin(toolchain) == "bootstrap":
            return rootfs.command(toolchain, self.options.mirrors)
        return f"\n{self.definition(toolchain).rstrip()}"

    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> AbstractContextManager[Image]:
        if self._origin(toolchain) == "bootstrap":
            return self.from_root(toolchain, log, refresh)
        return self.from_image(toolchain, log, refresh)

    def _origin(self, toolchain: Toolchain) -> ToolchainOrigin:
        """Resolve `auto` from the options and the toolchain alone, so that all machines agree."""
        if self.options.toolchain_from != "auto":
            return self.options.toolchain_from
        bootstrap, mirrors = toolchain.bootstrap, self.options.mirrors
        if not bootstrap or not bootstrap.matches_image:
            return "image"
        # Debian's image has no CA certificates, and cannot see the host's directories.
        is_reachable = all(" http://" in line for line in mirrors.apt_sources(bootstrap))
        return "image" if is_reachable and not mirrors.is_private(bootstrap) else "bootstrap"


def inspect_image(
    engine: Engine, reference: str, origin: str, environment: Mapping[str, str], log: BuildLog
) -> Image:
    kept = {name: value for name, value in environment.items() if not is_proxy_setting(name)}
    image = Image(reference, origin, {}, environment=kept)
    command = Command(("sh", "-c", _LIST_CONTENT))
    with engine.container(image, {}) as container:
        lines = log.output(
            "list the image's packages",
            lambda on_line: container.run(command, on_line, log.deadline),
        )
    (machine,), *rows = (line.split()[1:] for line in lines if line.startswith(_MARK))
    return replace(image, machine=machine, packages=dict(row for row in rows if len(row) == 2))


def save(image: Image, entry: Path) -> None:
    (entry / _RECORD).write_bytes(_IMAGE.dump_json(image, indent=1))


def load(entry: Path) -> Image:
    return _IMAGE.validate_json((entry / _RECORD).read_bytes())
