"""Find an install's prefix, and the library path that its own files set."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from auditor.core.model.install import Identity, Location, Package
from auditor.core.model.prefix import (
    ENVIRONMENT,
    PKG_CONFIG_FILES,
    PrefixMap,
    configured_prefix,
    normalize_path,
    pkg_config_prefix,
)
from auditor.core.paths import as_text
from auditor.inventory.packages import conda_placeholders, is_conda_package, text_of
from auditor.inventory.tree import Tree
from auditor.spec.variant import Variant

_ROOT = PurePosixPath("/")
_LOADER_CONF = re.compile(r"(.*/)?ld\.so\.conf(\.d/.*\.conf)?")
_ENVIRONMENT = re.compile(r".*(modulefiles/.*|activate\.d/.*\.sh|(vars|init|env)[^/]*\.sh)")
# A variable in the syntax of sh, Tcl or Lua, which is taken for some directory of the install.
_DIRECTORY = re.compile(r"""(\$\{?\w{1,99}+\}?|\w{1,99}, *["'])?([/\w.+-]{0,999}\blib[/\w.+-]*)""")


def locate(
    paths: Sequence[Path],
    described: Sequence[tuple[Tree, Package | None]],
    identity: Identity,
    variant: Variant | None,
    prefix: str | None,
    spack_prefix: str | None,
) -> tuple[Location, PrefixMap]:
    trees = [tree for tree, _ in described]
    profiles = {package.profile for _, package in described if package}
    is_system = bool(profiles & {"debian", "rpm"})
    is_relocatable = "wheel" in profiles or any(map(is_conda_package, trees))
    first = trees[0]
    is_loose = first.root.is_file() and not first.container
    candidates = [
        ("option", prefix and normalize_path(prefix)),
        ("variant", variant.prefix if variant and "prefix" in variant.model_fields_set else None),
        ("package", ENVIRONMENT if is_relocatable else None),
        ("package", spack_prefix),
        ("configure", configured_prefix(identity.configure or "")),
        ("pkg-config", _pkg_config_prefix(trees)),
        ("package", "/usr" if is_system else None),
        ("variant", variant.prefix if variant and variant.toolchain else None),
        ("assumed", "/usr" if first.root.name == "usr" and first.root.is_dir() else None),
        ("assumed", as_text(first.root.parent if is_loose else first.root)),
    ]
    source, chosen = next((source, path) for source, path in candidates if path)
    roots = [as_text(path.absolute()) for path in paths]
    place = Location.model_validate({"roots": roots, "prefix": chosen, "prefix_from": source})
    names = [name for tree in trees for name in (*tree.files, *tree.links)]
    if "wheel" in profiles:
        return place, PrefixMap.of_wheel(chosen, names)
    if is_relocatable:
        declared = {k: v for tree in trees for k, v in conda_placeholders(tree).items()}
        return place, PrefixMap(PurePosixPath(chosen), placeholders=declared)
    is_staged = any(name.startswith(("usr/", "opt/")) for name in names)
    if is_system or (source == "assumed" and is_staged):
        return place, PrefixMap(_ROOT)
    if source == "assumed" and not first.container:
        return place, PrefixMap(PurePosixPath(chosen))
    return place, PrefixMap.of(chosen, names)


def _pkg_config_prefix(trees: Sequence[Tree]) -> str | None:
    files = sorted(each for tree in trees for each in tree.files.items())
    for wanted in PKG_CONFIG_FILES:
        for path in (path for name, path in files if name.rpartition("/")[2] == wanted):
            with suppress(OSError):
                if prefix := pkg_config_prefix(path):
                    return prefix
    return None


def library_path(trees: Sequence[Tree], mapping: PrefixMap) -> list[str]:
    homes = {posixpath.dirname(mapping.home(name)) for tree in trees for name in tree.files}
    named = {
        (bool(variable), normalize_path(f"/{directory}"))
        for line in _lines(trees, _ENVIRONMENT)
        if "LD_LIBRARY_PATH" in line
        for variable, directory in _DIRECTORY.findall(line)
    }
    tails = tuple(tail for is_a_tail, tail in named if is_a_tail)
    whole = {directory for is_a_tail, directory in named if not is_a_tail}
    return sorted(whole | {home for home in homes if home.endswith(tails)})


def ldconfig_directories(trees: Sequence[Tree]) -> list[str]:
    lines = _lines(trees, _LOADER_CONF)
    return list(dict.fromkeys(normalize_path(line) for line in lines if line.startswith("/")))


def _lines(trees: Sequence[Tree], names: re.Pattern[str]) -> Iterator[str]:
    """Without comments."""
    for tree in trees:
        for name in sorted(filter(names.fullmatch, tree.files)):
            yield from (line.partition("#")[0].strip() for line in text_of(tree, name).splitlines())
