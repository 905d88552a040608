"""The compile flags that a binary gives away: recorded ones, and those that leave a symbol."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from auditor.core.model.flags import Compilation
from auditor.formats import dwarf
from auditor.formats.elf import Elf, section_bytes
from auditor.formats.flags import canonical_flags
from auditor.formats.symbols import definitions

# What the linker adds from the toolchain, and assembly, were not made with the package's flags.
_NOT_THE_PACKAGES = re.compile(r"^GNU AS|-fbuilding-libgcc|-fgnu89-inline .*-fmerge-all-constants")
_MARKS = {
    b"__asan_version_mismatch_check": "-fsanitize=address",
    b"__tsan_func_entry": "-fsanitize=thread",
    b"__msan_warning": "-fsanitize=memory",
    b"__ubsan_handle_": "-fsanitize=undefined",
    b"set_fast_math\0": "-ffast-math",
}
_LARGEST_STRING_TABLE = 8 << 20


def facts_of(binaries: Sequence[tuple[str | None, Elf]]) -> dict[str, Any]:
    """Of one file, or of an archive's members with their names."""
    by_command: dict[tuple[str, str], list[dwarf.DwarfUnit]] = defaultdict(list)
    marks: dict[str, str] = {}
    for name, binary in binaries:
        marks |= _flag_symbols(binary)
        for source, unit in _units(binary, name):
            if unit.producer and not _NOT_THE_PACKAGES.search(unit.producer):
                by_command[source, _without_noise(unit.producer)].append(unit)
    if any(flag.startswith("-fsanitize") for flag in marks):
        # An archive that defines the symbols is a sanitizer's runtime, or stands in for one.
        defined = {each.name for _, binary in binaries for each in definitions(binary)}
        marks = {}
        for _, binary in binaries:
            marks |= _flag_symbols(binary, defined)
    compilations = [_compilation(*key, units) for key, units in by_command.items()]
    return {"compilations": compilations, "flag_symbols": marks}


def _units(binary: Elf, member: str | None) -> Iterator[tuple[str, dwarf.DwarfUnit]]:
    if binary.kind == "object":
        size = sum(section.data.size for section in binary.sections if section.is_executable)
        told = [("dwarf", each) for each in dwarf.producers(binary)]
        told = told or [("command-line", each) for each in _command_lines(binary)]
        yield from (
            (source, dwarf.DwarfUnit(each, member or "", size // len(told)))
            for source, each in told
        )
        return
    units = dwarf.units(binary)
    yield from (("dwarf", unit) for unit in units)
    described = {unit.producer for unit in units}
    for line in _command_lines(binary):
        if line not in described:
            yield "command-line", dwarf.DwarfUnit(line, "", None)


def _command_lines(binary: Elf) -> list[str]:
    text = section_bytes(binary, ".GCC.command.line").decode(errors="backslashreplace")
    strings = list(filter(None, text.split("\0")))
    # Until gcc 11 each switch is a string, and the linker keeps one of each, in no useful order.
    switches = [each for each in strings if each.startswith("-")]
    lines = [each for each in strings if " -" in each and not each.startswith("-")]
    is_mixed = binary.kind != "object" and sum(each.startswith("-O") for each in switches) > 1
    return lines + ([" ".join(["GNU", *switches])] if switches and not is_mixed else [])


def _without_noise(producer: str) -> str:
    """What differs from one source file to the next would make a row of each."""
    return re.sub(
        r" (-(o|MF|MT|I|D) \S+|-[IDW]\S+|-frandom-seed=\S+|\S+\.(c|cc|cpp|cxx)\b)", "", producer
    )


def _compilation(source: str, producer: str, units: list[dwarf.DwarfUnit]) -> Compilation:
    compiler, dash, rest = producer.partition(" -")
    sizes = [unit.code_bytes for unit in units if unit.code_bytes is not None]
    facts = {
        "source": source,
        "compiler": compiler,
        "flags": [flag for flag in canonical_flags((dash + rest).split()) if flag.startswith("-")],
        "units": len(units),
        "bytes": sum(sizes) if sizes else None,
        "example": max(units, key=lambda unit: unit.code_bytes or 0).name or None,
    }
    return Compilation.model_validate(facts)


def _flag_symbols(binary: Elf, defined: Collection[bytes] = ()) -> dict[str, str]:
    """In a linked file a sanitizer's name may be a weak reference, which proves nothing."""
    tables = [section.data for section in binary.sections if section.name == ".strtab"]
    # The start-up code's names come first.
    text = b"".join(table.peek(0, _LARGEST_STRING_TABLE) for table in tables)
    return {
        flag: found[1].decode(errors="backslashreplace")
        for name, flag in _MARKS.items()
        if (binary.kind == "object") != (flag == "-ffast-math") and b"\0" + name in text
        for found in reversed(list(re.finditer(rb"\0(%s[^\0]*)" % name.rstrip(b"\0"), text)))
        if found[1] not in defined
    }
