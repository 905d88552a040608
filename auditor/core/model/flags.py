"""Compiler flags, as files, wrappers and build logs record them."""

from typing import Literal

from auditor.core.model.base import Facts

FlagRole = Literal["compiler", "flag", "folder", "field"]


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
    role: FlagRole
    line: int
    variable: str


class FlagOccurrence(Facts):
    line: int
    """The first."""
    commands: int


class FlagOverride(FlagOccurrence):
    """On these compile commands a later flag undoes an earlier one."""

    earlier: str
    later: str


class ConfigureCall(Facts):
    line: int
    project: str | None
    """In lower case, where the log tells."""
    arguments: list[str]


class LogFacts(Facts):
    path: str
    is_config_log: bool
    """Its flags are only those that every command will start from."""
    is_cut_short: bool = False
    compiles: int
    silent_compiles: int = 0
    """Those that make announces without their command."""
    links: int
    outputs: set[str]
    """The names of the files that it links."""
    flags: dict[str, FlagOccurrence]
    """Those in effect."""
    common_flags: set[str]
    """Those on a third of the compile commands of the language that has the most."""
    libmpi_flags: set[str] | None
    """Those of the last command that links libmpi."""
    overrides: list[FlagOverride]
    given_flags: list[str]
    """Those that the user exported, or gave to configure, cmake or make."""
    configures: list[ConfigureCall]
    unrecognized: dict[str, int]
    """The options that configure said it does not know, and the line."""
