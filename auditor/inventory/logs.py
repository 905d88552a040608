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
from auditor.inventory.scan import unreadable
from auditor.inventory.tree import Tree, walk

_COMPRESSED = r"(\.(gz|bz2|xz|zst))?"
_IN_A_DIRECTORY = re.compile(rf".*(\.log|spack-build-out\.txt){_COMPRESSED}")
_SPACKS_OWN = re.compile(rf"(.*/)?\.spack/(spack-build-out\.txt|.*/config\.log){_COMPRESSED}")
MAX_TEXT, MAX_LINES = 1_000_000_000, 10_000_000
_CHUNK, _LAST_BYTES = 1 << 20, 1000
# UTF-16 and UTF-32, or the zeros that a lost write leaves. A stray NUL does no harm.
_NOT_TEXT = re.compile(rb"(?:\0[^\0]?){8}")
# An editor may drop the last newline, so these count as complete lines without one.
_LAST_LINE = re.compile(
    rb"((\A|[\r\n])(\s|\x1b\[[\d;?]*[A-Za-z]|\x1a)*|[$#%>] |Leaving directory .*'"
    rb"|Built target \S+|configure: exit \d+| -o \S+\.(so[.\d]*|l?a))\Z"
)
Logs = tuple[list[LogFacts], list[File]]
"""Those that were read, and those that could not be."""
_FLAG_VARIABLE = re.compile(r"(?:-D)?(\w{0,99}FLAGS\w{0,99}|LIBS|CC|CXX|FC|F77)(?::\w+)?=(.*)")
_OUTPUT_VARIABLE = re.compile(r"(?:MPICHLIB_)?(C|CXX|F|FC|LD)FLAGS=(.*)")
_PROJECT = re.compile(
    r"It was created by (.{1,99}) configure|Configuring (MPICH|MVAPICH)\d? version"
)
_UNRECOGNIZED = re.compile(r"unrecognized options?: (--[\w-]+(?:, --[\w-]+)*)")
# configure tries flags that it will not use, and compilers quote the flags that they refuse.
_NOT_A_BUILD_COMMAND = re.compile(r"^configure:\d+: |\bchecking |\b(warning|error): ")
# CMake ends a run path with colons, as room for the one that it writes when it installs.
_PADDING = re.compile("-Wl,-rpath,:+")
_OUTPUT = re.compile(r"(?:^| )-o ?(?:\S*/)?([^\s/]+)(?!\S)")
_SILENT_RULE = re.compile(r"\s+(CC|CXX|CCAS|F77|(PP)?FC|NVCC|HIPCC)\s+\S+\.l?o\s*")
_CMAKE_RULE = re.compile(r"\] Building \w+ object ")
_SOURCE_SUFFIX = re.compile(r"\.(c|cc|cpp|cxx|cu|hip|[fF]9?0?)$")
# With a static library too, libtool compiles each file twice, and only once with -fPIC.
_COMMON_SHARE = 1 / 3
_OF_ONE_FILE = ("-I", "-o ", "-MF ", "-MT ", "-Wl,-soname,", "-isystem ")


def named_logs(paths: Sequence[Path]) -> Logs:
    found: dict[str, Path] = {}
    for path in paths:
        if path.is_file():
            found[as_text(path.name if as_text(path.name) not in found else path)] = path
            continue
        inside = {k: v for k, v in sorted(walk(path).files.items()) if _IN_A_DIRECTORY.fullmatch(k)}
        if not inside:
            raise UsageError(f"{path} holds no *.log or spack-build-out.txt; name the log itself")
        found |= {f"{as_text(path.resolve().name)}/{name}": each for name, each in inside.items()}
    return _read_all(found)


def spack_logs(trees: Sequence[Tree]) -> Logs:
    """Those that Spack keeps in a prefix. Only the first prefix's files keep their names."""
    files = {name: path for tree in reversed(trees) for name, path in tree.files.items()}
    return _read_all({name: files[name] for name in sorted(files) if _SPACKS_OWN.fullmatch(name)})


def _read_all(paths: dict[str, Path]) -> Logs:
    if not paths:
        return [], []
    from auditor.inventory.logs import read_log

    logs, unread = [], []
    for name, path in paths.items():
        try:
            is_cut_short = _check(path)
            log = read_log(name, _lines(path))
        except (OSError, *DECOMPRESSION_ERRORS) as error:
            unread.append(unreadable(name, error))
            continue
        logs.append(log.model_copy(update={"is_cut_short": is_cut_short}))
        if is_cut_short:
            unread.append(unreadable(name, EOFError("it is cut short in the middle of a line")))
    return logs, unread


def _check(path: Path) -> bool:
    """Refuse a log before it is parsed, which takes far longer. Return whether it is cut short."""
    too_large = OSError(f"it has over {format_size(MAX_TEXT)} or {MAX_LINES:,} lines")
    if path.stat().st_size > MAX_TEXT:
        raise too_large
    size, lines, end = 0, 0, b""
    with path.open("rb") as stream:
        check_zstd_is_complete(stream)
        for chunk in iter(partial(decompressed(stream).read, _CHUNK), b""):
            size, lines = size + len(chunk), lines + max(chunk.count(b"\n"), chunk.count(b"\r"))
            if size > MAX_TEXT or lines > MAX_LINES:
                raise too_large
            if b"\0" in chunk and _NOT_TEXT.search(chunk):
                raise OSError("it is not UTF-8 text, or has a hole in it; save it as UTF-8")
            end = (end + chunk[-_LAST_BYTES:])[-_LAST_BYTES:]
    return not _LAST_LINE.search(end)


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as stream:
        text = io.TextIOWrapper(decompressed(stream), "utf-8-sig", errors="backslashreplace")
        yield from iter(partial(text.readline, MAX_LINE_LENGTH), "")


@dataclass
class _Tally:
    compiles: int = 0
    links: int = 0
    seen: Counter[str | tuple[str, str]] = field(default_factory=Counter)
    """Flags in effect, and pairs of a flag and the one that undid it."""
    first_lines: dict[str | tuple[str, str], int] = field(default_factory=dict)
    compiles_by_suffix: Counter[str] = field(default_factory=Counter)
    flags_by_suffix: defaultdict[str, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def add(self, line: int, arguments: list[str], *, is_link: bool) -> list[str]:
        """Count a command, and return its flags that are in effect."""
        self.links += is_link
        self.compiles += not is_link
        idle = _OF_ONE_FILE if is_link else (*_OF_ONE_FILE, "-Wl,")
        flags = [
            f for f in canonical_flags(arguments) if f.startswith("-") and not f.startswith(idle)
        ]
        effective = list(effective_flags(flags))
        found: list[str | tuple[str, str]] = [*effective]
        suffix = next((match[1] for match in map(_SOURCE_SUFFIX.search, arguments) if match), "")
        if not is_link:
            self.compiles_by_suffix[suffix] += 1
            self.flags_by_suffix[suffix].update(effective)
        if not is_link or suffix:
            winners = {flag_family(flag): flag for flag in flags}
            undone = (
                flag for flag in flags if flag_family(flag) and winners[flag_family(flag)] != flag
            )
            found += {(flag, winners[flag_family(flag)]): None for flag in undone}
        self.seen.update(found)
        for each in found:
            self.first_lines.setdefault(each, line)
        return effective

    def common_flags(self) -> set[str]:
        return {
            flag
            for suffix, compiles in self.compiles_by_suffix.most_common(1)
            for flag, commands in self.flags_by_suffix[suffix].items()
            if commands >= _COMMON_SHARE * compiles
        }


class _Reader:
    def __init__(self) -> None:
        self.tally, self.given_to_libtool = _Tally(), _Tally()
        self.is_libtool_verbose = False
        self.silent_rules = self.cmake_rules = 0
        self.given: list[str] = []
        self.outputs: set[str] = set()
        self.libmpi_flags: set[str] | None = None
        self.configures: list[ConfigureCall] = []
        self.unrecognized: dict[str, int] = {}
        self._project: str | None = None
        self.is_config_log = self._is_nested = False

    def read(self, number: int, line: str) -> None:
        if match := _PROJECT.search(line):
            self._name_project(match)
        elif match := _UNRECOGNIZED.search(line):
            for option in match[1].split(", ") if not self._is_nested else ():
                self.unrecognized.setdefault(option, number)
        elif self.is_config_log and (match := _OUTPUT_VARIABLE.fullmatch(line)):
            if not self._is_nested and (words := unquoted(match[2]).split()):
                self.tally.add(number, words, is_link=match[1] == "LD")
        elif self.is_config_log and not line.lstrip().startswith("$ "):
            return
        elif _SILENT_RULE.fullmatch(line):
            self.silent_rules += 1
        elif _CMAKE_RULE.search(line):
            self.cmake_rules += 1
        elif not _NOT_A_BUILD_COMMAND.search(line):
            for command in commands_in(line):
                (self._compiler if command.is_compiler else self._tool)(number, command)

    def _name_project(self, match: re.Match[str]) -> None:
        """A config.log names it before the command, and MPICH's banner after."""
        if match[1]:
            self.is_config_log, self._project = True, match[1].lower()
        elif self.configures:
            self.configures[-1] = self.configures[-1].model_copy(update={"project": "mpich"})

    def _compiler(self, number: int, command: LoggedCommand) -> None:
        arguments = command.arguments
        if re.search(r"(^|-)ld(\.|$)", command.program):
            arguments = [
                word if word[:2] in ("-o", "-l") else f"-Wl,{word}" for word in arguments if word
            ]
        # hipcc has been known to lose the whole run path over it.
        if command.program != "hipcc" and any("CMakeFiles/" in word for word in arguments):
            arguments = [word.rstrip(":") for word in arguments if not _PADDING.fullmatch(word)]
        is_for_libtool = any(word.startswith("--mode") for word in command.before)
        self.is_libtool_verbose |= "libtool:" in command.before
        tally = self.given_to_libtool if is_for_libtool else self.tally
        flags = tally.add(number, arguments, is_link="-c" not in arguments)
        if "-c" not in arguments and (output := _OUTPUT.search(" ".join(command.arguments))):
            self.outputs.add(name := re.sub(r"\.la$", ".so", output[1]))
            if is_core_library_name(name):
                self.libmpi_flags = set(flags)

    def _tool(self, number: int, command: LoggedCommand) -> None:
        options = {word.partition("=")[0] for word in command.arguments}
        # One configure hands the next its own flags along with the user's.
        self._is_nested = {"--srcdir", "--cache-file"} <= options or "running" in command.before
        if self._is_nested:
            return
        for word in (*command.before, *command.arguments):
            if match := _FLAG_VARIABLE.fullmatch(word):
                self.given += effective_flags(canonical_flags(match[2].split()))
        if command.program.startswith("configure"):
            is_ucx = command.program != "configure" or "ucx" in " ".join(command.before).lower()
            project = "mpich" if "--with-device" in options else "ucx" if is_ucx else None
            self.configures.append(
                ConfigureCall(
                    line=number, project=self._project or project, arguments=command.arguments
                )
            )


def read_log(path: str, lines: Iterable[str]) -> LogFacts:
    reader = _Reader()
    for number, line in logical_lines(lines):
        reader.read(number, line)
    # libtool prints what it really runs, unless it is told to be silent.
    silent = reader.given_to_libtool
    tallies = [reader.tally] if reader.is_libtool_verbose else [silent, reader.tally]
    seen: Counter[str | tuple[str, str]] = sum((tally.seen for tally in tallies), Counter())
    line_of = {key: line for tally in tallies for key, line in tally.first_lines.items()}
    compiles = sum(tally.compiles for tally in tallies)
    return LogFacts(
        path=path,
        is_config_log=reader.is_config_log,
        compiles=compiles,
        # CMake announces each file, whether or not the command follows.
        silent_compiles=reader.silent_rules + max(reader.cmake_rules - compiles, 0),
        links=sum(tally.links for tally in tallies),
        outputs=reader.outputs,
        flags={
            key: FlagOccurrence(line=line_of[key], commands=commands)
            for key, commands in seen.items()
            if isinstance(key, str)
        },
        common_flags=max(tallies, key=lambda tally: tally.compiles).common_flags(),
        libmpi_flags=reader.libmpi_flags,
        overrides=[
            FlagOverride(earlier=key[0], later=key[1], line=line_of[key], commands=commands)
            for key, commands in seen.items()
            if isinstance(key, tuple)
        ],
        given_flags=[flag for flag in dict.fromkeys(reader.given) if flag.startswith("-")],
        configures=reader.configures,
        unrecognized=reader.unrecognized,
    )
