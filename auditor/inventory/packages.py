"""What a package says of itself, packed or unpacked."""

import json
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from auditor.core.model.install import Package
from auditor.core.paths import as_text
from auditor.core.units import release_series
from auditor.formats.packages.reader import WHEEL_FILE
from auditor.inventory.spack.store import read_record, record_name
from auditor.inventory.tree import Tree

_LARGEST = 64 << 20
_CONDA_INDEX, _DEBIAN_CONTROL = "info/index.json", "DEBIAN/control"
_OLD_MANYLINUX = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
_OLD_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

PackageFields = dict[str, Any] | None


def split_metadata(tree: Tree) -> Tree:
    """conda's info/ and Debian's DEBIAN/ are not installed, and every package has its own."""
    records = filter(tree.files.__contains__, (_CONDA_INDEX, _DEBIAN_CONTROL))
    directories = tuple(f"{posixpath.dirname(record)}/" for record in records)
    metadata = {name: path for name, path in tree.files.items() if name.startswith(directories)}
    return replace(
        tree,
        files={name: path for name, path in tree.files.items() if name not in metadata},
        links={
            name: target for name, target in tree.links.items() if not name.startswith(directories)
        },
        metadata=tree.metadata | metadata,
    )


def describe(tree: Tree) -> Package | None:
    readers: dict[str, Callable[[Tree], PackageFields]] = {
        "debian": _debian,
        "rpm": _rpm,
        "conda": _conda,
        "wheel": _wheel,
        "spack": _spack,
    }
    label = as_text(tree.root.name)
    for profile, read in readers.items():
        try:
            if (told := read(tree)) is not None:
                return Package.model_validate({"label": label, "profile": profile, **told})
        except _MALFORMED:
            # The glibc that it promises is lost, so the audit must not pass.
            if profile == "conda":
                tree.failures[_CONDA_INDEX] = ValueError("it is not the JSON that conda writes")
            return Package.model_validate({"label": label, "profile": profile})
    return None


def is_conda_package(tree: Tree) -> bool:
    """As opposed to an environment, whose files already name where they are."""
    return _CONDA_INDEX in tree.metadata


def conda_placeholders(tree: Tree) -> dict[str, str]:
    declared = {}
    for line in text_of(tree, "info/has_prefix").splitlines():
        words = line.replace('"', "").split(maxsplit=2)
        if words:
            declared[words[-1]] = words[0] if len(words) == 3 else _OLD_PLACEHOLDER
    with suppress(*_MALFORMED):
        for entry in json.loads(text_of(tree, "info/paths.json"))["paths"]:
            if entry.get("prefix_placeholder"):
                declared[entry["_path"]] = str(entry["prefix_placeholder"])
    return declared


def text_of(tree: Tree, name: str) -> str:
    """Empty if there is no such file."""
    if path := tree.metadata.get(name) or tree.files.get(name):
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(_LARGEST)
    return ""


def _first(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text, re.MULTILINE)) else None


def _debian(tree: Tree) -> PackageFields:
    if tree.container != "deb" and _DEBIAN_CONTROL not in tree.metadata:
        return None
    control = re.sub(r"\n[ \t]", " ", text_of(tree, _DEBIAN_CONTROL))
    depends = " ".join(re.findall(r"(?mi)^(?:Pre-)?Depends:(.*)", control))
    floors = re.findall(r"\blibc6(?:\.1)?(?::\w+)? *\(>[>=] *(\d+\.\d+)", depends)
    return {
        "name": _first(r"(?i)^Package: *(\S+)", control),
        "version": _first(r"(?i)^Version: *(\S+)", control),
        "glibc": max(floors, key=release_series, default=None),
    }


def _rpm(tree: Tree) -> PackageFields:
    if tree.container != "rpm":
        return None
    from auditor.formats.packages.rpm import HEADER

    header = json.loads(text_of(tree, HEADER))
    return {"name": header["name"], "version": f"{header['version']}-{header['release']}"}


def _conda(tree: Tree) -> PackageFields:
    if not is_conda_package(tree):
        return {} if any(name.startswith("conda-meta/") for name in tree.files) else None
    index = json.loads(text_of(tree, _CONDA_INDEX))
    depends = "\n".join(index.get("depends", ()))
    return {
        "name": index.get("name"),
        "version": index.get("version"),
        "glibc": _first(r"^__glibc *>= *(\d+\.\d+)", depends),
    }


def _wheel(tree: Tree) -> PackageFields:
    found = list(filter(None, map(WHEEL_FILE.fullmatch, tree.files)))
    if len(found) != 1:
        return {} if found else None
    # pip goes by the tags in the name, which are changed by hand more often than the file's.
    tags = (
        tree.root.name
        if "linux" in tree.root.name and tree.container
        else text_of(tree, found[0][0])
    )
    floors = [f"{major}.{minor}" for major, minor in re.findall(r"manylinux_(\d+)_(\d+)", tags)]
    floors += [glibc for tag, glibc in _OLD_MANYLINUX.items() if f"{tag}_" in tags]
    glibc = min(floors, key=release_series, default=None)
    return {"name": found[0][1], "version": found[0][2], "glibc": glibc}


def _spack(tree: Tree) -> PackageFields:
    if not (name := record_name(tree)):
        return {} if any(".spack/" in name for name in tree.files) else None
    spec = read_record(tree.files[name], name)
    cpu = next(iter(spec.words("target")), None)
    return {"name": spec.name, "version": spec.version, "cpu": cpu, "hash": spec.hash}
