"""Take our belongings out of a daemon."""

import socket
from contextlib import suppress

from docker.errors import APIError, NotFound

from auditor.build.engines.docker import endpoints
from auditor.build.engines.docker.belongings import REPOSITORY, RUN_LABEL, Belongings
from auditor.build.engines.docker.daemon import Client, Daemon
from auditor.errors import EngineError


def remove(
    ours: Belongings, daemon: Daemon | None = None, *, spare_toolchain: bool = False
) -> None:
    if ours.host not in (None, socket.gethostname()):
        raise EngineError(f"it is in an engine on {ours.host}; prune it there")
    if daemon is None:
        current = endpoints.of_docker()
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
