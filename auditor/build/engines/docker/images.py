"""Get a toolchain into a daemon: pull an image and install packages, or import a root."""

import json
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from docker.errors import DockerException, NotFound
from docker.utils.json_stream import json_stream

from auditor.build import process
from auditor.build.engines.base import is_proxy_setting
from auditor.build.engines.docker.client import Client, Daemon, explain
from auditor.build.engines.docker.containers import pack
from auditor.build.engines.docker.labels import REPOSITORY
from auditor.build.engines.docker.session import open_session
from auditor.build.log import BuildLog
from auditor.core.errors import EngineError


def find(daemon: Daemon, name: str, deadline: float | None = None) -> dict[str, Any] | None:
    def inspect(client: Client) -> dict[str, Any] | None:
        with suppress(NotFound):
            return dict(client.inspect_image(name))
        return None

    return daemon.call(inspect, deadline)


def remove_if_unused(daemon: Daemon, name: str) -> None:
    with suppress(EngineError):
        daemon.clean_up(lambda client: client.remove_image(name))


def pull(daemon: Daemon, reference: str, log: BuildLog) -> str | None:
    """Pull the image. Return the error message if the pull fails, and otherwise None."""

    def follow_pull(client: Client, on_line: process.OnLine) -> str | None:
        try:
            for event in client.pull(reference, stream=True, decode=True):
                if error := _event_error(event):
                    return error
                if not event.get("progressDetail"):
                    on_line(" ".join(filter(None, [event.get("id"), event.get("status")])))
        except DockerException as error:
            return explain(error)
        return None

    failures = []

    def start(on_line: process.OnLine) -> int:
        if failure := daemon.call(lambda client: follow_pull(client, on_line), log.deadline):
            failures.append(failure)
            on_line(failure)
        return 0

    log.run(f"pull {reference}", start, compiles=False)
    return failures[0] if failures else None


def install(
    daemon: Daemon,
    base: Mapping[str, Any],
    script: str,
    tag: str,
    labels: Mapping[str, str],
    network: str | None,
    log: BuildLog,
) -> None:
    """Run the Containerfile's script in a container, and commit the container as an image.

    Podman's build API cannot be stopped and ignores the name of a network, and Docker is
    retiring the only builder that its library can drive.
    """
    with open_session(daemon) as session:

        def create(client: Client) -> None:
            client.create_container(
                base["Id"],
                ["sh", "-c", script],
                working_dir="/",
                environment={k: v for k, v in os.environ.items() if is_proxy_setting(k)},
                host_config=client.create_host_config(network_mode=network),
                **session.settings("install") | {"labels": {**session.labels, **labels}},
            )

        def commit(client: Client) -> None:
            # The proxies were set for apt, and may contain a password.
            settings = client.inspect_container(session.name("install"))["Config"]["Env"] or []
            names = (setting.partition("=")[0] for setting in settings)
            changes = [f'ENV {name}=""' for name in names if is_proxy_setting(name)]
            changes += ["ENTRYPOINT []", 'CMD ["/bin/sh"]']
            client.commit(session.name("install"), REPOSITORY, tag, changes=changes)

        start = partial(session.execute, "install", create, deadline=log.deadline)
        log.run(script, start, compiles=False)
        daemon.call(commit, log.deadline)


def import_root(
    daemon: Daemon, root: Path, tag: str, labels: Mapping[str, str], log: BuildLog
) -> None:
    changes = [f"LABEL {name}={json.dumps(value)}" for name, value in labels.items()]

    def send(client: Client) -> str:
        with closing(pack(root)) as chunks:
            # Podman 4 ignores a tag that is passed separately from the name.
            stream, name = client.abortable(chunks), f"{REPOSITORY}:{tag}"
            return str(client.import_image_from_data(stream, name, changes=changes))

    for event in json_stream([daemon.call(send, log.deadline)]):
        if error := _event_error(event):
            raise EngineError(f"{daemon.address} cannot import the root: {error}")


def _event_error(event: Mapping[str, Any]) -> str | None:
    """Read both error fields: `error` is deprecated from API 1.48, and Podman drops it in 1.52."""
    message = (event.get("errorDetail") or {}).get("message") or event.get("error")
    return str(message) if message else None
