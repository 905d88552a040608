"""What an image holds, learnt by running it once and then kept in its cache entry."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from auditor.build.engines.base import Engine, Image, is_proxy_setting
from auditor.build.log import BuildLog
from auditor.build.steps import Command

_RECORD = "image.json"
_IMAGE = TypeAdapter(Image)
_MARK = "found: "
_LIST_CONTENT = rf"""
echo "{_MARK}$(uname -m)"
if command -v dpkg-query >/dev/null; then dpkg-query -Wf '{_MARK}${{Package}} ${{Version}}\n'
elif command -v rpm >/dev/null; then rpm -qa --qf '{_MARK}%{{NAME}} %{{VERSION}}-%{{RELEASE}}\n'
fi
"""


def inspected(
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
