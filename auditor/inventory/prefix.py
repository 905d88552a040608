"""Find an install's prefix, and the library paths that its scripts and loader settings add."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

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
from auditor.inventory.packages import conda_placeholders, is_conda_package
from auditor.inventory.source import Source
from auditor.inventory.tree import Tree
from auditor.spec.variant import Variant

_LOADER_CONF = re.compile(r"(.*/)?ld\.so\.conf(\.d/.*\.conf)?")
_ENV_SCRIPT = re.compile(r".*(modulefiles/.*|activate\.d/.*\.sh|(vars|init|env)[^/]*\.sh)")
# A library directory may start with an sh, Tcl or Lua variable, assumed to lie in the install.
_DIRECTORY = re.compile(r"""(\$\{?\w{1,99}+\}?|\w{1,99}, *["'])?([/\w.+-]{0,999}\blib[/\w.+-]*)""")


def locate(
    source: Source,
    trees: Sequence[Tree],
    packages: Sequence[Package | None],
    identity: Identity,
    variant: Variant | None,
    prefix: str | None,
    spack_prefix: str | None,
) -> tuple[Location, PrefixMap]:
    """Choose the prefix from the most reliable source, and map it onto the audited files."""
    profiles = {package.profile for package in packages if package}
    is_system = bool(profiles & {"debian", "rpm"})
    is_relocatable = "wheel" in profiles or any(map(is_conda_package, trees))
    first = trees[0]
    is_lone_file = first.root.is_file() and not first.container
    candidates = [
        ("option", prefix and normalize_path(prefix)),
        ("package", source.prefix),
        ("variant", variant.prefix if variant and "prefix" in variant.model_fields_set else None),
        ("package", ENVIRONMENT if is_relocatable else None),
        ("package", spack_prefix),
        ("configure", configured_prefix(identity.configure or "")),
        ("pkg-config", _pkg_config_prefix(trees)),
        ("package", "/usr" if is_system else None),
        ("variant", variant.prefix if variant and variant.toolchain else None),
        ("assumed", "/usr" if first.root.name == "usr" and first.root.is_dir() else None),
        ("assumed", as_text(first.root.parent if is_lone_file else first.root)),
    ]
    origin, chosen = next((origin, path) for origin, path in candidates if path)
    roots = [as_text(path.absolute()) for path in source.paths]
    location = Location.model_validate({"roots": roots, "prefix": chosen, "prefix_from": origin})
    names = [name for tree in trees for name in (*tree.files, *tree.links)]
    if source.prefix:
        return location, PrefixMap(PurePosixPath(source.root_destination or chosen))
    if "wheel" in profiles:
        return location, PrefixMap.of_wheel(chosen, names)
    if is_relocatable:
        placeholders = dict(item for tree in trees for item in conda_placeholders(tree).items())
        return location, PrefixMap(PurePosixPath(chosen), placeholders=placeholders)
    is_staged = any(name.startswith(("usr/", "opt/")) for name in names)
    if is_system or (origin == "assumed" and is_staged):
        return location, PrefixMap(PurePosixPath("/"))
    if len(trees) == 1 and (directory := _library_directory(first, location)):
        return location, PrefixMap(directory)
    if origin == "assumed" and not first.container:
        return location, PrefixMap(PurePosixPath(chosen))
    return location, PrefixMap.of(chosen, names)


def _library_directory(tree: Tree, location: Location) -> PurePosixPath | None:
    """Return where the root belongs if it is only a prefix's `lib`, or Debian's equivalent."""
    name, prefix = tree.root.name, PurePosixPath(location.prefix)
    if tree.container or "lib" in tree.directories or not tree.root.is_dir():
        return None
    if re.fullmatch(r"\w+-linux-gnu\w*", name) and tree.root.parent.name == "lib":
        is_system = location.prefix_from == "assumed" and tree.root.parent.parent.name in (
            "usr",
            "",
        )
        is_known = location.prefix_from != "assumed" and prefix.name != name
        return (
            PurePosixPath("/usr" if is_system else prefix, "lib", name)
            if is_system or is_known
            else None
        )
    return prefix / name if name in ("lib", "lib64") and prefix.name != name else None


def _pkg_config_prefix(trees: Sequence[Tree]) -> str | None:
    files = sorted(item for tree in trees for item in tree.files.items())
    for pc_name in PKG_CONFIG_FILES:
        for path in (path for name, path in files if name.rpartition("/")[2] == pc_name):
            with suppress(OSError):
                if prefix := pkg_config_prefix(path):
                    return prefix
    return None


def library_path(trees: Sequence[Tree], mapping: PrefixMap) -> list[str]:
    installed = {posixpath.dirname(mapping.home(name)) for tree in trees for name in tree.files}
    entries = {
        (bool(variable), normalize_path(f"/{directory}"))
        for line in _read_lines(trees, _ENV_SCRIPT)
        if "LD_LIBRARY_PATH" in line
        for variable, directory in _DIRECTORY.findall(line)
    }
    suffixes = tuple(directory for has_variable, directory in entries if has_variable)
    absolute = {directory for has_variable, directory in entries if not has_variable}
    return sorted(absolute | {directory for directory in installed if directory.endswith(suffixes)})


def ldconfig_directories(trees: Sequence[Tree]) -> list[str]:
    lines = _read_lines(trees, _LOADER_CONF)
    return list(dict.fromkeys(normalize_path(line) for line in lines if line.startswith("/")))


def _read_lines(trees: Sequence[Tree], names: re.Pattern[str]) -> Iterator[str]:
    """Yield the lines, without comments, of the files whose names match."""
    for tree in trees:
        for name in sorted(filter(names.fullmatch, tree.files)):
            for line in tree.read_text(name).splitlines():
                yield line.partition("#")[0].strip()
