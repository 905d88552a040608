"""Engines that can start from the toolchain's image as well as from its bootstrapped root."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from auditor.build.engines.base import Engine, Image, ToolchainOrigin, is_proxy_setting
from auditor.build.host import HostError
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
    return PhaseError(log.phase, f"cannot pull {toolchain.image}: {reason}")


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
        if self._origin(toolchain) != "bootstrap":
            self.definition(toolchain)
        elif not self.holds(toolchain, "bootstrap"):
            rootfs.check(toolchain)

    def readiness(self, toolchain: Toolchain) -> str:
        origin = self._origin_at_hand(toolchain)
        if origin != "auto" and self.holds(toolchain, origin):
            return "ready"
        return rootfs.readiness(toolchain) if origin == "bootstrap" else f"from {toolchain.image}"

    def describe(self, toolchain: Toolchain) -> str:
        origin = self._origin(toolchain)
        if origin == "bootstrap":
            return rootfs.command(toolchain, self.options.mirrors)
        lines = ["", self.definition(toolchain)]
        if origin == "auto":
            lines += ["# Instead, if this root is in the cache or the image cannot be made:"]
            lines += [f"#   {rootfs.command(toolchain, self.options.mirrors)}"]
        return "\n".join(lines).rstrip()

    @contextmanager
    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> Iterator[Image]:
        origin = self._origin_at_hand(toolchain)
        make = self.from_root if origin == "bootstrap" else self.from_image
        with ExitStack() as held:
            try:
                image = held.enter_context(make(toolchain, log, refresh))
            except PhaseError as error:
                if origin != "auto":
                    raise
                self._check_fallback(toolchain, error, log)
                image = held.enter_context(self.from_root(toolchain, log, refresh))
            yield image

    def _origin(self, toolchain: Toolchain) -> ToolchainOrigin:
        """`auto` only where either would do."""
        asked, bootstrap = self.options.toolchain_from, toolchain.bootstrap
        if asked != "auto":
            return asked
        if not bootstrap or not bootstrap.matches_image:
            return "image"
        # Debian's image has no certificates, and sees no directory of the host.
        is_in_reach = all(
            " http://" in line for line in self.options.mirrors.apt_sources(bootstrap)
        )
        is_public = not self.options.mirrors.is_private(bootstrap)
        return "auto" if is_in_reach and is_public else "bootstrap"

    def _origin_at_hand(self, toolchain: Toolchain) -> ToolchainOrigin:
        """What was used before is used again, whether or not a registry answers today."""
        if (origin := self._origin(toolchain)) != "auto":
            return origin
        if self.holds(toolchain, "image"):
            return "image"
        has_root = rootfs.is_cached(toolchain) or self.holds(toolchain, "bootstrap")
        return "bootstrap" if has_root else "auto"

    def _check_fallback(self, toolchain: Toolchain, error: PhaseError, log: BuildLog) -> None:
        try:
            rootfs.check(toolchain)
        except HostError as obstacle:
            reason = f"{error.reason}\nNor can it be bootstrapped: {obstacle}"
            raise PhaseError(log.phase, reason) from None
        log.progress.note(f"{error.reason}\nUsing a bootstrapped root instead")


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
