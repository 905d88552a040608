"""One piece of device code, whichever vendor's container held it."""

from collections.abc import Callable
from dataclasses import dataclass

from auditor.formats.region import Region

HEADER_BYTES = 1 << 16
MAX_IMAGE_BYTES = 256 << 20
_ALWAYS_UNPACKED, _MAX_EXPANSION = 16 << 20, 1000


def is_plausible_size(stored: int, unpacked: int) -> bool:
    """Real code shrinks some hundredfold at most."""
    return unpacked <= max(_ALWAYS_UNPACKED, _MAX_EXPANSION * stored)


@dataclass(frozen=True, slots=True)
class GpuImage:
    arch: str
    kind: str
    stored: Region
    unpacked_bytes: int
    container: int
    """Where its container starts. Images of one container come from the same source."""
    unpack: Callable[[int], bytes]
    """Up to that many of its first bytes. Raises FormatError for machine code that is damaged."""
    codec: str | None = None
    is_debug: bool = False
    """Compiled with nvcc's -G. AMD's containers do not say."""
    unpack_into: Callable[[memoryview], int] | None = None
    """Where it is compressed by itself: decode all of it, and return how many bytes that gave."""

    def opening(self) -> bytes:
        """Enough to see whose kernels it holds."""
        return self.unpack(HEADER_BYTES)

    def content(self) -> bytes:
        """Empty for one that is too large to hold."""
        return self.unpack(self.unpacked_bytes) if self.unpacked_bytes <= MAX_IMAGE_BYTES else b""
