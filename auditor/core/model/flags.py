"""Compiler flags, as files, wrappers and build logs record them."""

from typing import Literal

from auditor.core.model.base import Facts

FlagRole = Literal["compiler", "flag", "folder", "field"]


class Compilation(Facts):
    """The part of a file that was compiled with one command line."""

    source: Literal["dwarf", "command-line", "record"]
    compiler: str
    flags: list[str]
    units: int = 1
    bytes: int | None = None
    """The size of the machine code."""
    example: str | None = None
    """The name of one of the source files or archive members."""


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
    """The first line on which the flag appears."""
    commands: int


class FlagOverride(FlagOccurrence):
    """Compile commands on which a later flag overrides an earlier one."""

    earlier: str
    later: str


class ConfigureCall(Facts):
    line: int
    project: str | None
    """The project's name in lower case, if the log shows it."""
    arguments: list[str]


class LogFacts(Facts):
    path: str
    is_config_log: bool
    """A config.log shows only the base flags that every command starts from."""
    is_cut_short: bool = False
    compiles: int
    silent_compiles: int = 0
    """Compiles for which make printed a summary line instead of the command."""
    links: int
    outputs: set[str]
    """The names of the linked files."""
    flags: dict[str, FlagOccurrence]
    """The flags that are in effect."""
    common_flags: set[str]
    """Flags on at least a third of the compile commands of the most used language."""
    libmpi_flags: set[str] | None
    """The flags of the last command that links libmpi."""
    overrides: list[FlagOverride]
    given_flags: list[str]
    """Flags that the user exported, or passed to configure, cmake or make."""
    configures: list[ConfigureCall]
    unrecognized: dict[str, int]
    """The options that configure did not recognize, each with its line number."""
