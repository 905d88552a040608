"""Paths to one install. Nothing is run, and no link is followed out of the tree."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from auditor.errors import UsageError
from auditor.inventory import location
from auditor.inventory.facts import File, Identity, Install, Link, Location
from auditor.inventory.identity import identify
from auditor.inventory.scan import Scanned, scan_file, unreadable
from auditor.inventory.stripped import explained
from auditor.spec.variant import Variant


def take_inventory(
    paths: Sequence[Path], variant: Variant | None, prefix: str | None, *, kernels: bool = False
) -> Install:
    found, links = _scan_all(paths, kernels=kernels)
    if all(each.file.kind == "other" for each in found):
        raise UsageError(
            f"nothing to audit: no ELF file or static library in {', '.join(map(str, paths))}\n"
            "    Name an install prefix or a library. Unpack a package first."
        )
    identity = identify(found)
    place = _locate(paths, found, identity, variant, prefix)
    files = explained(list(_with_hard_links(found)))
    mapping = location.Mapping.of(place.prefix, (file.path for file in files))
    return Install(
        location=place,
        identity=identity,
        files=[_mapped(file, mapping) for file in files],
        links=[
            Link(path=path, target=target, inside=mapping.linked(target, path))
            for path, target in sorted(links.items())
        ],
    )


def _scan_all(paths: Sequence[Path], *, kernels: bool) -> tuple[list[Scanned], dict[str, str]]:
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            reason = "is neither a file nor a folder" if path.exists() else "does not exist"
            raise UsageError(f"{path} {reason}")
    by_name: dict[str, Scanned] = {}
    links: dict[str, str] = {}
    for found in (found for path in paths for found in _scan(path.resolve(), links, kernels)):
        earlier = by_name.setdefault(found.file.path, found)
        if earlier.file.sha256 != found.file.sha256:
            raise UsageError(
                f"{earlier.path} and {found.path} differ, but would be one file of the install.\n"
                "    Several paths form one install; audit separate installs one at a time."
            )
    return [by_name[name] for name in sorted(by_name)], links


def _scan(root: Path, links: dict[str, str], kernels: bool) -> Iterator[Scanned]:
    """Yield the regular files, and add each link's target to `links`."""
    if root.is_file():
        yield Scanned(root, scan_file(root, _text(root.name), kernels=kernels))
        return
    errors: list[OSError] = []
    for folder, folders, files in os.walk(root, onerror=errors.append):
        for path in (Path(folder, entry) for entry in (*folders, *files)):
            name = _text(path.relative_to(root))
            try:
                if path.is_symlink():
                    links[name] = _text(path.readlink())
                elif path.is_file():
                    yield Scanned(path, scan_file(path, name, kernels=kernels))
            except OSError as error:
                errors.append(error)
    for refusal in errors:
        path = Path(refusal.filename)
        yield Scanned(path, unreadable(_text(path.relative_to(root)), refusal))


def _with_hard_links(found: list[Scanned]) -> Iterator[Scanned]:
    first_names: dict[tuple[int, int], str] = {}
    for path, file in found:
        if not file.error and (stat := path.stat()).st_nlink > 1:
            first = first_names.setdefault((stat.st_dev, stat.st_ino), file.path)
            if first != file.path:
                file = file.model_copy(update={"hard_link_to": first})
        yield Scanned(path, file)


def _text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _locate(
    paths: Sequence[Path],
    found: list[Scanned],
    identity: Identity,
    variant: Variant | None,
    prefix: str | None,
) -> Location:
    described = (
        location.pkg_config_prefix(each.path)
        for name in location.PKG_CONFIG_FILES
        for each in found
        if each.file.name == name and not each.file.error
    )
    first = paths[0].resolve()
    candidates = [
        ("option", prefix and location.normalised(prefix)),
        ("variant", variant.prefix if variant and "prefix" in variant.model_fields_set else None),
        ("configure", location.configured_prefix(identity.configure or "")),
        ("pkg-config", next(filter(None, described), None)),
        ("variant", variant.prefix if variant and variant.toolchain else None),
        ("assumed", _text(first if first.is_dir() else first.parent)),
    ]
    source, chosen = next((source, path) for source, path in candidates if path)
    roots = [_text(path.absolute()) for path in paths]
    return Location.model_validate({"roots": roots, "prefix": chosen, "prefix_from": source})


def _mapped(file: File, mapping: location.Mapping) -> File:
    search_paths = [
        path.model_copy(update={"inside": mapping.inside(path.entry, file.path)})
        for path in file.search_paths
    ]
    return file.model_copy(update={"search_paths": search_paths})
