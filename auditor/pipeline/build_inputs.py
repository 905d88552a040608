"""Compare the inputs of two builds: their variants, sources, toolchains and commands."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

from auditor.core.model.audit import Audit, SavedVariant
from auditor.core.model.base import Document
from auditor.core.model.diff import InputChange
from auditor.core.model.provenance import SourceRecord, ToolchainRecord
from auditor.spec.variant import Variant

_COSMETIC_KEYS = ("name", "description")
# These keys name files whose paths differ between machines, so their content is compared instead.
_PATH_KEYS = ("mpich.source", "ucx.source", "mpich.patches", "toolchain", "targets")
_DIGITS_SHOWN = 12


class BuildInputs(Document):
    variant: SavedVariant
    sources: list[SourceRecord]
    toolchain: ToolchainRecord | None
    """None if the build stopped before it had a toolchain."""
    commands: list[str]

    @classmethod
    def of(cls, audit: Audit) -> Self | None:
        if not (provenance := audit.provenance):
            return None
        return cls(
            variant=audit.variant or {},
            sources=provenance.sources,
            toolchain=provenance.toolchain,
            commands=[step.command for step in provenance.steps],
        )


def changed_inputs(old: BuildInputs, new: BuildInputs) -> list[InputChange]:
    # A key that an earlier release did not have had its default value.
    defaults = dict(_flatten(Variant().model_dump(exclude_none=True)))
    old_keys, new_keys = (defaults | dict(_flatten(side.variant)) for side in (old, new))
    changes = [
        *_changes("spec", old_keys, new_keys),
        *_changes("source", _source_labels(old), _source_labels(new)),
    ]
    if old.toolchain and new.toolchain:
        changes += _changes("toolchain", _versions(old.toolchain), _versions(new.toolchain))
    # Upgrading mpiaudit or editing the toolchain's definition may change only the commands.
    return changes or _changes("recipe", _commands(old), _commands(new))[:1]


def _commands(inputs: BuildInputs) -> dict[str, str]:
    return {f"command {number}": command for number, command in enumerate(inputs.commands, 1)}


def _changes(kind: Any, old: Mapping[str, str], new: Mapping[str, str]) -> list[InputChange]:
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [InputChange(kind=kind, name=n, old=old.get(n), new=new.get(n)) for n in names]


def _flatten(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in section.items():
        if (key := prefix + name) in (*_COSMETIC_KEYS, *_PATH_KEYS):
            continue
        if isinstance(value, dict):
            yield from _flatten(value, f"{key}.")
        elif isinstance(value, list):
            yield key, f"[{', '.join(map(str, value))}]"
        else:
            yield key, value if isinstance(value, str) else json.dumps(value)


def _source_labels(inputs: BuildInputs) -> dict[str, str]:
    labels = {}
    for source in inputs.sources:
        digest = f"sha256 {source.sha256[:_DIGITS_SHOWN]}"
        project, _, version = source.name.partition(" ")
        if project == "patch":
            labels[source.name] = f"{source.origin.rpartition('/')[2]} ({digest})"
        else:
            labels[project] = f"{version} ({digest})" if version else digest
    return labels


def _versions(toolchain: ToolchainRecord) -> dict[str, str]:
    site = {name: f"sha256 {digest[:_DIGITS_SHOWN]}" for name, digest in toolchain.site.items()}
    return {"definition": toolchain.name, "origin": toolchain.origin, **toolchain.packages, **site}
