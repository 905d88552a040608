"""Mistakes in what a user wrote, each with its place and a suggestion."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from auditor.core.credentials import mask_credentials
from auditor.core.errors import UsageError
from auditor.core.units import Key, dotted_key

ProblemKind = Literal["mistake", "conflict", "unavailable"]
"""Wrong in itself, wrong together with another key, or not to be had on this machine."""


@dataclass(frozen=True)
class SourceLocation:
    source: str
    line: int | None = None
    directory: Path = Path()
    """What relative paths written here start from."""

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
        self.problems = sorted(
            dict.fromkeys(problems), key=lambda each: (each.place.source, each.place.line or 0)
        )
        super().__init__("\n".join(map(str, self.problems)))


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word.lower(), list(choices), n=1)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    longer = (choice for choice in choices if word and choice.startswith(word))
    match = next(longer, None) or closest_match(word, choices)
    listing = f"Choose from: {', '.join(choices)}."
    return f"Did you mean {match}? {listing}" if match else listing
