"""The base class of engines that can start from an image as well as from a bootstrapped root."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from auditor.build.engines.base import Engine, ToolchainOrigin, is_proxy_setting
from auditor.build.host import HostError
from auditor.build.image import Image
from auditor.build.log import BuildLog, PhaseError
from auditor.build.steps import Command
from auditor.build.toolchains import conda_layout, rootfs
from auditor.spec.toolchain import Toolchain

_PREFIX, _LOCK_PREFIX = "found: ", "locked: "
_LIST_PACKAGES = rf"""
echo "{_PREFIX}$(uname -m)"
if command -v dpkg-query >/dev/null; then dpkg-query -Wf '{_PREFIX}${{Package}} ${{Version}}\n'
fi
if command -v rpm >/dev/null; then rpm -qa --qf '{_PREFIX}%{{NAME}} %{{VERSION}}-%{{RELEASE}}\n'
fi
if [ -e {conda_layout.LOCK} ]; then sed 's/^/{_LOCK_PREFIX}/' {conda_layout.LOCK}; fi
"""


def pull_error(log: BuildLog, toolchain: Toolchain, reason: str) -> PhaseError:
    return PhaseError(log.phase, f"cannot pull {toolchain.image}: {reason}", "download")


class ImageEngine(Engine):
    @abstractmethod
    def definition(self, toolchain: Toolchain) -> str:
        """Return the file that adds the toolchain's packages to its image, or raise HostError."""

    @abstractmethod
    def is_cached(self, toolchain: Toolchain, origin: ToolchainOrigin) -> bool:
        """Return whether the toolchain has already been made from this origin."""

    @abstractmethod
    def from_image(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        """Raise PhaseError if the image cannot be pulled, or its packages cannot be installed."""

    @abstractmethod
    def from_root(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]: ...

    def check_toolchain(self, toolchain: Toolchain) -> None:
        if self._origin(toolchain) == "image":
            self.definition(toolchain)
        else:
            self._check_root(toolchain)

    def readiness(self, toolchain: Toolchain) -> str:
        origin = self._origin(toolchain)
        if self.is_cached(toolchain, origin):
            return "ready"
        return rootfs.readiness(toolchain) if origin == "bootstrap" else f"from {toolchain.image}"

    def describe(self, toolchain: Toolchain) -> str:
        if self._origin(toolchain) == "bootstrap":
            return rootfs.describe(toolchain, self.options.mirrors)
        return f"\n{self.definition(toolchain).rstrip()}"

    @contextmanager
    def base_image(self, toolchain: Toolchain, log: BuildLog, refresh: bool) -> Iterator[Image]:
        origin = self._origin(toolchain)
        make = self.from_root if origin == "bootstrap" else self.from_image
        with ExitStack() as stack:
            try:
                image = stack.enter_context(make(toolchain, log, refresh))
            except PhaseError as error:
                if origin == "bootstrap" or not self._may_use_root(toolchain):
                    raise
                try:
                    self._check_root(toolchain)
                except HostError as problem:
                    reason = f"{error.reason}\nA root cannot be bootstrapped either: {problem}"
                    raise PhaseError(log.phase, reason, error.transient) from None
                log.progress.note(f"{error.reason}\nUsing a bootstrapped root instead")
                image = stack.enter_context(self.from_root(toolchain, log, refresh))
            yield image

    def _check_root(self, toolchain: Toolchain) -> None:
        if not self.is_cached(toolchain, "bootstrap"):
            rootfs.check_available(toolchain)

    def _may_use_root(self, toolchain: Toolchain) -> bool:
        matches_image = toolchain.bootstrap is not None and toolchain.bootstrap.matches_image
        return matches_image and self.options.toolchain_from == "auto"

    def _origin(self, toolchain: Toolchain) -> ToolchainOrigin:
        """Return what to try first. The cache plays no part, so that all machines agree."""
        if not toolchain.image:
            return "bootstrap"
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
    env = {name: value for name, value in environment.items() if not is_proxy_setting(name)}
    image = Image(reference, origin, {}, environment=env)
    command = Command(("sh", "-c", _LIST_PACKAGES))
    with engine.container(image, {}) as container:
        start = partial(container.run, command, deadline=log.deadline)
        lines = log.output("list the image's packages", start)
    (machine,), *rows = (line.split()[1:] for line in lines if line.startswith(_PREFIX))
    packages = dict(row for row in rows if len(row) == 2)
    lock = (line.removeprefix(_LOCK_PREFIX) for line in lines if line.startswith(_LOCK_PREFIX))
    conda_lock = "".join(f"{line}\n" for line in lock)
    return replace(image, machine=machine, packages=packages, conda_lock=conda_lock)
