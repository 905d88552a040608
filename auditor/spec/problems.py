"""Errors in users' YAML files and options, each with its location and a suggested fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, Self

from auditor.core.credentials import mask_credentials
from auditor.core.errors import UsageError
from auditor.core.units import Key, dotted_key

ProblemKind = Literal["mistake", "conflict", "unavailable"]
"""A value is invalid by itself, conflicts with another key, or is missing from this machine."""


@dataclass(frozen=True)
class SourceLocation:
    source: str
    line: int | None = None
    directory: Path = Path()
    """The directory that relative paths in this source start from."""

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True)
class Problem:
    place: SourceLocation
    key: Key
    message: str
    suggestion: str = ""
    kind: ProblemKind = "mistake"

    def __str__(self) -> str:
        subject = f"{dotted_key(self.key)}: " if self.key else ""
        advice = f"\n    {self.suggestion}" if self.suggestion else ""
        return mask_credentials(f"{self.place}: {subject}{self.message}{advice}")


class SpecError(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        unique = dict.fromkeys(problems)
        self.problems = sorted(unique, key=lambda p: (p.place.source, p.place.line or 0))
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def at(cls, place: SourceLocation, message: str, suggestion: str = "") -> Self:
        """Make an error with a single problem, which is not about any one key."""
        return cls([Problem(place, (), message, suggestion)])


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word.lower(), list(choices), n=1)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    completions = (choice for choice in choices if word and choice.startswith(word))
    match = next(completions, None) or closest_match(word, choices)
    listing = f"Choose from: {', '.join(choices)}."
    return f"Did you mean {match}? {listing}" if match else listing
