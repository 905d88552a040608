"""Where an install will live, from the best witness."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from auditor.inventory import location, packaging
from auditor.inventory.facts import Identity, Location, Package
from auditor.inventory.inputs import Tree, as_text
from auditor.inventory.location import Mapping
from auditor.spec.variant import Variant

_ROOT = PurePosixPath("/")


def locate(
    paths: Sequence[Path],
    described: Sequence[tuple[Tree, Package | None]],
    identity: Identity,
    variant: Variant | None,
    prefix: str | None,
    spack_prefix: str | None,
) -> tuple[Location, Mapping]:
    trees = [tree for tree, _ in described]
    profiles = {package.profile for _, package in described if package}
    is_system = bool(profiles & {"debian", "rpm"})
    is_relocatable = "wheel" in profiles or any(map(packaging.is_conda_package, trees))
    first = trees[0]
    is_loose = first.root.is_file() and not first.container
    candidates = [
        ("option", prefix and location.normalised(prefix)),
        ("variant", variant.prefix if variant and "prefix" in variant.model_fields_set else None),
        ("package", location.ENVIRONMENT if is_relocatable else None),
        ("package", spack_prefix),
        ("configure", location.configured_prefix(identity.configure or "")),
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
        return place, Mapping.of_wheel(chosen, names)
    if is_relocatable:
        declared = {k: v for tree in trees for k, v in packaging.conda_placeholders(tree).items()}
        return place, Mapping(PurePosixPath(chosen), placeholders=declared)
    is_staged = any(name.startswith(("usr/", "opt/")) for name in names)
    if is_system or (source == "assumed" and is_staged):
        return place, Mapping(_ROOT)
    if source == "assumed" and not first.container:
        return place, Mapping(PurePosixPath(chosen))
    return place, Mapping.of(chosen, names)


def _pkg_config_prefix(trees: Sequence[Tree]) -> str | None:
    files = sorted(each for tree in trees for each in tree.files.items())
    for wanted in location.PKG_CONFIG_FILES:
        for path in (path for name, path in files if name.rpartition("/")[2] == wanted):
            with suppress(OSError):
                if prefix := location.pkg_config_prefix(path):
                    return prefix
    return None
