"""A session groups containers and volumes, and removes them however the run ends."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from docker.errors import APIError, NotFound

from auditor.build import process
from auditor.build.cache import CONTAINERS, cache_directory, claim_entry
from auditor.build.engines.docker.client import Client, Daemon, docker_daemon
from auditor.build.engines.docker.labels import (
    OWNER_LABEL,
    RECORD_FILE,
    REPOSITORY,
    RUN_LABEL,
    DaemonResources,
)
from auditor.core.errors import EngineError
from auditor.core.files import remove_tree
from auditor.core.locks import lock_file, try_lock

# Separate pipes for stdout and stderr would reach the log out of order.
_MERGE_OUTPUT = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh"]


@dataclass(frozen=True)
class Session:
    daemon: Daemon
    id: str

    def name(self, suffix: str) -> str:
        return f"mpiaudit-{self.id}-{suffix}"

    @property
    def labels(self) -> dict[str, str]:
        return {OWNER_LABEL: "true", RUN_LABEL: self.id}

    def settings(self, suffix: str) -> dict[str, object]:
        """Return arguments for `create_container` that override the image's settings."""
        return {
            "name": self.name(suffix),
            "labels": self.labels,
            "entrypoint": _MERGE_OUTPUT,
            "user": "0:0",
            "healthcheck": {"test": ["NONE"]},
        }

    def pin_image(self, image: str, deadline: float | None) -> None:
        """Create a container from the image, so that the daemon's other users cannot remove it."""

        def create(client: Client) -> None:
            no_network = client.create_host_config(network_mode="none")
            client.create_container(
                image, ["true"], host_config=no_network, **self.settings("hold")
            )

        self.daemon.call(create, deadline)

    def execute(
        self,
        suffix: str,
        create: Callable[[Client], object],
        on_line: process.OnLine,
        deadline: float | None,
    ) -> int:
        name = self.name(suffix)

        def run_container(client: Client) -> int:
            create(client)
            # Attach before starting. The logs API would depend on the site's log driver.
            output = client.attach(name, stream=True)
            client.start(name)
            for line in process.split_lines(output):
                on_line(line)
            status = int(client.wait(name)["StatusCode"])
            if status and client.inspect_container(name)["State"].get("OOMKilled"):
                on_line("Out of memory: the engine reports that a process was killed")
            return status

        return self.daemon.call(run_container, deadline)

    def remove(self, suffix: str) -> None:
        """Remove one container. If this fails, the end of the session tries again."""
        with suppress(EngineError):
            self.daemon.clean_up(lambda client: _remove_container(client, self.name(suffix)))


@contextmanager
def open_session(daemon: Daemon) -> Iterator[Session]:
    _sweep(daemon)
    with claim_entry(CONTAINERS, f"containers and volumes at {daemon.address}") as claim:
        resources = DaemonResources.for_label(daemon, RUN_LABEL, claim.name)
        try:
            resources.save(claim)
            yield Session(daemon, claim.name)
        finally:
            # The record stays if the daemon is gone, so that a later run finishes the job.
            with suppress(EngineError):
                remove_resources(resources, daemon)
                remove_tree(claim)


def _sweep(daemon: Daemon) -> None:
    """Remove the containers and volumes that killed runs left in this daemon."""
    for record in (cache_directory() / CONTAINERS).glob(f"*/{RECORD_FILE}"):
        claim = record.parent
        with try_lock(claim, exclusive=True) as is_abandoned, suppress(EngineError):
            resources = DaemonResources.for_label(daemon, RUN_LABEL, claim.name)
            if is_abandoned and DaemonResources.load(claim) == resources:
                remove_resources(resources, daemon)
                remove_tree(claim)
            if is_abandoned and not claim.exists():
                lock_file(claim).unlink()


def remove_resources(
    resources: DaemonResources, daemon: Daemon | None = None, *, keep_toolchain: bool = False
) -> None:
    if resources.host not in (None, socket.gethostname()):
        raise EngineError(f"it is in an engine on {resources.host}; prune it there")
    if daemon is None:
        current = docker_daemon()
        daemon = current if current.address == resources.address else Daemon(resources.address)

    def remove(client: Client) -> None:
        if resources.label.startswith(RUN_LABEL):
            _remove_run(client, resources.label)
        else:
            toolchain_tag = f"{REPOSITORY}:{resources.label.partition('=')[2]}"
            _remove_images(client, resources.label, toolchain_tag if keep_toolchain else None)

    daemon.clean_up(remove)


def _remove_container(client: Client, name: str) -> None:
    # Podman's forced removal would first wait ten seconds for it to stop.
    with suppress(APIError):
        client.kill(name)
    with suppress(NotFound):
        client.remove_container(name, v=True, force=True)


def _remove_run(client: Client, label: str) -> None:
    for container in client.containers(all=True, filters={"label": label}):
        _remove_container(client, container["Id"])
    for volume in client.volumes(filters={"label": label})["Volumes"] or []:
        client.remove_volume(volume["Name"])


def _remove_images(client: Client, label: str, keep_tag: str | None) -> None:
    """Remove the images without force, since another user may have a container on one."""
    for image in client.images(filters={"label": label}):
        tags = [tag for tag in image["RepoTags"] or [] if tag != "<none>:<none>"]
        # Labels are inherited, so an image under any other name belongs to someone else.
        removable = [tag for tag in tags if tag.startswith(f"{REPOSITORY}:") and tag != keep_tag]
        for name in removable if tags else [image["Id"]]:
            with suppress(NotFound):
                client.remove_image(name)
