"""Validate a layer against a model, and rewrite pydantic's errors in the user's terms."""

import re
from collections.abc import Iterator
from typing import TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from auditor.core.units import Key, dotted_key
from auditor.spec.layers import Layer
from auditor.spec.problems import SpecError, closest_match, did_you_mean

Model = TypeVar("Model", bound=BaseModel)

# Each problem costs a search for a suggestion, and a file with more is not a spec at all.
MAX_PROBLEMS = 200
# pydantic appends this to an error's location if a mapping's key is invalid, not its value.
_BAD_KEY = "[key]"
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "string": "a single value",
    "list": "a list, such as [a, b]",
    "model": "a section of `key: value` lines",
    "dict": "a section of `key: value` lines",
}


def validate(layer: Layer, model: type[Model]) -> Model:
    instance, _ = validate_partly(layer, model)
    if layer.problems or instance is None:
        raise SpecError(layer.problems)
    return instance


def validate_partly(layer: Layer, model: type[Model]) -> tuple[Model | None, list[Key]]:
    """Report and remove each invalid key, so that later checks can run on what remains.

    Return the model of the remaining keys, if they form one, and the invalid keys.
    """
    try:
        return model.model_validate(layer.data), []
    except ValidationError as error:
        invalid_keys: list[Key] = []
        for number, details in enumerate(error.errors()):
            if number < MAX_PROBLEMS:
                invalid_keys += _report_error(layer, model, details)
            layer.remove(_key_to_remove(details["loc"]))
        return _validate_remainder(layer, model, invalid_keys), invalid_keys


def _validate_remainder(layer: Layer, model: type[Model], invalid_keys: list[Key]) -> Model | None:
    """Removing a key can invalidate its section, which is then removed without a new report."""
    while True:
        try:
            return model.model_validate(layer.data)
        except ValidationError as error:
            keys = [_key_to_remove(details["loc"]) for details in error.errors()]
            if any(not key or layer.get(key) is None for key in keys):
                return None
            invalid_keys += keys
            for key in keys:
                layer.remove(key)


def _key_to_remove(key: Key) -> Key:
    """Return the key to remove for an error. An invalid item removes its whole list or mapping."""
    ends = (index for index, part in enumerate(key) if isinstance(part, int) or part == _BAD_KEY)
    return key[: next(ends, len(key))]


def _report_error(layer: Layer, model: type[BaseModel], details: ErrorDetails) -> list[Key]:
    key, kind, value = details["loc"], details["type"], details["input"]
    if key[-1:] == (_BAD_KEY,) and kind != "extra_forbidden":
        key = key[:-1]
        if kind == "literal_error":
            hint = did_you_mean(str(value), _literal_choices(details))
            layer.add_problem(key, "is not a known key", hint)
            return [key]
    if kind == "extra_forbidden":
        known = list(_known_keys(model, key))
        guess = _guess_key(known, key)
        siblings = ", ".join(str(other[-1]) for other in known if other[:-1] == key[:-1])
        hint = f"Did you mean {dotted_key(guess)}?" if guess else f"Valid keys: {siblings}."
        layer.add_problem(key, "is not a known key", hint)
        return [key, guess] if guess else [key]
    if kind == "missing":
        layer.add_problem(key, "is missing", f"Add `{key[-1]}: ...`.")
    elif kind == "literal_error":
        choices = _literal_choices(details)
        hint = did_you_mean(str(value), choices) if choices else details["msg"]
        layer.add_problem(key, f"cannot be {value!r}", hint)
    elif kind == "value_error":
        # Validators raise ValueError("fault; fix"), and the fix is optional.
        message, _, advice = str(details["ctx"]["error"]).rpartition("; ")
        if message:
            layer.add_problem(key, message, f"{advice[0].upper()}{advice[1:]}.")
        else:
            layer.add_problem(key, advice)
    else:
        expected = _EXPECTED.get(kind.split("_")[0])
        hint = f"Write {expected}." if expected else details["msg"].replace("Input", "It") + "."
        layer.add_problem(key, "has no value" if value == "" else f"cannot be {value!r}", hint)
    return [key]


def _guess_key(known: list[Key], key: Key) -> Key | None:
    """Guess the intended key: the same name in another section, a dotted key, or a misspelling."""
    word = str(key[-1]).lower().replace("-", "_")
    for candidates in ([other for other in known if other[:-1] == key[:-1]], known):
        by_name = {str(other[-1]): other for other in reversed(candidates)}
        exact = [other for other in known if word in (other[-1], dotted_key(other))]
        if word in by_name or len(exact) == 1:
            return by_name.get(word) or exact[0]
        if match := closest_match(word, by_name):
            return by_name[match]
    return None


def _known_keys(model: type[BaseModel], near: Key) -> Iterator[Key]:
    """Yield the model's keys. In a list or mapping, descend only into the entry with `near`."""
    for name, info in model.model_fields.items():
        start: Key = (info.alias or name,)
        yield start
        contains_near = near[:1] == start
        if get_origin(info.annotation) in (list, dict):
            if not contains_near:
                continue
            start = near[:2]
        for kind in (info.annotation, *get_args(info.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                inner = _known_keys(kind, near[len(start) :] if contains_near else ())
                yield from ((*start, *key) for key in inner)


def _literal_choices(details: ErrorDetails) -> list[str]:
    return re.findall("'([^']*)'", details.get("ctx", {}).get("expected", ""))
