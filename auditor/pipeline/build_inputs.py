"""What went into one build and not into another."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

from auditor.core.model.audit import Audit, SavedVariant
from auditor.core.model.base import Document
from auditor.core.model.diff import InputChange
from auditor.core.model.provenance import SourceRecord, ToolchainRecord

_NO_EFFECT = ("name", "description")
# Their content is compared, since another machine has the same files in another directory.
_BY_CONTENT = ("mpich.source", "ucx.source", "mpich.patches", "toolchain")
_DIGITS_SHOWN = 12


class BuildInputs(Document):
    variant: SavedVariant
    sources: list[SourceRecord]
    toolchain: ToolchainRecord | None
    """None if the build did not get as far."""
    commands: list[str]

    @classmethod
    def of(cls, audit: Audit) -> Self | None:
        if not (built := audit.provenance):
            return None
        commands = [step.command for step in built.steps]
        return cls(
            variant=audit.variant or {},
            sources=built.sources,
            toolchain=built.toolchain,
            commands=commands,
        )


def changed_inputs(old: BuildInputs, new: BuildInputs) -> list[InputChange]:
    changes = [
        *_changes("spec", dict(_settings(old.variant)), dict(_settings(new.variant))),
        *_changes("source", _sources(old), _sources(new)),
    ]
    if old.toolchain and new.toolchain:
        changes += _changes("toolchain", _parts(old.toolchain), _parts(new.toolchain))
    if not changes:
        # As after a new mpiaudit, or an edit to the toolchain's definition.
        before, after = (dict(enumerate(each.commands, 1)) for each in (old, new))
        changes += [
            InputChange(kind="recipe", name=f"command {n}", old=before.get(n), new=after.get(n))
            for n in before | after
            if before.get(n) != after.get(n)
        ][:1]
    return changes


def _changes(kind: Any, old: Mapping[str, str], new: Mapping[str, str]) -> list[InputChange]:
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [InputChange(kind=kind, name=n, old=old.get(n), new=new.get(n)) for n in names]


def _settings(section: Mapping[str, Any], start: str = "") -> Iterator[tuple[str, str]]:
    for name, value in section.items():
        if (key := start + name) in (*_NO_EFFECT, *_BY_CONTENT):
            continue
        if isinstance(value, dict):
            yield from _settings(value, f"{key}.")
        elif isinstance(value, list):
            yield key, f"[{', '.join(map(str, value))}]"
        else:
            yield key, value if isinstance(value, str) else json.dumps(value)


def _sources(inputs: BuildInputs) -> dict[str, str]:
    told = {}
    for source in inputs.sources:
        digest = f"sha256 {source.sha256[:_DIGITS_SHOWN]}"
        project, _, version = source.name.partition(" ")
        if project == "patch":
            told[source.name] = f"{source.origin.rpartition('/')[2]} ({digest})"
        else:
            told[project] = f"{version} ({digest})" if version else digest
    return told


def _parts(toolchain: ToolchainRecord) -> dict[str, str]:
    return {"definition": toolchain.name, "origin": toolchain.origin, **toolchain.packages}
