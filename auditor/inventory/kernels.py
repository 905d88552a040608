"""Break GPU code down by kernel family. This unpacks every image, so it runs only on request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from auditor.core.model.gpu import KernelFamily
from auditor.formats.gpu.image import GpuImage
from auditor.formats.gpu.kernels import code_by_kernel, debug_bytes
from auditor.inventory.attribution import demangle
from auditor.inventory.components import YAKSA_ROUTINE, nesting_depth

_UNNAMED, _SMALLER = "[no kernel named]", "[smaller families]"
_MAX_LISTED_FAMILIES, _MAX_TEMPLATE_DEPTH, _MAX_NAME_LENGTH = 50, 100, 1000
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


def bytes_by_kernel(content: bytes, size: int) -> dict[bytes, int]:
    """Split `size` among the kernels. Each gets its code, its DWARF and equal parts of the rest."""
    code = code_by_kernel(content)
    if not code:
        return {b"": size}
    with_dwarf = _apportion(code, code.total() + debug_bytes(content))
    table_bytes = max(len(content) - sum(with_dwarf.values()), 0)
    return _apportion({name: n * len(code) + table_bytes for name, n in with_dwarf.items()}, size)


def _apportion(weights: dict[bytes, int], size: int) -> dict[bytes, int]:
    """Split `size` in proportion to the weights, into integers that add up exactly."""
    total_weight, weight_so_far, assigned = sum(weights.values()) or 1, 0, 0
    shares = {}
    for name, weight in weights.items():
        weight_so_far += weight
        shares[name] = size * weight_so_far // total_weight - assigned
        assigned += shares[name]
    return shares


def kernel_families(images: Iterable[GpuImage]) -> list[KernelFamily]:
    """Return the families, largest first. Their sizes add up to the images' sizes."""
    stored: Counter[str] = Counter()
    unpacked: Counter[str] = Counter()
    kernels: dict[str, set[bytes]] = defaultdict(set)
    for image in images:
        sizes = bytes_by_kernel(image.content(), image.unpacked_bytes)
        for name, share in _apportion(sizes, image.stored.size).items():
            family = _family(name)
            stored[family] += share
            unpacked[family] += sizes[name]
            kernels[family].add(name)
    ranked = [family for family, _ in stored.most_common()]
    rows = [(_label(family, kernels[family]), [family]) for family in ranked[:_MAX_LISTED_FAMILIES]]
    if smaller := ranked[_MAX_LISTED_FAMILIES:]:
        rows.append((_SMALLER, smaller))
    return [
        KernelFamily(
            name=label,
            kernels=sum(len(kernels[family] - {b""}) for family in families),
            bytes=sum(stored[family] for family in families),
            unpacked_bytes=sum(unpacked[family] for family in families),
        )
        for label, families in rows
    ]


@lru_cache(maxsize=1 << 16)
def _family(name: bytes) -> str:
    if not name:
        return _UNNAMED
    if routine := YAKSA_ROUTINE.search(name):
        return f"yaksa {routine['operation'].decode()}, depth {nesting_depth(routine)}"
    # Code generators append a kernel's type and algorithm to its name, so keep the first two words.
    bare_name = _bare_name(name)
    stem = re.match(r"(?:.*::)?_*[^_]+_[^_]+_(?=[^:]+$)", bare_name[:_MAX_NAME_LENGTH])
    return f"{stem.group()}*" if stem else bare_name


def _label(family: str, names: set[bytes]) -> str:
    bare_names = set(map(_bare_name, names)) if family.endswith("*") else set()
    return bare_names.pop() if len(bare_names) == 1 else family


def _bare_name(name: bytes) -> str:
    """Demangle a name, and drop its return type, template arguments and parameters."""
    text = demangle(name).replace("(anonymous namespace)::", "")
    for _ in range(_MAX_TEMPLATE_DEPTH):
        text, replacements = _TEMPLATE_ARGUMENTS.subn("", text)
        if not replacements:
            break
    return text.partition("(")[0].rpartition(" ")[2] or text
