"""Lay out a linked file around smaller GPU sections.

Whole pages are cut out of the file, and the segment that loaded them is split in two. Host code
and data keep their addresses, so only the wrappers need new pointers.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from auditor.formats.elf_edit.containers import Container, GpuSections
from auditor.formats.elf_edit.references import dynamic_pointers
from auditor.formats.elf_edit.tables import (
    ADDRESS,
    DYNAMIC_TAG,
    PF_W,
    PF_X,
    PT_LOAD,
    PT_PHDR,
    SEGMENT,
    SHF_EXECINSTR,
    SHT_DYNAMIC,
    SHT_DYNSYM,
    SHT_NOTE,
    SHT_SYMTAB,
    STT_SECTION,
    SYMBOL,
    TABLE_TAGS,
    Section,
    Segment,
)
from auditor.formats.layout import Layout, RefusalError, round_up

LARGEST_PAGE = {"x86_64": 4096, "aarch64": 65536}
# Each segment is a mapping in every process. Linux reads one page of a program's headers.
_MAX_SEGMENTS, _MAX_IN_PROGRAM = 1000, 4096 // SEGMENT.size
_ADDEND_OFFSET = 16


@dataclass
class _Hole:
    """A range of addresses that nothing needs any more."""

    segment: Segment
    start: int
    end: int

    def offset_of(self, address: int) -> int:
        return address - self.segment.address + self.segment.offset


def lay_out_linked(gpu: GpuSections, note: bytes) -> Layout | None:
    """Return None if no page of the file would be saved."""
    editor = _Editor(gpu)
    if not editor.holes:
        return None
    editor.make_room_for_segments()
    return editor.lay_out(note)


class _Editor:
    """Offsets are those of the input, until `lay_out` cuts the holes."""

    def __init__(self, gpu: GpuSections) -> None:
        self.gpu, self.tables = gpu, gpu.tables
        self.sections, self.segments = list(self.tables.sections), list(self.tables.segments)
        alignments = (section.alignment for section in self.sections if section.is_loaded)
        self.page = max([LARGEST_PAGE[self.tables.elf.machine], *alignments])
        self.holes: list[_Hole] = []
        self.new_section: dict[Container, int] = {}
        self.moved: list[int] = []
        for index in gpu.by_section:
            self._split_section(index)
        self.holes.sort(key=lambda hole: hole.start)
        is_program = self.tables.elf.kind == "program"
        if len(self.segments) + len(self.holes) > (
            _MAX_IN_PROGRAM if is_program else _MAX_SEGMENTS
        ):
            raise RefusalError("too many of its GPU containers must stay where they are")

    def _split_section(self, index: int) -> None:
        """Give each run of containers between holes a section header, or strip would lose it."""
        old = self.tables.sections[index]
        segment = self.tables.segment_of(old.address, old.size)
        if segment.flags & PF_W or segment.file_size != segment.memory_size:
            raise RefusalError(f"{self.tables.names[index]} is in a writable segment")
        current, start, end = index, old.address, old.address
        for container in sorted(self.gpu.by_section[index], key=lambda c: c.new_address):
            if end > start and container.new_address - end >= 2 * self.page:
                self.holes.append(_Hole(segment, end, container.new_address))
                current, start = len(self.sections), container.new_address
                self.sections.append(old)
            end, offset = container.new_end, old.offset + start - old.address
            self.sections[current] = old._replace(address=start, offset=offset, size=end - start)
            self.new_section[container] = current
        old_end = old.address + old.size
        starts = (s.address for s in self.tables.sections if s.is_loaded and s.address >= old_end)
        hole = _Hole(segment, end, min([*starts, segment.address + segment.file_size]))
        padding = self.tables.file.part(hole.offset_of(old_end), hole.end - old_end, "padding")
        if padding.skip_zeros(0) < padding.size:
            raise RefusalError(f"data in no section follows {self.tables.names[index]}")
        if hole.end - hole.start >= 2 * self.page:
            self.holes.append(hole)

    def make_room_for_segments(self) -> None:
        """Grow the program header table where it is: strip breaks a file if the table moves.

        The notes after it slide along, and the loader's tables go into the largest hole.
        """
        header, hole = self.tables.header, max(self.holes, key=lambda hole: hole.end - hole.start)
        count = len(self._split_segments(self.segments))
        old_end, cursor = (header.phoff + number * SEGMENT.size for number in (header.phnum, count))
        growth = round_up(cursor - old_end, 8)
        # patchelf adds a segment, and one for each note. It stops looking for sections in their way
        # at the first one that has moved, and would overwrite the next.
        room, room_for_patchelf = 0, (1 + len(self.tables.indexes(SHT_NOTE))) * SEGMENT.size
        later = [i for i, s in enumerate(self.sections) if s.stored_size and s.offset >= old_end]
        for index in sorted(later, key=lambda index: self.sections[index].offset):
            section, name = self.sections[index], self.tables.names[min(index, header.shnum - 1)]
            if section.offset >= cursor + room:
                break
            if section.is_loaded and (section.type == SHT_NOTE or name == ".interp"):
                offset = round_up(max(cursor, section.offset + growth), section.alignment)
                address, cursor = section.address + offset - section.offset, offset + section.size
            elif self._is_movable_table(section):
                room = room_for_patchelf
                address = round_up(hole.start, section.alignment)
                offset, hole.start = hole.offset_of(address), address + section.size
            else:
                raise RefusalError(f"{name} leaves no room for more program headers")
            self.sections[index] = section._replace(address=address, offset=offset)
            self.moved.append(index)
        loads = (segment for segment in self.segments if segment.type == PT_LOAD)
        is_loaded = any(s.offset <= header.phoff <= cursor <= s.offset + s.file_size for s in loads)
        if not is_loaded or hole.end - hole.start < self.page:
            raise RefusalError("there is no room for more program headers")
        self._check_nothing_points_to_moved()
        self.segments = [self._follow_moves(segment, count) for segment in self.segments]

    def _is_movable_table(self, section: Section) -> bool:
        """Whether the loader finds the section, and it alone, through a dynamic tag."""
        tables = self.tables
        records = b"".join(
            tables.records(index, DYNAMIC_TAG) for index in tables.indexes(SHT_DYNAMIC)
        )
        values = dict(DYNAMIC_TAG.iter_unpack(records))
        return section.is_loaded and any(
            values.get(tag) == section.address
            and values.get(size_tag, section.size) == section.size
            for tag, size_tag in TABLE_TAGS.items()
        )

    def _check_nothing_points_to_moved(self) -> None:
        moved = [self.tables.sections[index] for index in self.moved]
        end = max((section.address + section.size for section in moved), default=0)
        for target in (p.target for p in dynamic_pointers(self.tables) if p.target < end):
            if any(0 <= target - section.address < section.size for section in moved):
                raise RefusalError("host data points to a table that would have to move")

    def _follow_moves(self, segment: Segment, count: int) -> Segment:
        if segment.type == PT_PHDR:
            size = count * SEGMENT.size
            return segment._replace(file_size=size, memory_size=size)
        distances = {
            self.sections[index].offset - old.offset
            for index, old in enumerate(self.tables.sections)
            if old.stored_size and 0 <= old.offset - segment.offset < segment.file_size
        }
        if segment.type == PT_LOAD or distances <= {0}:
            return segment
        if len(distances) > 1:
            raise RefusalError("its notes cannot move together, to make room for program headers")
        return _advance(segment, distances.pop())

    def _split_segments(self, segments: list[Segment]) -> list[Segment]:
        result: list[Segment] = []
        for segment in segments:
            parts, rest = [], segment
            for hole in (hole for hole in self.holes if hole.segment == segment):
                kept, skipped = hole.start - rest.address, hole.end - rest.address
                parts.append(rest._replace(file_size=kept, memory_size=kept))
                size = rest.file_size - skipped
                rest = _advance(rest, skipped)._replace(file_size=size, memory_size=size)
            if parts:
                result += (self._without_needless_x(p) for p in (*parts, rest) if p.file_size)
            else:
                result.append(segment)
        return result

    def _without_needless_x(self, segment: Segment) -> Segment:
        starts = (section.address for section in self.sections if section.flags & SHF_EXECINSTR)
        has_code = any(0 <= start - segment.address < segment.file_size for start in starts)
        return segment if has_code else segment._replace(flags=segment.flags & ~PF_X)

    def lay_out(self, note: bytes) -> Layout:
        tables, output = self.tables, Layout()
        cuts = sorted((h.offset_of(h.end), (h.end - h.start) // self.page) for h in self.holes)
        totals = [0, *accumulate(pages * self.page for _, pages in cuts)]

        def shift(offset: int) -> int:
            return offset - totals[bisect_right(cuts, offset, key=lambda cut: cut[0])]

        left_out = [tables.sections[index] for index in (*self.gpu.by_section, *self.moved)]
        spans = [(section.offset, section.offset + section.size) for section in left_out]
        spans += [(hole.offset_of(hole.start), hole.offset_of(hole.end)) for hole in self.holes]
        copied, end = 0, tables.end_of_content(tables.replaced_sections)
        for start, stop in [*sorted(spans), (end, end)]:
            if start > copied:
                output.put(shift(copied), tables.file.part(copied, start - copied, "the file"))
            copied = max(copied, stop)
        sections = [section._replace(offset=shift(section.offset)) for section in self.sections]
        for container, index in self.new_section.items():
            distance = container.new_address - sections[index].address
            output.put(sections[index].offset + distance, container.content)
        for index in self.moved:
            output.put(sections[index].offset, tables.elf.sections[index].data)
        for index, offset, content in self._patches():
            output.put(sections[index].offset + offset, content)
        # Pages of 2 MiB would allow cuts only in steps of that size.
        segments = [
            s._replace(offset=shift(s.offset), alignment=min(s.alignment, self.page))
            for s in self._split_segments(self.segments)
        ]
        header = tables.header._replace(phoff=shift(tables.header.phoff), phnum=len(segments))
        output.put(header.phoff, b"".join(SEGMENT.pack(*segment) for segment in segments))
        tables.finish(output, header, sections, note)
        return output

    def _patches(self) -> list[tuple[int, int, bytes]]:
        """Return the section, offset and new bytes of each pointer and symbol that changes."""
        tables, patches = self.tables, []
        for container in (c for c in self.gpu if c.new_address != c.address):
            old, new = ADDRESS.pack(container.address), ADDRESS.pack(container.new_address)
            for section, offset, relocation in container.wrappers:
                if relocation:
                    patches.append((relocation[0], relocation[1] + _ADDEND_OFFSET, new))
                # With RELA, some linkers leave the pointer itself zero.
                if tables.elf.sections[section].data.peek(offset, ADDRESS.size) == old:
                    patches.append((section, offset, new))
        moves = {tables.sections[i].address: self.sections[i].address for i in self.moved}
        for index in tables.indexes(SHT_DYNAMIC):
            tags = DYNAMIC_TAG.iter_unpack(tables.records(index, DYNAMIC_TAG))
            for number, (tag, value) in enumerate(tags):
                if tag in TABLE_TAGS and value in moves:
                    content = DYNAMIC_TAG.pack(tag, moves[value])
                    patches.append((index, number * DYNAMIC_TAG.size, content))
        for table in tables.indexes(SHT_SYMTAB, SHT_DYNSYM):
            for number, symbol in tables.symbols_in(table, {*self.gpu.by_section, *self.moved}):
                if symbol.section in self.moved:
                    distance = (
                        self.sections[symbol.section].address
                        - tables.sections[symbol.section].address
                    )
                    new_symbol = symbol._replace(value=(symbol.value + distance) % (1 << 64))
                elif symbol.type != STT_SECTION and (
                    holder := self.gpu.container_at(symbol.section, symbol.value)
                ):
                    new_symbol = holder.move(symbol)._replace(section=self.new_section[holder])
                else:
                    continue
                patches.append((table, number * SYMBOL.size, SYMBOL.pack(*new_symbol)))
        return patches


def _advance(segment: Segment, distance: int) -> Segment:
    return segment._replace(
        offset=segment.offset + distance,
        address=segment.address + distance,
        physical_address=segment.physical_address + distance,
    )
