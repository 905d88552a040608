"""One image of device code, from any vendor's container."""

from collections.abc import Callable
from dataclasses import dataclass

from auditor.formats.region import Region

HEADER_BYTES = 1 << 16
MAX_IMAGE_BYTES = 256 << 20
_ALWAYS_PLAUSIBLE_BYTES, _MAX_EXPANSION = 16 << 20, 1000


def is_plausible_size(stored: int, unpacked: int) -> bool:
    """Real code compresses by a factor of a few hundred at most."""
    return unpacked <= max(_ALWAYS_PLAUSIBLE_BYTES, _MAX_EXPANSION * stored)


@dataclass(frozen=True, slots=True)
class GpuImage:
    arch: str
    kind: str
    stored: Region
    unpacked_bytes: int
    container: int
    """The offset of the image's container. Images in one container come from the same source."""
    unpack: Callable[[int], bytes]
    """Returns up to that many leading bytes. Raises FormatError for damaged machine code."""
    codec: str | None = None
    is_debug: bool = False
    """Whether it was compiled with nvcc's -G. AMD's containers do not record this."""
    unpack_into: Callable[[memoryview], int] | None = None
    """Decodes an individually compressed image into a buffer, and returns the decoded size."""

    def opening(self) -> bytes:
        """Return enough leading bytes to identify the component that the kernels belong to."""
        return self.unpack(HEADER_BYTES)

    def content(self) -> bytes:
        """Return the unpacked image, or nothing if it is too large to keep in memory."""
        return self.unpack(self.unpacked_bytes) if self.unpacked_bytes <= MAX_IMAGE_BYTES else b""
