"""Axes, `exclude` and `include` to combinations, by the rules of GitHub Actions."""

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
VARIANT, NAME = ("variant",), ("name",)
_LONGEST, _DIGITS = 80, 6
_SAYS_NOTHING_ALONE = re.compile(r"\d*|true|false|yes|no|on|off|none|default|auto", re.IGNORECASE)
_FILE_SUFFIX = re.compile(r"\.(ya?ml|patch|diff|tar\.\w+|t\wz)$")


@dataclass(frozen=True)
class Setting:
    value: Any
    written_at: Key
    """Its key in the matrix file."""

    def agrees_with(self, other: "Setting") -> bool:
        """`sm_80` and `[sm_80]` say the same."""
        return other.value in (self.value, [self.value]) or [other.value] == self.value


Settings = dict[Key, Setting]


@dataclass
class Combination:
    own: Settings
    """What tells it from the others."""
    added: Settings = field(default_factory=dict)


def settings_of(value: Any, written_at: Key, key: Key = ()) -> Settings:
    """One for each value that is no section. Only the outermost keys may be dotted."""
    if not isinstance(value, dict):
        return {key: Setting(value, written_at)}
    settings: Settings = {}
    for name, inner in value.items():
        parts = (name,) if key else name.split(".")
        settings |= settings_of(inner, (*written_at, name), (*key, *parts))
    return settings


def combinations(file: Layer, warnings: list[Problem]) -> list[Combination]:
    """Mistakes go into the layer's problems."""
    axes = list(_axes(file))
    if (size := math.prod(map(len, axes))) > MAX_CELLS:
        file.complain(("matrix",), f"has {size:,} combinations, and the most is {MAX_CELLS:,}")
        return []
    every = [{k: v for each in values for k, v in each.items()} for values in product(*axes)]
    originals = [Combination(own) for own in _without_excluded(every, file, warnings) if axes]
    extra = []
    for _, entry in _entries(file, _INCLUDE):
        extended = [each for each in originals if not _would_overwrite(entry, each.own)]
        for each in extended:
            each.added |= {key: value for key, value in entry.items() if key not in each.own}
        if not extended:
            extra.append(Combination(entry))
    return [*originals, *extra]


def _axes(file: Layer) -> Iterator[list[Settings]]:
    written = {k: v for k, v in file.data["matrix"].items() if k not in ("include", "exclude")}
    for key, axis in settings_of(written, ("matrix",)).items():
        if axis.value in ([], ""):
            file.complain(axis.written_at, "has no values", "List some, or leave it out.")
        elif isinstance(axis.value, list):
            numbered = enumerate(axis.value)
            yield [settings_of(value, (*axis.written_at, n), key) for n, value in numbered]
        else:
            yield [{key: axis}]


def _entries(file: Layer, key: Key) -> Iterator[tuple[Key, Settings]]:
    if not isinstance(entries := file.get(key) or [], list):
        file.complain(key, "is not a list", "Start each entry with a dash.")
        return
    for number, entry in enumerate(entries):
        if entry and isinstance(entry, dict):
            yield (*key, number), settings_of(entry, (*key, number))
        else:
            file.complain((*key, number), "sets no key", "Write it like {variant: cpu-ucx}.")


def _without_excluded(
    every: list[Settings], file: Layer, warnings: list[Problem]
) -> list[Settings]:
    known, kept = dict.fromkeys(key for each in every for key in each), every
    for written_at, entry in _entries(file, _EXCLUDE):
        for key in entry.keys() - known:
            hint = did_you_mean(dotted_key(key), map(dotted_key, known))
            file.complain(entry[key].written_at, "is not an axis", hint)
        if not any(_matches(entry, each) for each in every):
            warnings.append(Problem(file.place(written_at)[1], written_at, "matches no cell"))
        kept = [each for each in kept if not _matches(entry, each)]
    return kept


def _matches(entry: Settings, own: Settings) -> bool:
    return entry.keys() <= own.keys() and not _would_overwrite(entry, own)


def _would_overwrite(entry: Settings, own: Settings) -> bool:
    return any(not entry[key].agrees_with(own[key]) for key in entry.keys() & own.keys())


def axes_of(combination: Combination) -> dict[str, str]:
    own = combination.own
    return {dotted_key(key): _text(own[key].value) for key in own if key != NAME}


def names(combinations: Sequence[Combination]) -> list[str]:
    """Those that would be alike, or too long, end in a digest of their values."""
    plain, alike = map(_name, combinations), ambiguous(combinations)
    return [
        name
        if NAME in (each.own | each.added) or (name not in alike and len(name) <= _LONGEST)
        else f"{name[:_LONGEST]}-{value_digest(axes_of(each))[:_DIGITS]}"
        for name, each in zip(plain, combinations, strict=True)
    ]


def ambiguous(combinations: Sequence[Combination]) -> list[str]:
    return [name for name, uses in Counter(map(_name, combinations)).items() if uses > 1]


def _name(combination: Combination) -> str:
    own = combination.own
    if chosen := (own | combination.added).get(NAME):
        return _text(chosen.value)
    # By key, so that moving an axis in the file renames nothing.
    keys = sorted((key for key in own if key[0] not in Job.model_fields), key=_variant_first)
    words = "-".join(_word(key, own[key].value) for key in keys if key[-1] != "sha256")
    return re.sub(r"[^\w.+]+", "-", words, flags=re.ASCII).strip(".+-") or "cell"


def _variant_first(key: Key) -> tuple[bool, str]:
    return key != VARIANT, dotted_key(key)


def _word(key: Key, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    word = "+".join(_FILE_SUFFIX.sub("", PurePath(_text(item)).name) for item in items)
    return f"{key[-1]}-{word or 'none'}" if _SAYS_NOTHING_ALONE.fullmatch(word) else word


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "default" if value is None else mask_credentials(str(value))
