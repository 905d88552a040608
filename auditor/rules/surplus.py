"""The bytes of an install that nothing needs at run time."""

import re
from collections.abc import Iterable

from auditor.inventory.facts import Facts, File, Install


class Waste(Facts):
    """Each byte is under the first of these that fits it."""

    duplicates: int
    static_archives: int
    debug_info: int
    total: int


def install_bytes(files: Iterable[File]) -> int:
    return sum(file.bytes for file in files if not file.hard_link_to)


def copies(install: Install) -> list[tuple[File, File]]:
    """Each file that repeats another, and that other. The longest name counts as the original."""
    originals: dict[str, File] = {}
    own = [file for file in install.files if file.sha256 and file.bytes and not file.hard_link_to]
    for file in sorted(own, key=lambda file: -len(file.name)):
        originals.setdefault(str(file.sha256), file)
    return [(file, first) for file in own if (first := originals[str(file.sha256)]) is not file]


def static_twins(install: Install) -> list[File]:
    """Archives with a shared library of the same name, here or behind a link."""
    names = [file.name for file in install.files if file.kind == "shared-library"]
    names += [link.path.rpartition("/")[2] for link in install.links]
    stems = {match[1] for name in names if (match := re.fullmatch(r"(.+)\.so(\.\d+)*", name))}
    archives = [file for file in install.files if file.kind == "archive" and not file.hard_link_to]
    return [file for file in archives if file.name.removesuffix(".a") in stems]


def with_debug_info(install: Install) -> list[File]:
    """But for the copies and twins, whose every byte is already counted."""
    counted = {file.path for file, _ in copies(install)}
    counted |= {file.path for file in static_twins(install)}
    own = [file for file in install.files if not file.hard_link_to and file.path not in counted]
    return [file for file in own if file.debug_bytes]


def waste(install: Install) -> Waste:
    repeated = {file.path: file.bytes for file, _ in copies(install)}
    sizes = {
        "duplicates": sum(repeated.values()),
        "static_archives": sum(f.bytes for f in static_twins(install) if f.path not in repeated),
        "debug_info": sum(file.debug_bytes for file in with_debug_info(install)),
    }
    return Waste(**sizes, total=sum(sizes.values()))
