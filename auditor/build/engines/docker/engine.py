"""The Docker and Podman engines."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from auditor.build.cache import cache_entry
from auditor.build.engines.base import Container, ToolchainOrigin
from auditor.build.engines.docker import client, images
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
from auditor.build.engines.image_engine import ImageEngine, inspect_image, pull_error
from auditor.build.host import HostError
from auditor.build.image import Image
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
        server, cpus, memory = self._server, self.options.cpus, self.options.memory
        if (cpus and not server.limits_cpus) or (memory and not server.limits_memory):
            raise HostError(f"{server} cannot limit CPUs or memory; rootless mode needs cgroup v2")
        return str(server)

    @cached_property
    def _server(self) -> client.Server:
        server = self._find_server()
        # DOCKER_HOST may point to Podman, and the provenance must record what really ran.
        self.name = server.product.lower()
        return server

    def _find_server(self) -> client.Server:
        daemon = client.docker_daemon()
        try:
            return client.query_server(daemon)
        except EngineError as error:
            raise HostError(str(error), client.docker_fix(daemon, error)) from None

    def cores(self) -> int:
        return self._server.cores

    def machine(self) -> str:
        # A dry run may name an engine that is not running here.
        with suppress(HostError):
            return self._server.machine
        return super().machine()

    def definition(self, toolchain: Toolchain) -> str:
        return containerfile(toolchain, self.options.mirrors)

    def is_cached(self, toolchain: Toolchain, origin: ToolchainOrigin) -> bool:
        name = f"{REPOSITORY}:{_image_tag(toolchain, origin)}"
        return images.find(self._server.daemon, name) is not None

    def from_image(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        daemon, reference = self._server.daemon, registry_reference(toolchain)

        def build(tag: str, labels: dict[str, str]) -> None:
            log.progress.note(f"making {toolchain.name} from {reference}")
            # On an offline site, the image may have been added with `docker load`.
            base = images.find(daemon, reference, log.deadline)
            failure = images.pull(daemon, reference, log) if refresh or not base else None
            if not (base := images.find(daemon, reference, log.deadline)):
                raise pull_error(log, toolchain, failure or "the engine does not have it")
            if failure:
                log.progress.note(f"using the engine's copy, since the pull failed: {failure}")
            labels[ORIGIN_LABEL] = f"{reference} ({base['Id']})"
            labels[BASE_BYTES_LABEL] = str(base["Size"])
            script = "\n".join(install_script(toolchain, self.options.mirrors))
            images.install(daemon, base, script, tag, labels, self.options.image_network, log)

        return self._cached_image(toolchain, "image", build, log, refresh)

    def from_root(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        def import_root(tag: str, labels: dict[str, str]) -> None:
            with rootfs.open_root(toolchain, self.options.mirrors, log, refresh) as root:
                rootfs.check_intact(Path(root.reference))
                log.progress.note(f"importing {toolchain.name} into {self._server.product}")
                labels[ORIGIN_LABEL] = root.origin
                images.import_root(self._server.daemon, Path(root.reference), tag, labels, log)

        return self._cached_image(toolchain, "bootstrap", import_root, log, refresh)

    @contextmanager
    def _cached_image(
        self,
        toolchain: Toolchain,
        origin: ToolchainOrigin,
        create: Callable[[str, dict[str, str]], None],
        log: BuildLog,
        refresh: bool,
    ) -> Iterator[Image]:
        """Yield an image that the daemon stores under a content tag, and that the cache locks."""
        daemon, tag = self._server.daemon, _image_tag(toolchain, origin)
        name, resources = f"{REPOSITORY}:{tag}", DaemonResources.for_label(daemon, IMAGE_LABEL, tag)

        def make(directory: Path) -> None:
            resources.save(directory)
            info = previous = images.find(daemon, name, log.deadline)
            # The previous image keeps the tag until the new one has run successfully.
            temporary_tag = f"{tag}-new-{os.urandom(4).hex()}"
            try:
                if refresh or not info:
                    create(temporary_tag, {OWNER_LABEL: "true", IMAGE_LABEL: tag})
                    info = images.find(daemon, f"{REPOSITORY}:{temporary_tag}", log.deadline)
                if not info:
                    raise EngineError(f"{daemon.address} lost the image that it had just made")
                image = self._inspect(info, log)
                daemon.call(lambda api: api.tag(image.reference, REPOSITORY, tag))
            finally:
                images.remove_if_unused(daemon, f"{REPOSITORY}:{temporary_tag}")
            if previous and previous["Id"] != info["Id"] and len(previous["RepoTags"]) == 1:
                images.remove_if_unused(daemon, previous["Id"])
            image.save(directory)
            # Pruning leaves the base image in the engine, so its size does not count.
            base_bytes = int(_labels(info).get(BASE_BYTES_LABEL, 0))
            size = max(info["Size"] - base_bytes, 0)
            resources.model_copy(update={"bytes": size}).save(directory)

        def exists(entry: Path) -> bool:
            return images.find(daemon, Image.load(entry).reference, log.deadline) is not None

        key = f"{self.name}-{value_digest(resources.model_dump())[:16]}"
        title = f"{toolchain.name}: {name} at {daemon.address}"
        with (
            cache_entry(
                "toolchains", key, make, log, renew=refresh, description=title, is_valid=exists
            ) as entry,
            open_session(daemon) as session,
        ):
            image = Image.load(entry)
            session.pin_image(image.reference, log.deadline)
            yield image

    def _inspect(self, info: Mapping[str, Any], log: BuildLog) -> Image:
        environment = dict(item.partition("=")[::2] for item in info["Config"].get("Env") or [])
        origin = _labels(info).get(ORIGIN_LABEL, info["Id"])
        return inspect_image(self, info["Id"], origin, environment, log)

    @contextmanager
    def container(self, image: Image, directories: Mapping[str, Path]) -> Iterator[Container]:
        with open_session(self._server.daemon) as session:
            yield Volumes(session, image, directories, self.options)


class Podman(Docker):
    name = "podman"

    def _find_server(self) -> client.Server:
        for daemon in client.podman_daemons():
            try:
                if (server := client.query_server(daemon)).product == "Podman":
                    return server
                last_error = HostError(f"{daemon.address} is Docker, not Podman")
            except EngineError as error:
                last_error = HostError(str(error), client.podman_fix(daemon, error))
        raise last_error


def _labels(image: Mapping[str, Any]) -> dict[str, str]:
    return image["Config"].get("Labels") or {}


def _image_tag(toolchain: Toolchain, origin: ToolchainOrigin) -> str:
    if origin == "bootstrap":
        return rootfs.key(toolchain)
    return f"image-{value_digest(containerfile(toolchain, NO_MIRRORS))[:16]}"
