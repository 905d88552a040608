"""The flags that made a file, and those that it hands on."""

from typing import Literal

from auditor.formats.wrappers import Role
from auditor.inventory.frozen import Facts


class Compilation(Facts):
    """The part of a file that one command line made."""

    source: Literal["dwarf", "command-line", "record"]
    compiler: str
    flags: list[str]
    units: int = 1
    bytes: int | None = None
    """Its machine code."""
    example: str | None = None
    """One of its source files or members."""


class Hardening(Facts):
    pie: bool
    relro: bool
    now: bool


class WrapperFlag(Facts):
    text: str
    role: Role
    line: int
    variable: str
