"""Find the addresses that machine code forms without a relocation.

This matches byte patterns, and does not disassemble. A false match only costs size.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from auditor.formats.elf_edit.tables import SHF_EXECINSTR, Tables

_CHUNK_BYTES, _OVERLAP_BYTES = 4 << 20, 256
ARM_PAGE = 4096
_RIP_RELATIVE = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# The last opcode byte of lea and of the usual loads (mov, movzx, movsx and vectors), comparisons
# and tests, with the size of the immediate that follows the operand.
_IMMEDIATE_BYTES = {
    **dict.fromkeys(b"\x8d\x8a\x8b\x63\xb6\xb7\xbe\xbf\x10\x28\x6e\x6f\x7e\x38\x39\x3a\x3b", 0),
    **dict.fromkeys(b"\x80\x83\xf6", 1),
    **dict.fromkeys(b"\x81\xf7", 4),
}
# The large code model adds a negative 64-bit constant to the address of the GOT.
_MOVABS_END = re.compile(rb"\xff\xff\xff\xff(?<=[\x48\x49][\xb8-\xbf].{8})", re.DOTALL)
_ADR_OR_ADRP = re.compile(rb"[\x10\x30\x50\x70\x90\xb0\xd0\xf0]")


class CodeReference(NamedTuple):
    address: int
    kind: Literal["address", "guess", "page"] = "address"
    """A `guess` often matches other bytes. A `page` is the upper part of an address, on Arm."""


def code_references(tables: Tables, targets: range) -> Iterator[CodeReference]:
    """Yield every reference to the range of addresses, and possibly others."""
    gots = [s.address for s in tables.elf.sections if s.name in (".got", ".got.plt")]
    for header, section in zip(tables.sections, tables.elf.sections, strict=True):
        for start in range(
            0, section.data.size if header.flags & SHF_EXECINSTR else 0, _CHUNK_BYTES
        ):
            code, address = section.data.peek(start, _CHUNK_BYTES + _OVERLAP_BYTES), header.address
            if tables.elf.machine == "aarch64":
                yield from _arm_references(code, address + start, targets)
            else:
                yield from _rip_relative_references(code, address + start, targets)
                yield from _got_relative_references(code, gots)


def _rip_relative_references(code: bytes, address: int, targets: range) -> Iterator[CodeReference]:
    """The pattern skips the operands that lead far from the targets."""
    nearest, farthest = targets.start - address - len(code) - 4, targets.stop - address
    displacement = _displacement_pattern(max(nearest, -(1 << 31)), min(farthest, (1 << 31) - 1))
    pattern = _RIP_RELATIVE + b"(?<=[" + re.escape(bytes(_IMMEDIATE_BYTES)) + b"].)(?=%s)"
    for match in re.finditer(pattern % displacement, code, re.DOTALL) if displacement else ():
        start = match.start()
        prefix, opcode = code[max(start - 2, 0)], code[start - 1]
        distance = int.from_bytes(code[start + 1 : start + 5], "little", signed=True)
        target = address + start + 5 + _IMMEDIATE_BYTES[opcode] + distance
        # With a 16-bit operand, the immediate is shorter.
        target -= 2 if prefix == 0x66 and _IMMEDIATE_BYTES[opcode] == 4 else 0
        is_64_bit_lea_or_mov = prefix & 0xF8 == 0x48 and opcode in (0x8D, 0x8B)
        yield CodeReference(target, "address" if is_64_bit_lea_or_mov else "guess")


def _displacement_pattern(lowest: int, highest: int) -> bytes:
    """Match the 32-bit numbers in the range, judging by their upper two bytes."""
    if lowest > highest:
        return b""
    (first_top, first), (last_top, last) = divmod(lowest >> 16, 256), divmod(highest >> 16, 256)
    if first_top == last_top:
        return rb"..[\x%02x-\x%02x]\x%02x" % (first, last, first_top % 256)
    choices = [rb"[\x%02x-\xff]\x%02x" % (first, first_top % 256)]
    choices.append(rb"[\x00-\x%02x]\x%02x" % (last, last_top % 256))
    if between := b"".join(rb"\x%02x" % (top % 256) for top in range(first_top + 1, last_top)):
        choices.append(b".[" + between + b"]")
    return b"..(?:" + b"|".join(choices) + b")"


def _got_relative_references(code: bytes, gots: list[int]) -> Iterator[CodeReference]:
    position = 0
    while match := _MOVABS_END.search(code, position):
        distance = int.from_bytes(code[match.end() - 8 : match.end()], "little", signed=True)
        yield from (CodeReference(got + distance, "guess") for got in gots)
        position = match.start() + 1


def _arm_references(code: bytes, address: int, targets: range) -> Iterator[CodeReference]:
    """Find each `adr`, and each `adrp` with the `add` or load that completes its address."""
    words = memoryview(code[: len(code) // 4 * 4]).cast("I")
    for match in _ADR_OR_ADRP.finditer(code[3::4]):
        index = match.start()
        word = words[index]
        distance = (word >> 3 & 0x1FFFFC | word >> 29 & 3) - (word >> 2 & 0x200000)
        if not word >> 31:
            yield CodeReference(address + 4 * index + distance)
            continue
        page = ((address + 4 * index) // ARM_PAGE + distance) * ARM_PAGE
        if targets.start - ARM_PAGE < page < targets.stop:
            yield CodeReference(page, "page")
            later = words[index + 1 : index + _OVERLAP_BYTES // 4]
            for use in (use for use in later if use >> 5 & 31 == word & 31):
                if use >> 22 == 0x244:  # add
                    yield CodeReference(page + (use >> 10 & 0xFFF))
                elif use >> 24 & 0x3B == 0x39:  # A load or store, with a scaled offset.
                    scale = 4 if use & 0x04800000 == 0x04800000 else use >> 30
                    yield CodeReference(page + ((use >> 10 & 0xFFF) << scale))
                if use & 31 == word & 31:
                    break
