"""Docker and Podman as engines."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from auditor.build.cache import cache_entry
from auditor.build.engines.base import Container, Image, ToolchainOrigin
from auditor.build.engines.docker import images
from auditor.build.engines.docker.client import (
    Server,
    docker_daemon,
    docker_fix,
    podman_daemons,
    podman_fix,
    query_server,
)
from auditor.build.engines.docker.containers import Volumes
from auditor.build.engines.docker.labels import (
    BASE_BYTES_LABEL,
    IMAGE_LABEL,
    ORIGIN_LABEL,
    OWNER_LABEL,
    REPOSITORY,
    DaemonResources,
)
from auditor.build.engines.docker.session import open_session
from auditor.build.engines.image_engine import ImageEngine, failed_pull, inspect_image, load, save
from auditor.build.host import HostError
from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS
from auditor.build.toolchains import rootfs
from auditor.build.toolchains.containerfile import containerfile, install_script, registry_reference
from auditor.core.errors import EngineError
from auditor.core.files import value_digest
from auditor.spec.toolchain import Toolchain


class Docker(ImageEngine):
    name = "docker"

    def probe(self) -> str:
        server = self._server
        if (self.options.cpus and not server.limits_cpus) or (
            self.options.memory and not server.limits_memory
        ):
            raise HostError(f"{server} cannot limit CPUs or memory; rootless, that needs cgroup v2")
        return str(server)

    @cached_property
    def _server(self) -> Server:
        server = self._find()
        # DOCKER_HOST may lead to Podman, and the provenance should say what ran.
        self.name = server.product.lower()
        return server

    def _find(self) -> Server:
        daemon = docker_daemon()
        try:
            return query_server(daemon)
        except EngineError as error:
            raise HostError(str(error), docker_fix(daemon, error)) from None

    def cores(self) -> int:
        return self._server.cores

    def definition(self, toolchain: Toolchain) -> str:
        return containerfile(toolchain, self.options.mirrors)

    def holds(self, toolchain: Toolchain, origin: ToolchainOrigin) -> bool:
        name = f"{REPOSITORY}:{_tag(toolchain, origin)}"
        return images.find(self._server.daemon, name) is not None

    def from_image(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        daemon, reference = self._server.daemon, registry_reference(toolchain)

        def build(tag: str, labels: dict[str, str]) -> None:
            log.progress.note(f"making {toolchain.name} from {reference}")
            # On a closed site the image may have come by `docker load`.
            base = images.find(daemon, reference, log.deadline)
            refusal = images.pull(daemon, reference, log) if refresh or not base else None
            if not (base := images.find(daemon, reference, log.deadline)):
                raise failed_pull(log, toolchain, refusal or "the engine does not have it")
            if refusal:
                log.progress.note(f"using the engine's own copy, since the pull failed: {refusal}")
            labels[ORIGIN_LABEL] = f"{reference} ({base['Id']})"
            labels[BASE_BYTES_LABEL] = str(base["Size"])
            script = "\n".join(install_script(toolchain, self.options.mirrors))
            images.install(daemon, base, script, tag, labels, self.options.image_network, log)

        return self._kept(toolchain, "image", build, log, refresh)

    def from_root(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        def send(tag: str, labels: dict[str, str]) -> None:
            with rootfs.bootstrapped(toolchain, self.options.mirrors, log, refresh) as made:
                rootfs.check_intact(Path(made.reference))
                log.progress.note(f"importing {toolchain.name} into {self._server.product}")
                labels[ORIGIN_LABEL] = made.origin
                images.import_root(self._server.daemon, Path(made.reference), tag, labels, log)

        return self._kept(toolchain, "bootstrap", send, log, refresh)

    @contextmanager
    def _kept(
        self,
        toolchain: Toolchain,
        origin: ToolchainOrigin,
        create: Callable[[str, dict[str, str]], None],
        log: BuildLog,
        refresh: bool,
    ) -> Iterator[Image]:
        """The daemon has the image, under a tag that says what is in it; the cache has its lock."""
        daemon, tag = self._server.daemon, _tag(toolchain, origin)
        name, resources = f"{REPOSITORY}:{tag}", DaemonResources.at(daemon, IMAGE_LABEL, tag)

        def make(directory: Path) -> None:
            resources.note_in(directory)
            found = earlier = images.find(daemon, name, log.deadline)
            # An earlier image keeps the tag until the new one has been seen to run.
            draft = f"{tag}-new-{os.urandom(4).hex()}"
            try:
                if refresh or not found:
                    create(draft, {OWNER_LABEL: "true", IMAGE_LABEL: tag})
                    found = images.find(daemon, f"{REPOSITORY}:{draft}", log.deadline)
                if not found:
                    raise EngineError(f"{daemon.address} lost the image that it had just made")
                image = self._inspected(found, log)
                daemon.call(lambda client: client.tag(image.reference, REPOSITORY, tag))
            finally:
                images.drop(daemon, f"{REPOSITORY}:{draft}")
            if earlier and earlier["Id"] != found["Id"] and len(earlier["RepoTags"]) == 1:
                images.drop(daemon, earlier["Id"])
            save(image, directory)
            # What was pulled stays in the engine, so pruning does not free it.
            pulled = int(_labels(found).get(BASE_BYTES_LABEL, 0))
            resources.model_copy(update={"bytes": max(found["Size"] - pulled, 0)}).note_in(
                directory
            )

        def is_in_daemon(entry: Path) -> bool:
            return images.find(daemon, load(entry).reference, log.deadline) is not None

        key = f"{self.name}-{value_digest(resources.model_dump())[:16]}"
        told = f"{toolchain.name}: {name} at {daemon.address}"
        with (
            cache_entry(
                "toolchains", key, make, log, renew=refresh, description=told, is_valid=is_in_daemon
            ) as entry,
            open_session(daemon) as run,
        ):
            image = load(entry)
            run.hold(image.reference, log.deadline)
            yield image

    def _inspected(self, found: Mapping[str, Any], log: BuildLog) -> Image:
        environment = dict(each.partition("=")[::2] for each in found["Config"].get("Env") or [])
        origin = _labels(found).get(ORIGIN_LABEL, found["Id"])
        return inspect_image(self, found["Id"], origin, environment, log)

    @contextmanager
    def container(self, image: Image, directories: Mapping[str, Path]) -> Iterator[Container]:
        with open_session(self._server.daemon) as run:
            yield Volumes(run, image, directories, self.options)


class Podman(Docker):
    name = "podman"

    def _find(self) -> Server:
        for daemon in podman_daemons():
            try:
                if (server := query_server(daemon)).product == "Podman":
                    return server
                obstacle = HostError(f"{daemon.address} is Docker's")
            except EngineError as error:
                obstacle = HostError(str(error), podman_fix(daemon, error))
        raise obstacle


def _labels(image: Mapping[str, Any]) -> dict[str, str]:
    return image["Config"].get("Labels") or {}


def _tag(toolchain: Toolchain, origin: ToolchainOrigin) -> str:
    if origin == "bootstrap":
        return rootfs.key(toolchain)
    return f"image-{value_digest(containerfile(toolchain, NO_MIRRORS))[:16]}"
