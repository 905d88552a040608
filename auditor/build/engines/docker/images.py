"""A toolchain into a daemon: pulled and built upon, or imported."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound
from docker.utils.json_stream import json_stream

from auditor.build import process
from auditor.build.engines.definitions import label_instruction
from auditor.build.engines.docker import transfer
from auditor.build.engines.docker.daemon import Client, Daemon, explain
from auditor.build.log import BuildLog
from auditor.errors import EngineError

REPOSITORY = "localhost/mpiaudit"


def find(daemon: Daemon, name: str, deadline: float | None = None) -> dict[str, Any] | None:
    def look(client: Client) -> dict[str, Any] | None:
        with suppress(NotFound):
            return dict(client.inspect_image(name))
        return None

    return daemon.call(look, deadline)


def pull(daemon: Daemon, reference: str, log: BuildLog) -> str | None:
    """Return why the registry did not give it, if it did not."""

    def follow(client: Client, on_line: process.OnLine) -> str | None:
        try:
            for event in client.pull(reference, stream=True, decode=True):
                if error := event.get("error"):
                    return str(error)
                if not event.get("progressDetail"):
                    on_line(" ".join(filter(None, [event.get("id"), event.get("status")])))
        except APIError as error:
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


def build(
    daemon: Daemon, containerfile: str, tag: str, log: BuildLog, network: str | None, afresh: bool
) -> None:
    def follow(client: Client, on_line: process.OnLine) -> int:
        events = client.build(
            fileobj=io.BytesIO(containerfile.encode()),
            tag=f"{REPOSITORY}:{tag}",
            network_mode=network,
            nocache=afresh,
            rm=True,
            forcerm=True,
            decode=True,
        )
        errors: list[str] = []
        for line in process.lines_of(_output(events, errors)):
            on_line(line)
        for error in errors:
            on_line(error)
        return len(errors)

    log.run(
        f"build this Containerfile\n{containerfile}",
        lambda on_line: daemon.call(lambda client: follow(client, on_line), log.deadline),
        compiles=False,
    )


def _output(events: Iterable[Mapping[str, Any]], errors: list[str]) -> Iterator[bytes]:
    for event in events:
        errors += [event["error"]] if event.get("error") else []
        yield event.get("stream", "").encode(errors="replace")


def import_root(
    daemon: Daemon, root: Path, tag: str, labels: Mapping[str, str], log: BuildLog
) -> None:
    changes = [label_instruction({name: value}) for name, value in labels.items()]

    def send(client: Client) -> str:
        with closing(transfer.packed(root)) as chunks:
            # Podman 4 ignores a tag that is given apart.
            stream, name = client.sending(chunks), f"{REPOSITORY}:{tag}"
            return str(client.import_image_from_data(stream, name, changes=changes))

    for event in json_stream([daemon.call(send, log.deadline)]):
        if error := event.get("error"):
            raise EngineError(f"{daemon.address} cannot import the root: {error}")
