"""The ELF note in which a slimmed file records its origin."""

import struct

from pydantic import ValidationError

from auditor.core.model.gpu import SlimRecord
from auditor.formats.elf import Elf

SECTION = ".note.mpiaudit"
_OWNER, _TYPE = b"mpiaudit\0", 0x6D696C73  # "slim". readelf gives low numbers generic meanings.
# The sizes of the owner and the content, the type, and the padded owner
_HEADER = struct.Struct("<III12s")
_MAX_BYTES = 1 << 16


def encode(record: SlimRecord) -> bytes:
    content = record.model_dump_json().encode()
    return (
        _HEADER.pack(len(_OWNER), len(content), _TYPE, _OWNER) + content + bytes(-len(content) % 4)
    )


def read(elf: Elf) -> SlimRecord | None:
    if not (section := elf.section(SECTION)):
        return None
    _, size, _, _ = section.data.unpack(_HEADER, 0, SECTION)
    try:
        return SlimRecord.model_validate_json(
            section.data.peek(_HEADER.size, min(size, _MAX_BYTES))
        )
    except ValidationError:
        raise section.data.error(f"{SECTION} is damaged", 0) from None
