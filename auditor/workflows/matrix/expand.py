"""Expand a matrix's axes, `exclude` and `include` as GitHub Actions does, and name the results."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePath
from typing import Any

from auditor.core.credentials import mask_credentials
from auditor.core.files import value_digest
from auditor.core.units import Key, dotted_key
from auditor.spec.layers import Layer
from auditor.spec.matrix import Job
from auditor.spec.problems import Problem, did_you_mean

MAX_CELLS = 1000
_INCLUDE, _EXCLUDE = ("matrix", "include"), ("matrix", "exclude")
VARIANT, NAME, INSTALL = ("variant",), ("name",), ("install",)
_MAX_NAME, _DIGEST_DIGITS = 80, 6
_UNCLEAR_WITHOUT_KEY = re.compile(r"\d*|true|false|yes|no|on|off|none|default|auto", re.IGNORECASE)
_FILE_SUFFIX = re.compile(r"\.(ya?ml|patch|diff|tar\.\w+|t\wz|conda|whl|deb|rpm)$")


@dataclass(frozen=True)
class Setting:
    value: Any
    written_at: Key
    """The key under which the matrix file sets the value."""

    def agrees_with(self, other: "Setting") -> bool:
        """Compare the values, treating `sm_80` and `[sm_80]` as equal."""
        return other.value in (self.value, [self.value]) or [other.value] == self.value


Settings = dict[Key, Setting]


@dataclass
class Combination:
    axes: Settings
    """The settings that distinguish this combination from the others."""
    added: Settings = field(default_factory=dict)


def flatten_settings(value: Any, written_at: Key, key: Key = ()) -> Settings:
    """Return one setting for each leaf of nested sections. Only outermost keys may be dotted."""
    if not isinstance(value, dict):
        return {key: Setting(value, written_at)}
    settings: Settings = {}
    for name, inner in value.items():
        parts = (name,) if key else name.split(".")
        settings |= flatten_settings(inner, (*written_at, name), (*key, *parts))
    return settings


def expand_matrix(file: Layer, warnings: list[Problem]) -> list[Combination]:
    """Return the matrix's combinations, and add any mistakes to `file.problems`."""
    axes = list(_read_axes(file))
    if (size := math.prod(map(len, axes))) > MAX_CELLS:
        file.add_problem(("matrix",), f"has {size:,} combinations, but the limit is {MAX_CELLS:,}")
        return []
    rows = [{k: v for part in parts for k, v in part.items()} for parts in product(*axes)]
    originals = [Combination(row) for row in _apply_excludes(rows, file, warnings) if axes]
    extra = []
    for _, entry in _read_entries(file, _INCLUDE):
        extended = [combo for combo in originals if not _would_overwrite(entry, combo.axes)]
        for combo in extended:
            combo.added |= {key: value for key, value in entry.items() if key not in combo.axes}
        if not extended:
            extra.append(Combination(entry))
    return [*originals, *extra]


def _read_axes(file: Layer) -> Iterator[list[Settings]]:
    written = {k: v for k, v in file.data["matrix"].items() if k not in ("include", "exclude")}
    for key, axis in flatten_settings(written, ("matrix",)).items():
        if axis.value in ([], ""):
            file.add_problem(axis.written_at, "has no values", "List some, or remove the axis.")
        elif isinstance(axis.value, list):
            numbered = enumerate(axis.value)
            yield [flatten_settings(value, (*axis.written_at, n), key) for n, value in numbered]
        else:
            yield [{key: axis}]


def _read_entries(file: Layer, key: Key) -> Iterator[tuple[Key, Settings]]:
    if not isinstance(entries := file.get(key) or [], list):
        file.add_problem(key, "is not a list", "Start each entry with a dash.")
        return
    for number, entry in enumerate(entries):
        if entry and isinstance(entry, dict):
            yield (*key, number), flatten_settings(entry, (*key, number))
        else:
            file.add_problem((*key, number), "sets no key", "Write it like {variant: cpu-ucx}.")


def _apply_excludes(rows: list[Settings], file: Layer, warnings: list[Problem]) -> list[Settings]:
    known, kept = dict.fromkeys(key for row in rows for key in row), rows
    for written_at, entry in _read_entries(file, _EXCLUDE):
        for key in entry.keys() - known:
            hint = did_you_mean(dotted_key(key), map(dotted_key, known))
            file.add_problem(entry[key].written_at, "is not an axis", hint)
        if not any(_matches(entry, row) for row in rows):
            warnings.append(Problem(file.place(written_at)[1], written_at, "matches no cell"))
        kept = [row for row in kept if not _matches(entry, row)]
    return kept


def _matches(entry: Settings, axes: Settings) -> bool:
    return entry.keys() <= axes.keys() and not _would_overwrite(entry, axes)


def _would_overwrite(entry: Settings, axes: Settings) -> bool:
    return any(not entry[key].agrees_with(axes[key]) for key in entry.keys() & axes.keys())


def axis_labels(combo: Combination) -> dict[str, str]:
    return {dotted_key(key): _text(axis.value) for key, axis in combo.axes.items() if key != NAME}


def cell_name(combo: Combination, duplicates: Sequence[str]) -> str:
    """A generated name that is a duplicate or too long ends in a digest of the axis values."""
    name = _plain_name(combo)
    if NAME in (combo.axes | combo.added) or (name not in duplicates and len(name) <= _MAX_NAME):
        return name
    return f"{name[:_MAX_NAME]}-{value_digest(axis_labels(combo))[:_DIGEST_DIGITS]}"


def duplicate_names(combos: Sequence[Combination]) -> list[str]:
    return [name for name, uses in Counter(map(_plain_name, combos)).items() if uses > 1]


def _plain_name(combo: Combination) -> str:
    axes = combo.axes
    if explicit := (axes | combo.added).get(NAME):
        return _text(explicit.value)
    # Sort by key, so that reordering the axes in the file renames nothing.
    keys = sorted((key for key in axes if key[0] not in Job.model_fields), key=_variant_first)
    words = "-".join(_name_part(key, axes[key].value) for key in keys if key[-1] != "sha256")
    return re.sub(r"[^\w.+]+", "-", words, flags=re.ASCII).strip(".+-") or "cell"


def _variant_first(key: Key) -> tuple[bool, str]:
    return key != VARIANT, dotted_key(key)


def _name_part(key: Key, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    word = "+".join(_FILE_SUFFIX.sub("", PurePath(_text(item)).name) for item in items)
    return f"{key[-1]}-{word or 'none'}" if _UNCLEAR_WITHOUT_KEY.fullmatch(word) else word


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "default" if value is None else mask_credentials(str(value))
