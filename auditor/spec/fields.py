"""The base model and field types of users' YAML files."""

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
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, value: Any) -> Any:
        """Treat null as the default, and a section whose lines are all commented out as empty."""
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


def _check_not_split(words: list[str]) -> list[str]:
    if bare := next((word for word in words if word in ("-Wl", "-Wa", "-Wp")), None):
        raise ValueError(f"the commas after {bare} split it up; quote the whole flag")
    return words


def _check_is_flag(words: list[str]) -> list[str]:
    if words and not words[0].startswith(("-", "*")):
        raise ValueError(f"{words[0]!r} is not a flag; start it with a dash")
    return words


def _parse_date(text: str) -> date:
    try:
        return datetime.strptime(text.strip(), "%Y-%m-%d").date()
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it like 2027-03-31") from None


def _check_not_url(path: str) -> str:
    # A URL that is treated as a path would be saved and shown with its credentials.
    if mask_credentials(path) != path:
        raise ValueError("is a URL, not a path; use a local file")
    return path


def _strip_nonempty(text: str) -> str:
    if not text.strip():
        raise ValueError("has no value")
    return text.strip()


def split_names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


Version = Annotated[
    str, _from_text(str.strip, str | float), matching(RELEASE, "a version such as 4.1.1")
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
Word = Annotated[str, matching(r"[\w/][\w./+:=~-]*", "a package, suite or program name")]
Size = Annotated[int, Field(gt=0), _from_text(parse_size, int | str)]
Percent = Annotated[str, AfterValidator(lambda text: f"{parse_percent(text):g}%")]
Duration = Annotated[float, Field(gt=0), _from_text(parse_duration, str)]
Words = Annotated[
    list[str], _from_text(shlex.split, list[str] | str), AfterValidator(_check_not_split)
]
"""A list, or one line that is split as a shell would."""
Flags = Annotated[Words, AfterValidator(_check_is_flag)]
Directories = Annotated[list[str], _from_text(re.compile(r"[^\s,:]+").findall, list[str] | str)]
"""A list, or one line with colons between the items."""
comma_separated = _from_text(split_names, list[str] | str)
Names = Annotated[list[str], comma_separated, AfterValidator(_unique)]
"""A list, or one line with commas or spaces between the items."""
LocalPath = Annotated[str, AfterValidator(_check_not_url)]
LocalPaths = Annotated[
    list[LocalPath], _from_text(lambda path: [path] if path else [], list[str] | str)
]
Day = Annotated[date, _from_text(_parse_date, str)]
Text = Annotated[str, AfterValidator(_strip_nonempty)]
Texts = Annotated[list[str], Field(min_length=1), _from_text(lambda text: [text], list[str] | str)]
"""A single string or a list of strings."""
