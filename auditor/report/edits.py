"""A plan's edits, spelt so that they work where they are pasted."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import yaml

from auditor.rules.remedies.records import Edit


def for_a_variant(edit: Edit) -> str:
    """A file nests the keys that `--set` joins with dots."""
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for dotted, value in edit.variant.items():
        section, _, key = dotted.partition(".")
        sections[section][key] = value
    return "\n".join(f"{section}: {_flow(keys)}" for section, keys in sections.items())


def as_options(edits: Iterable[Edit]) -> str:
    settings = {key: value for edit in edits for key, value in edit.variant.items()}
    assignments = (f"{key}={_flow([value])[1:-1]}" for key, value in settings.items())
    return " ".join(f"--set {shlex.quote(each)}" for each in assignments)


def _flow(value: dict[str, Any] | list[Any]) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=math.inf).strip()
