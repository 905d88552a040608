"""GPU code by family of kernels. This unpacks every image, so it is done only on request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from auditor.core.model.gpu import KernelFamily
from auditor.formats.gpu.image import GpuImage
from auditor.formats.gpu.kernels import code_by_kernel, debug_bytes
from auditor.inventory.attribution import demangled
from auditor.inventory.components import ROUTINE, depth

_UNNAMED, _SMALLER = "[no kernel named]", "[smaller families]"
_LARGEST_FAMILIES, _DEEPEST_TEMPLATE = 50, 100
_LONGEST_NAME = 1000
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


def bytes_by_kernel(content: bytes, size: int) -> dict[bytes, int]:
    """Adds up to `size`: each kernel's code and DWARF, and an equal part of the tables."""
    code = code_by_kernel(content)
    if not code:
        return {b"": size}
    own = _apportioned(code, code.total() + debug_bytes(content))
    tables = max(len(content) - sum(own.values()), 0)
    return _apportioned({name: each * len(own) + tables for name, each in own.items()}, size)


def _apportioned(weights: dict[bytes, int], size: int) -> dict[bytes, int]:
    whole, reached, given = sum(weights.values()) or 1, 0, 0
    shares = {}
    for name, weight in weights.items():
        reached += weight
        shares[name] = size * reached // whole - given
        given += shares[name]
    return shares


def kernel_families(images: Iterable[GpuImage]) -> list[KernelFamily]:
    """Largest first. Their bytes add up to the images', stored and unpacked."""
    stored: Counter[str] = Counter()
    unpacked: Counter[str] = Counter()
    kernels: dict[str, set[bytes]] = defaultdict(set)
    for image in images:
        sizes = bytes_by_kernel(image.content(), image.unpacked_bytes)
        for name, share in _apportioned(sizes, image.stored.size).items():
            family = _family(name)
            stored[family] += share
            unpacked[family] += sizes[name]
            kernels[family].add(name)
    ranked = [family for family, _ in stored.most_common()]
    rows = [(_label(each, kernels[each]), [each]) for each in ranked[:_LARGEST_FAMILIES]]
    if smaller := ranked[_LARGEST_FAMILIES:]:
        rows.append((_SMALLER, smaller))
    return [
        KernelFamily(
            name=label,
            kernels=sum(len(kernels[each] - {b""}) for each in families),
            bytes=sum(stored[each] for each in families),
            unpacked_bytes=sum(unpacked[each] for each in families),
        )
        for label, families in rows
    ]


@lru_cache(maxsize=1 << 16)
def _family(name: bytes) -> str:
    if not name:
        return _UNNAMED
    if routine := ROUTINE.search(name):
        return f"yaksa {routine['job'].decode()}, depth {depth(routine)}"
    # Generators put a kernel's type and algorithm in its name, where C++ has template arguments.
    bare = _bare_name(name)
    stem = re.match(r"(?:.*::)?_*[^_]+_[^_]+_(?=[^:]+$)", bare[:_LONGEST_NAME])
    return f"{stem.group()}*" if stem else bare


def _label(family: str, names: set[bytes]) -> str:
    bare = set(map(_bare_name, names)) if family.endswith("*") else set()
    return bare.pop() if len(bare) == 1 else family


def _bare_name(name: bytes) -> str:
    """Without its return type, template arguments and parameters."""
    text = demangled(name).replace("(anonymous namespace)::", "")
    for _ in range(_DEEPEST_TEMPLATE):
        text, found = _TEMPLATE_ARGUMENTS.subn("", text)
        if not found:
            break
    return text.partition("(")[0].rpartition(" ")[2] or text
