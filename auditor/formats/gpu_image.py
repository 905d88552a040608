"""One piece of device code, whichever vendor's container held it."""

from collections.abc import Callable
from dataclasses import dataclass

from auditor.formats.region import Region

OPENING_BYTES = 1 << 16


@dataclass(frozen=True)
class GpuImage:
    arch: str
    kind: str
    stored: Region
    unpacked_bytes: int
    container: int
    """Where its container starts. Images of one container come from the same source."""
    opening: Callable[[], bytes]
    """Its first bytes, unpacked, which name its kernels. Empty if they do not decode."""
