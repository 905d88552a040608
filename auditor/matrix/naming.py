"""A cell's name ties its nights together, so it comes from its own values alone."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from auditor.credentials import masked
from auditor.files import value_digest
from auditor.matrix.expansion import Combination
from auditor.spec.matrix import Job
from auditor.spec.problems import Key, dotted

VARIANT, NAME = ("variant",), ("name",)
_LONGEST, _DIGITS = 80, 6
_SAYS_NOTHING_ALONE = re.compile(r"\d*|true|false|yes|no|on|off|none|default|auto", re.IGNORECASE)
_FILE_SUFFIX = re.compile(r"\.(ya?ml|patch|diff|tar\.\w+|t\wz)$")


def axes_of(combination: Combination) -> dict[str, str]:
    own = combination.own
    return {dotted(key): _text(own[key].value) for key in own if key != NAME}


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
    return key != VARIANT, dotted(key)


def _word(key: Key, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    word = "+".join(_FILE_SUFFIX.sub("", PurePath(_text(item)).name) for item in items)
    return f"{key[-1]}-{word or 'none'}" if _SAYS_NOTHING_ALONE.fullmatch(word) else word


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "default" if value is None else masked(str(value))
