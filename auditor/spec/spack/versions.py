"""Spack's version constraints: `4.1` is any 4.1.x, `=4.1` is exact, and `4.0:4.2,5:` are ranges."""

import re
from collections.abc import Iterable
from math import inf

_BRANCHES = ("develop", "main", "master", "head", "trunk", "stable")


def numbers(version: str) -> tuple[float, ...]:
    if version in _BRANCHES:
        return (inf,)
    match = re.match(r"\d+([._-]\d+)*", version)
    return tuple(map(int, re.findall(r"\d{1,18}", match[0]))) if match else (-1,)


def admits(constraints: Iterable[str], version: str) -> bool:
    """A bound counts only to the digits that `version` has, so gcc 12.2 serves `=12.2.1`."""
    held = numbers(version)
    return all(any(_within(held, part) for part in each.split(",")) for each in constraints)


def _within(held: tuple[float, ...], part: str) -> bool:
    if part.startswith("="):
        return numbers(part[1:])[: len(held)] == held
    low, colon, high = part.partition(":")
    high = high if colon else low
    is_above = not low or held >= numbers(low)[: len(held)]
    return is_above and (not high or held[: len(numbers(high))] <= numbers(high))


def bounds(constraints: Iterable[str]) -> list[str]:
    """The versions that are written in them."""
    return [bound for each in constraints for bound in re.findall(r"[^=:,]+", each)]


def overlap(constraints: list[str]) -> bool:
    named = bounds(constraints)
    return not named or any(admits(constraints, bound) for bound in named)


def imply(constraints: list[str], others: list[str]) -> bool:
    """Whether all that `constraints` admit is admitted by `others`."""
    edges = [
        each for each in (*bounds(constraints), "0.0.0", "develop") if admits(constraints, each)
    ]
    return all(admits(others, edge) for edge in edges)
