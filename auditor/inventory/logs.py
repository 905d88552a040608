"""Find build logs, and read the commands and flags in them."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.flags import ConfigureCall, FlagOccurrence, FlagOverride, LogFacts
from auditor.core.model.install import File, is_core_library_name
from auditor.core.paths import as_text
from auditor.core.units import format_size
from auditor.formats.commands import (
    MAX_LINE_LENGTH,
    LoggedCommand,
    commands_in,
    logical_lines,
    unquoted,
)
from auditor.formats.compression import DECOMPRESSION_ERRORS, check_zstd_is_complete, decompressed
from auditor.formats.flags import canonical_flags, effective_flags, flag_family
from auditor.inventory.scan import unreadable_file
from auditor.inventory.tree import Tree, walk

_COMPRESSED = r"(\.(gz|bz2|xz|zst))?"
_LOG_NAME = re.compile(rf".*(\.log|spack-build-out\.txt){_COMPRESSED}")
_SPACK_LOG_NAME = re.compile(rf"(.*/)?\.spack/(spack-build-out\.txt|.*/config\.log){_COMPRESSED}")
MAX_BYTES, MAX_LINES = 1_000_000_000, 10_000_000
_CHUNK_BYTES, _TAIL_BYTES = 1 << 20, 1000
# This matches UTF-16, UTF-32 and the zeros left by a lost write, but not a harmless stray NUL.
_NOT_TEXT = re.compile(rb"(?:\0[^\0]?){8}")
# An editor may drop the last newline, so these endings count as complete without one.
_COMPLETE_ENDING = re.compile(
    rb"((\A|[\r\n])(\s|\x1b\[[\d;?]*[A-Za-z]|\x1a)*|[$#%>] |Leaving directory .*'"
    rb"|Built target \S+|configure: exit \d+| -o \S+\.(so[.\d]*|l?a))\Z"
)
_FLAG_VARIABLE = re.compile(r"(?:-D)?(\w{0,99}FLAGS\w{0,99}|LIBS|CC|CXX|FC|F77)(?::\w+)?=(.*)")
_OUTPUT_VARIABLE = re.compile(r"(?:MPICHLIB_)?(C|CXX|F|FC|LD)FLAGS=(.*)")
_PROJECT = re.compile(
    r"It was created by (.{1,99}) configure|Configuring (MPICH|MVAPICH)\d? version"
)
_UNRECOGNIZED = re.compile(r"unrecognized options?: (--[\w-]+(?:, --[\w-]+)*)")
# configure tries flags that it will not use, and compilers quote the flags that they refuse.
_NOT_A_BUILD_COMMAND = re.compile(r"^configure:\d+: |\bchecking |\b(warning|error): ")
# CMake ends a run path with colons, to leave room for the path that it writes at install time.
_PADDING = re.compile("-Wl,-rpath,:+")
_OUTPUT = re.compile(r"(?:^| )-o ?(?:\S*/)?([^\s/]+)(?!\S)")
_SILENT_RULE = re.compile(r"\s+(CC|CXX|CCAS|F77|(PP)?FC|NVCC|HIPCC)\s+\S+\.l?o\s*")
_CMAKE_RULE = re.compile(r"\] Building \w+ object ")
_SOURCE_SUFFIX = re.compile(r"\.(c|cc|cpp|cxx|cu|hip|[fF]9?0?)$")
# When it also builds a static library, libtool compiles each file twice, and only once with -fPIC.
_MIN_COMMON_SHARE = 1 / 3
_PER_FILE_FLAGS = ("-I", "-o ", "-MF ", "-MT ", "-Wl,-soname,", "-isystem ")

Logs = tuple[list[LogFacts], list[File]]
"""The logs that were read, and an unreadable file for each log that is damaged."""


def read_named_logs(paths: Sequence[Path]) -> Logs:
    logs: dict[str, Path] = {}
    for path in paths:
        if path.is_file():
            logs[as_text(path if as_text(path.name) in logs else path.name)] = path
            continue
        files = walk(path).files
        if not (names := sorted(filter(_LOG_NAME.fullmatch, files))):
            raise UsageError(f"{path} contains no *.log or spack-build-out.txt; name the log file")
        logs |= {f"{as_text(path.resolve().name)}/{name}": files[name] for name in names}
    return _read_all(logs)


def read_spack_logs(trees: Sequence[Tree]) -> Logs:
    """Read the logs that Spack keeps in a prefix. If names collide, the first prefix wins."""
    files = {name: path for tree in reversed(trees) for name, path in tree.files.items()}
    names = sorted(filter(_SPACK_LOG_NAME.fullmatch, files))
    return _read_all({name: files[name] for name in names})


def _read_all(paths: dict[str, Path]) -> Logs:
    logs, unread = [], []
    for name, path in paths.items():
        try:
            is_cut_short = _precheck(path)
            log = read_log(name, _read_lines(path))
        except (OSError, *DECOMPRESSION_ERRORS) as error:
            unread.append(unreadable_file(name, error))
            continue
        logs.append(log.model_copy(update={"is_cut_short": is_cut_short}))
        if is_cut_short:
            unread.append(unreadable_file(name, EOFError("it is cut short within a line")))
    return logs, unread


def _precheck(path: Path) -> bool:
    """Reject a huge or binary log before the far slower parse. Return whether it is cut short."""
    too_large = OSError(f"it has over {format_size(MAX_BYTES)} or {MAX_LINES:,} lines")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    size, lines, tail = 0, 0, b""
    with path.open("rb") as stream:
        check_zstd_is_complete(stream)
        for chunk in iter(partial(decompressed(stream).read, _CHUNK_BYTES), b""):
            size, lines = size + len(chunk), lines + max(chunk.count(b"\n"), chunk.count(b"\r"))
            if size > MAX_BYTES or lines > MAX_LINES:
                raise too_large
            if b"\0" in chunk and _NOT_TEXT.search(chunk):
                raise OSError("it is not UTF-8 text, or has a run of zeros; save it as UTF-8")
            tail = (tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
    return not _COMPLETE_ENDING.search(tail)


def _read_lines(path: Path) -> Iterator[str]:
    with path.open("rb") as stream:
        text = io.TextIOWrapper(decompressed(stream), "utf-8-sig", errors="backslashreplace")
        yield from iter(partial(text.readline, MAX_LINE_LENGTH), "")


@dataclass
class _FlagTally:
    compiles: int = 0
    links: int = 0
    commands: Counter[str | tuple[str, str]] = field(default_factory=Counter)
    """Commands per effective flag, and per pair of a flag and the later one that overrides it."""
    first_lines: dict[str | tuple[str, str], int] = field(default_factory=dict)
    compiles_by_suffix: Counter[str] = field(default_factory=Counter)
    flags_by_suffix: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, line: int, arguments: list[str], *, is_link: bool) -> list[str]:
        """Count a command, and return its effective flags."""
        self.links += is_link
        self.compiles += not is_link
        ignored = _PER_FILE_FLAGS if is_link else (*_PER_FILE_FLAGS, "-Wl,")
        words = canonical_flags(arguments)
        flags = [word for word in words if word.startswith("-") and not word.startswith(ignored)]
        effective = list(effective_flags(flags))
        keys: list[str | tuple[str, str]] = [*effective]
        suffix = next((match[1] for match in map(_SOURCE_SUFFIX.search, arguments) if match), "")
        if not is_link:
            self.compiles_by_suffix[suffix] += 1
            self.flags_by_suffix[suffix].update(effective)
        if not is_link or suffix:
            winners = {flag_family(flag): flag for flag in flags}
            for flag in dict.fromkeys(flags):
                if (family := flag_family(flag)) and winners[family] != flag:
                    keys.append((flag, winners[family]))
        self.commands.update(keys)
        for key in keys:
            self.first_lines.setdefault(key, line)
        return effective

    def common_flags(self) -> set[str]:
        return {
            flag
            for suffix, compiles in self.compiles_by_suffix.most_common(1)
            for flag, commands in self.flags_by_suffix[suffix].items()
            if commands >= _MIN_COMMON_SHARE * compiles
        }


class _LogParser:
    def __init__(self) -> None:
        self.direct, self.via_libtool = _FlagTally(), _FlagTally()
        self.is_libtool_verbose = False
        self.silent_rules = self.cmake_rules = 0
        self.given_flags: list[str] = []
        self.outputs: set[str] = set()
        self.libmpi_flags: set[str] | None = None
        self.configures: list[ConfigureCall] = []
        self.unrecognized: dict[str, int] = {}
        self._project: str | None = None
        self.is_config_log = self._is_nested = False

    def read(self, number: int, line: str) -> None:
        if match := _PROJECT.search(line):
            self._record_project(match)
        elif match := _UNRECOGNIZED.search(line):
            for option in match[1].split(", ") if not self._is_nested else ():
                self.unrecognized.setdefault(option, number)
        elif self.is_config_log and (match := _OUTPUT_VARIABLE.fullmatch(line)):
            if not self._is_nested and (words := unquoted(match[2]).split()):
                self.direct.add(number, words, is_link=match[1] == "LD")
        elif self.is_config_log and not line.lstrip().startswith("$ "):
            return
        elif _SILENT_RULE.fullmatch(line):
            self.silent_rules += 1
        elif _CMAKE_RULE.search(line):
            self.cmake_rules += 1
        elif not _NOT_A_BUILD_COMMAND.search(line):
            for command in commands_in(line):
                read = self._read_compiler if command.is_compiler else self._read_tool
                read(number, command)

    def _record_project(self, match: re.Match[str]) -> None:
        """A config.log names the project before the configure command, MPICH's banner after it."""
        if match[1]:
            self.is_config_log, self._project = True, match[1].lower()
        elif self.configures:
            self.configures[-1] = self.configures[-1].model_copy(update={"project": "mpich"})

    def _read_compiler(self, number: int, command: LoggedCommand) -> None:
        arguments = command.arguments
        if re.search(r"(^|-)ld(\.|$)", command.program):
            arguments = [
                word if word[:2] in ("-o", "-l") else f"-Wl,{word}" for word in arguments if word
            ]
        # Drop CMake's run path padding, except for hipcc, which can lose the run path over it.
        if command.program != "hipcc" and any("CMakeFiles/" in word for word in arguments):
            arguments = [word.rstrip(":") for word in arguments if not _PADDING.fullmatch(word)]
        is_for_libtool = any(word.startswith("--mode") for word in command.before)
        self.is_libtool_verbose |= "libtool:" in command.before
        tally = self.via_libtool if is_for_libtool else self.direct
        flags = tally.add(number, arguments, is_link="-c" not in arguments)
        if "-c" not in arguments and (output := _OUTPUT.search(" ".join(command.arguments))):
            self.outputs.add(name := re.sub(r"\.la$", ".so", output[1]))
            if is_core_library_name(name):
                self.libmpi_flags = set(flags)

    def _read_tool(self, number: int, command: LoggedCommand) -> None:
        options = {word.partition("=")[0] for word in command.arguments}
        # Skip a nested configure, which gets its parent's flags mixed in with the user's.
        self._is_nested = {"--srcdir", "--cache-file"} <= options or "running" in command.before
        if self._is_nested:
            return
        for word in (*command.before, *command.arguments):
            if match := _FLAG_VARIABLE.fullmatch(word):
                self.given_flags += effective_flags(canonical_flags(match[2].split()))
        if command.program.startswith("configure"):
            is_ucx = command.program != "configure" or "ucx" in " ".join(command.before).lower()
            other_project = "ucx" if is_ucx else None
            project = self._project or ("mpich" if "--with-device" in options else other_project)
            call = ConfigureCall(line=number, project=project, arguments=command.arguments)
            self.configures.append(call)


def read_log(path: str, lines: Iterable[str]) -> LogFacts:
    parser = _LogParser()
    for number, line in logical_lines(lines):
        parser.read(number, line)
    # A verbose libtool prints the commands that it runs, so its own arguments would count twice.
    tallies = [parser.direct] if parser.is_libtool_verbose else [parser.via_libtool, parser.direct]
    totals: Counter[str | tuple[str, str]] = sum((tally.commands for tally in tallies), Counter())
    first_line = {key: line for tally in tallies for key, line in tally.first_lines.items()}
    compiles = sum(tally.compiles for tally in tallies)
    return LogFacts(
        path=path,
        is_config_log=parser.is_config_log,
        compiles=compiles,
        # CMake announces each file, whether or not the command follows.
        silent_compiles=parser.silent_rules + max(parser.cmake_rules - compiles, 0),
        links=sum(tally.links for tally in tallies),
        outputs=parser.outputs,
        flags={
            key: FlagOccurrence(line=first_line[key], commands=commands)
            for key, commands in totals.items()
            if isinstance(key, str)
        },
        common_flags=max(tallies, key=lambda tally: tally.compiles).common_flags(),
        libmpi_flags=parser.libmpi_flags,
        overrides=[
            FlagOverride(earlier=key[0], later=key[1], line=first_line[key], commands=commands)
            for key, commands in totals.items()
            if isinstance(key, tuple)
        ],
        given_flags=[flag for flag in dict.fromkeys(parser.given_flags) if flag.startswith("-")],
        configures=parser.configures,
        unrecognized=parser.unrecognized,
    )
