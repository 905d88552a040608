"""Find the flags that a binary was compiled with, from its records and telltale symbols."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from auditor.core.model.flags import Compilation
from auditor.formats import dwarf
from auditor.formats.elf import Elf, section_bytes
from auditor.formats.flags import canonical_flags
from auditor.formats.symbols import definitions

# Assembly, and code that the linker adds from the toolchain, did not get the package's flags.
_FOREIGN_PRODUCER = re.compile(r"^GNU AS|-fbuilding-libgcc|-fgnu89-inline .*-fmerge-all-constants")
# These arguments differ between source files, and would give every file a row of its own.
_PER_FILE_ARGUMENT = re.compile(
    r" (-(o|MF|MT|I|D) \S+|-[IDW]\S+|-frandom-seed=\S+|\S+\.(c|cc|cpp|cxx)\b)"
)
_FLAG_BY_SYMBOL = {
    b"__asan_version_mismatch_check": "-fsanitize=address",
    b"__tsan_func_entry": "-fsanitize=thread",
    b"__msan_warning": "-fsanitize=memory",
    b"__ubsan_handle_": "-fsanitize=undefined",
    b"set_fast_math\0": "-ffast-math",
}
_MAX_STRING_TABLE_BYTES = 8 << 20


def compilation_facts(binaries: Sequence[tuple[str | None, Elf]]) -> dict[str, Any]:
    """`binaries` is an archive's members with their names, or one file with the name None."""
    by_command: dict[tuple[str, str], list[dwarf.DwarfUnit]] = defaultdict(list)
    flag_symbols: dict[str, str] = {}
    for name, binary in binaries:
        flag_symbols |= _flag_symbols(binary)
        for source, unit in _compile_units(binary, name):
            if unit.producer and not _FOREIGN_PRODUCER.search(unit.producer):
                by_command[source, _PER_FILE_ARGUMENT.sub("", unit.producer)].append(unit)
    if any(flag.startswith("-fsanitize") for flag in flag_symbols):
        # An archive that defines the symbols is a sanitizer's runtime, or a stub for one.
        defined = {symbol.name for _, binary in binaries for symbol in definitions(binary)}
        flag_symbols = {}
        for _, binary in binaries:
            flag_symbols |= _flag_symbols(binary, defined)
    compilations = [_compilation(*key, units) for key, units in by_command.items()]
    return {"compilations": compilations, "flag_symbols": flag_symbols}


def _compile_units(binary: Elf, member: str | None) -> Iterator[tuple[str, dwarf.DwarfUnit]]:
    """Yield each unit with the source of its flags: `dwarf` or `command-line`."""
    if binary.kind == "object":
        size = sum(section.data.size for section in binary.sections if section.is_executable)
        producers = [("dwarf", producer) for producer in dwarf.producers(binary)]
        producers = producers or [("command-line", line) for line in _command_lines(binary)]
        for source, producer in producers:
            yield source, dwarf.DwarfUnit(producer, member or "", size // len(producers))
        return
    units = dwarf.units(binary)
    yield from (("dwarf", unit) for unit in units)
    in_dwarf = {unit.producer for unit in units}
    for line in _command_lines(binary):
        if line not in in_dwarf:
            yield "command-line", dwarf.DwarfUnit(line, "", None)


def _command_lines(binary: Elf) -> list[str]:
    content = section_bytes(binary, ".GCC.command.line").decode(errors="backslashreplace")
    # Before gcc 11 each switch is a separate string, which the linker deduplicates and reorders.
    switches = [text for text in content.split("\0") if text.startswith("-")]
    lines = [text for text in content.split("\0") if " -" in text and not text.startswith("-")]
    is_mixed = binary.kind != "object" and sum(flag.startswith("-O") for flag in switches) > 1
    return [*lines, " ".join(["GNU", *switches])] if switches and not is_mixed else lines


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
    """Map each flag to the first symbol that reveals it, ignoring the `defined` symbols."""
    tables = [section.data for section in binary.sections if section.name == ".strtab"]
    # The limit does not hide set_fast_math, because the start-up code's names come first.
    text = b"".join(table.peek(0, _MAX_STRING_TABLE_BYTES) for table in tables)
    # Sanitizers count only in objects: a linked file may have just a weak reference to one.
    return {
        flag: match[1].decode(errors="backslashreplace")
        for name, flag in _FLAG_BY_SYMBOL.items()
        if (binary.kind == "object") == flag.startswith("-fsanitize") and b"\0" + name in text
        for match in reversed(list(re.finditer(rb"\0(%s[^\0]*)" % name.rstrip(b"\0"), text)))
        if match[1] not in defined
    }
