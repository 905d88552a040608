"""Containers and volumes that are removed together, however the run ends."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from docker.errors import APIError, NotFound

from auditor.build import process
from auditor.build.cache import CONTAINERS, cache_directory, claim_entry
from auditor.build.engines.docker.client import Client, Daemon, docker_daemon
from auditor.build.engines.docker.labels import (
    NOTE,
    OWNER_LABEL,
    REPOSITORY,
    RUN_LABEL,
    DaemonResources,
)
from auditor.core.errors import EngineError
from auditor.core.files import remove_tree
from auditor.core.locks import lock_file, try_lock

# Two pipes would reach the log out of order.
_ONE_PIPE = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh"]


@dataclass(frozen=True)
class Session:
    daemon: Daemon
    id: str

    def name(self, part: str) -> str:
        return f"mpiaudit-{self.id}-{part}"

    @property
    def labels(self) -> dict[str, str]:
        return {OWNER_LABEL: "true", RUN_LABEL: self.id}

    def settings(self, part: str) -> dict[str, object]:
        """For `create_container`, over whatever the image says."""
        return {
            "name": self.name(part),
            "labels": self.labels,
            "entrypoint": _ONE_PIPE,
            "user": "0:0",
            "healthcheck": {"test": ["NONE"]},
        }

    def hold(self, image: str, deadline: float | None) -> None:
        """Our locks mean nothing to the daemon's other users, but its images in use do."""

        def create(client: Client) -> None:
            no_network = client.create_host_config(network_mode="none")
            client.create_container(
                image, ["true"], host_config=no_network, **self.settings("hold")
            )

        self.daemon.call(create, deadline)

    def execute(
        self,
        part: str,
        create: Callable[[Client], object],
        on_line: process.OnLine,
        deadline: float | None,
    ) -> int:
        name = self.name(part)

        def attend(client: Client) -> int:
            create(client)
            # Before the start, and not through the logs, which depend on the site's log driver.
            output = client.attach(name, stream=True)
            client.start(name)
            for line in process.lines_of(output):
                on_line(line)
            status = int(client.wait(name)["StatusCode"])
            if status and client.inspect_container(name)["State"].get("OOMKilled"):
                on_line("Out of memory: the engine says that a process was killed for it")
            return status

        return self.daemon.call(attend, deadline)

    def remove(self, part: str) -> None:
        """Whatever fails here is met again when the run ends."""
        with suppress(EngineError):
            self.daemon.tidy(lambda client: remove_container(client, self.name(part)))


@contextmanager
def open_session(daemon: Daemon) -> Iterator[Session]:
    _sweep(daemon)
    with claim_entry(CONTAINERS, f"containers and volumes at {daemon.address}") as claim:
        resources = DaemonResources.at(daemon, RUN_LABEL, claim.name)
        try:
            resources.note_in(claim)
            yield Session(daemon, claim.name)
        finally:
            # The note stays if the daemon is gone, so that a later run finishes the job.
            with suppress(EngineError):
                remove_resources(resources, daemon)
                remove_tree(claim)


def _sweep(daemon: Daemon) -> None:
    """Remove what runs that were killed left in this daemon."""
    for claim in (note.parent for note in (cache_directory() / CONTAINERS).glob(f"*/{NOTE}")):
        with try_lock(claim, exclusive=True) as is_abandoned, suppress(EngineError):
            resources = DaemonResources.at(daemon, RUN_LABEL, claim.name)
            if is_abandoned and DaemonResources.noted_in(claim) == resources:
                remove_resources(resources, daemon)
                remove_tree(claim)
            if is_abandoned and not claim.exists():
                lock_file(claim).unlink()


def remove_resources(
    ours: DaemonResources, daemon: Daemon | None = None, *, spare_toolchain: bool = False
) -> None:
    if ours.host not in (None, socket.gethostname()):
        raise EngineError(f"it is in an engine on {ours.host}; prune it there")
    if daemon is None:
        current = docker_daemon()
        daemon = current if current.address == ours.address else Daemon(ours.address)

    def clear(client: Client) -> None:
        if ours.label.startswith(RUN_LABEL):
            _remove_run(client, ours.label)
        else:
            finished = f"{REPOSITORY}:{ours.label.partition('=')[2]}"
            _remove_images(client, ours.label, finished if spare_toolchain else None)

    daemon.tidy(clear)


def remove_container(client: Client, name: str) -> None:
    # Podman's forced removal would first wait ten seconds for it to stop.
    with suppress(APIError):
        client.kill(name)
    with suppress(NotFound):
        client.remove_container(name, v=True, force=True)


def _remove_run(client: Client, label: str) -> None:
    for container in client.containers(all=True, filters={"label": label}):
        remove_container(client, container["Id"])
    for volume in client.volumes(filters={"label": label})["Volumes"] or []:
        client.remove_volume(volume["Name"])


def _remove_images(client: Client, label: str, but_tag: str | None) -> None:
    """Never by force: another user of the daemon may have a container on one."""
    for image in client.images(filters={"label": label}):
        tags = [tag for tag in image["RepoTags"] or [] if tag != "<none>:<none>"]
        # Labels are inherited, so an image under any other name is somebody's own.
        ours = [tag for tag in tags if tag.startswith(f"{REPOSITORY}:") and tag != but_tag]
        for name in ours if tags else [image["Id"]]:
            with suppress(NotFound):
                client.remove_image(name)
