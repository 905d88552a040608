"""The kinds of value that specs hold."""

import re
import shlex
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from auditor.core.credentials import mask_credentials
from auditor.core.model.fields import matching
from auditor.core.units import parse_duration, parse_percent, parse_size

RELEASE = r"\d+(\.\d+){0,3}((a|b|rc)\d+)?"


class SpecModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_unsaid(cls, value: Any) -> Any:
        """Null asks for the default, and a section with every line commented out says nothing."""
        if isinstance(value, dict):
            return {k: v for k, v in value.items() if v is not None or k not in cls.model_fields}
        return {} if value == "" else value


def _from_text(convert: Any, accepted: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: convert(value) if isinstance(value, str) else value,
        json_schema_input_type=accepted,
    )


def _unique(items: list[str]) -> list[str]:
    return list(dict.fromkeys(items))


def _unsplit(words: list[str]) -> list[str]:
    if bare := next((word for word in words if word in ("-Wl", "-Wa", "-Wp")), None):
        raise ValueError(f"the commas after {bare} split it up; quote the whole flag")
    return words


def _all_flags(words: list[str]) -> list[str]:
    if words and not words[0].startswith(("-", "*")):
        raise ValueError(f"{words[0]!r} is not a flag; start it with a dash")
    return words


def _day(text: str) -> date:
    try:
        return datetime.strptime(text.strip(), "%Y-%m-%d").date()
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it like 2027-03-31") from None


def _local(path: str) -> str:
    # Or it would be saved and shown with its credentials.
    if mask_credentials(path) != path:
        raise ValueError("is a URL, not a path; name a file on this machine")
    return path


def _said(text: str) -> str:
    if not text.strip():
        raise ValueError("has no value")
    return text.strip()


def split_names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


Version = Annotated[
    str,
    _from_text(str.strip, str | float),
    matching(RELEASE, "a version such as 4.1.1"),
]
Sha256 = Annotated[
    str, _from_text(str.lower, str), matching(r"[0-9a-f]{64}", "a sha256 (64 hex digits)")
]
# Autotools paste these into shell commands unquoted, so spaces cannot work.
ContainerPath = Annotated[
    str,
    matching(r"(/(?!\.\.?(/|$))[\w.+@-]+)+/?", "an absolute path of letters, digits and . _ + @ -"),
    AfterValidator(lambda path: path.rstrip("/")),
]
Size = Annotated[int, Field(gt=0), _from_text(parse_size, int | str)]
Percent = Annotated[str, AfterValidator(lambda text: f"{parse_percent(text):g}%")]
Duration = Annotated[float, Field(gt=0), _from_text(parse_duration, str)]
Words = Annotated[list[str], _from_text(shlex.split, list[str] | str), AfterValidator(_unsplit)]
"""A list, or one line that is split as a shell would."""
Flags = Annotated[Words, AfterValidator(_all_flags)]
Directories = Annotated[list[str], _from_text(re.compile(r"[^\s,:]+").findall, list[str] | str)]
"""A list, or one line with colons between the items."""
comma_separated = _from_text(split_names, list[str] | str)
Names = Annotated[list[str], comma_separated, AfterValidator(_unique)]
"""A list, or one line with commas or spaces between the items."""
LocalPath = Annotated[str, AfterValidator(_local)]
LocalPaths = Annotated[
    list[LocalPath], _from_text(lambda path: [path] if path else [], list[str] | str)
]
Day = Annotated[date, _from_text(_day, str)]
Text = Annotated[str, AfterValidator(_said)]
Texts = Annotated[list[str], Field(min_length=1), _from_text(lambda text: [text], list[str] | str)]
"""One, or a list."""
