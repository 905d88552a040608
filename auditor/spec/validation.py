"""A layer to a model, with pydantic's errors put into the user's terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from auditor.core.units import Key, dotted_key
from auditor.spec.layers import Layer
from auditor.spec.problems import SpecError, closest_match, did_you_mean

Model = TypeVar("Model", bound=BaseModel)

# Each takes a search for what was meant, and a file with more is not a spec at all.
MAX_PROBLEMS = 200
# What pydantic adds to the place of a mapping's key, as opposed to its value.
_BAD_KEY = "[key]"
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "string": "a single value",
    "list": "a list, such as [a, b]",
    "model": "a section of `key: value` lines",
    "dict": "a section of `key: value` lines",
}


@dataclass
class Salvage(Generic[Model]):
    """What is left once the bad keys are taken out, so that later checks can still run."""

    model: Model | None = None
    doubtful: list[Key] = field(default_factory=list)


def validate(layer: Layer, model: type[Model]) -> Model:
    salvaged = salvage(layer, model)
    if layer.problems or salvaged.model is None:
        raise SpecError(layer.problems)
    return salvaged.model


def salvage(layer: Layer, model: type[Model]) -> Salvage[Model]:
    """Add a problem to the layer for each bad key, and remove the key."""
    result: Salvage[Model] = Salvage()
    try:
        result.model = model.model_validate(layer.data)
    except ValidationError as error:
        for number, details in enumerate(error.errors()):
            if number < MAX_PROBLEMS:
                result.doubtful += _complain(layer, model, details)
            layer.remove(_removable(details["loc"]))
        result.model = _validate_remainder(layer, model, result.doubtful)
    return result


def _validate_remainder(layer: Layer, model: type[Model], doubtful: list[Key]) -> Model | None:
    """Removing a key can spoil the section around it; that is no new mistake."""
    while True:
        try:
            return model.model_validate(layer.data)
        except ValidationError as error:
            spoiled = [_removable(details["loc"]) for details in error.errors()]
            if any(not key or layer.get(key) is None for key in spoiled):
                return None
            doubtful += spoiled
            for key in spoiled:
                layer.remove(key)


def _removable(key: Key) -> Key:
    """A bad item takes its whole list with it."""
    ends = (at for at, part in enumerate(key) if isinstance(part, int) or part == _BAD_KEY)
    return key[: next(ends, len(key))]


def _complain(layer: Layer, model: type[BaseModel], details: ErrorDetails) -> list[Key]:
    key, kind, given = details["loc"], details["type"], details["input"]
    if key[-1:] == (_BAD_KEY,) and kind != "extra_forbidden":
        key = key[:-1]
        if kind == "literal_error":
            layer.complain(key, "is not a known key", did_you_mean(str(given), _choices(details)))
            return [key]
    if kind == "extra_forbidden":
        known = list(_keys(model, key))
        meant = _meant_key(known, key)
        siblings = [str(each[-1]) for each in known if each[:-1] == key[:-1]]
        hint = (
            f"Did you mean {dotted_key(meant)}?" if meant else f"Keys here: {', '.join(siblings)}."
        )
        layer.complain(key, "is not a known key", hint)
        return [key, meant] if meant else [key]
    if kind == "missing":
        layer.complain(key, "is missing", f"Add `{key[-1]}: ...`.")
    elif kind == "literal_error":
        choices = _choices(details)
        hint = did_you_mean(str(given), choices) if choices else details["msg"]
        layer.complain(key, f"cannot be {given!r}", hint)
    elif kind == "value_error":
        message, _, advice = str(details["ctx"]["error"]).rpartition("; ")
        if message:
            layer.complain(key, message, f"{advice[0].upper()}{advice[1:]}.")
        else:
            layer.complain(key, advice)
    else:
        expected = _EXPECTED.get(kind.split("_")[0])
        hint = f"Write {expected}." if expected else details["msg"].replace("Input", "It") + "."
        layer.complain(key, "has no value" if given == "" else f"cannot be {given!r}", hint)
    return [key]


def _meant_key(known: list[Key], key: Key) -> Key | None:
    """The same name in another section, a dotted key, or a near spelling."""
    word = str(key[-1]).lower().replace("-", "_")
    for candidates in ([each for each in known if each[:-1] == key[:-1]], known):
        by_name = {str(each[-1]): each for each in reversed(candidates)}
        exact = [each for each in known if word in (each[-1], dotted_key(each))]
        if word in by_name or len(exact) == 1:
            return by_name.get(word) or exact[0]
        if match := closest_match(word, by_name):
            return by_name[match]
    return None


def _keys(model: type[BaseModel], near: Key) -> Iterator[Key]:
    """Of the entries of a list or a mapping, only the one in which `near` lies is entered."""
    for name, info in model.model_fields.items():
        start: Key = (info.alias or name,)
        yield start
        holds_near = near[:1] == start
        if get_origin(info.annotation) in (list, dict):
            if not holds_near:
                continue
            start = near[:2]
        for kind in (info.annotation, *get_args(info.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                inner = _keys(kind, near[len(start) :] if holds_near else ())
                yield from ((*start, *each) for each in inner)


def _choices(details: ErrorDetails) -> list[str]:
    return re.findall("'([^']*)'", details.get("ctx", {}).get("expected", ""))
