"""One piece of device code, whichever vendor's container held it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GpuImage:
    arch: str
    kind: str
    stored_bytes: int
    unpacked_bytes: int
