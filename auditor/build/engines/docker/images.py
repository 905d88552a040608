"""A toolchain into a daemon: pulled and added to, or imported."""

import json
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from docker.errors import DockerException, NotFound
from docker.utils.json_stream import json_stream

from auditor.build import process
from auditor.build.engines.base import is_proxy_setting
from auditor.build.engines.docker.client import Client, Daemon, explain
from auditor.build.engines.docker.containers import packed
from auditor.build.engines.docker.labels import REPOSITORY
from auditor.build.engines.docker.session import open_session
from auditor.build.log import BuildLog
from auditor.core.errors import EngineError


def find(daemon: Daemon, name: str, deadline: float | None = None) -> dict[str, Any] | None:
    def look(client: Client) -> dict[str, Any] | None:
        with suppress(NotFound):
            return dict(client.inspect_image(name))
        return None

    return daemon.call(look, deadline)


def drop(daemon: Daemon, name: str) -> None:
    """Unless it is absent or in use."""
    with suppress(EngineError):
        daemon.tidy(lambda client: client.remove_image(name))


def pull(daemon: Daemon, reference: str, log: BuildLog) -> str | None:
    """Return why the registry did not give it, if it did not."""

    def follow(client: Client, on_line: process.OnLine) -> str | None:
        try:
            for event in client.pull(reference, stream=True, decode=True):
                if error := _error_in(event):
                    return error
                if not event.get("progressDetail"):
                    on_line(" ".join(filter(None, [event.get("id"), event.get("status")])))
        except DockerException as error:
            return explain(error)
        return None

    refusals = []

    def start(on_line: process.OnLine) -> int:
        if refusal := daemon.call(lambda client: follow(client, on_line), log.deadline):
            refusals.append(refusal)
            on_line(refusal)
        return 0

    log.run(f"pull {reference}", start, compiles=False)
    return refusals[0] if refusals else None


def install(
    daemon: Daemon,
    base: Mapping[str, Any],
    script: str,
    tag: str,
    labels: Mapping[str, str],
    network: str | None,
    log: BuildLog,
) -> None:
    """Do what the Containerfile says, as a container that is then committed.

    Podman's build API cannot be stopped and ignores the name of a network, and Docker is
    retiring the only builder that its library can drive.
    """
    with open_session(daemon) as run:

        def create(client: Client) -> None:
            client.create_container(
                base["Id"],
                ["sh", "-c", script],
                working_dir="/",
                environment={k: v for k, v in os.environ.items() if is_proxy_setting(k)},
                host_config=client.create_host_config(network_mode=network),
                **run.settings("install") | {"labels": {**run.labels, **labels}},
            )

        def commit(client: Client) -> None:
            # The proxies were set for apt, and may hold a password.
            settings = client.inspect_container(run.name("install"))["Config"]["Env"] or []
            names = (setting.partition("=")[0] for setting in settings)
            changes = [f'ENV {name}=""' for name in names if is_proxy_setting(name)]
            changes += ["ENTRYPOINT []", 'CMD ["/bin/sh"]']
            client.commit(run.name("install"), REPOSITORY, tag, changes=changes)

        log.run(
            script,
            lambda on_line: run.execute("install", create, on_line, log.deadline),
            compiles=False,
        )
        daemon.call(commit, log.deadline)


def import_root(
    daemon: Daemon, root: Path, tag: str, labels: Mapping[str, str], log: BuildLog
) -> None:
    changes = [f"LABEL {name}={json.dumps(value)}" for name, value in labels.items()]

    def send(client: Client) -> str:
        with closing(packed(root)) as chunks:
            # Podman 4 ignores a tag that is given apart.
            stream, name = client.sending(chunks), f"{REPOSITORY}:{tag}"
            return str(client.import_image_from_data(stream, name, changes=changes))

    for event in json_stream([daemon.call(send, log.deadline)]):
        if error := _error_in(event):
            raise EngineError(f"{daemon.address} cannot import the root: {error}")


def _error_in(event: Mapping[str, Any]) -> str | None:
    """`error` is deprecated from API 1.48, and Podman leaves it out from 1.52."""
    said = (event.get("errorDetail") or {}).get("message") or event.get("error")
    return str(said) if said else None
