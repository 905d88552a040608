"""Read the metadata of a package, whether it is packed or unpacked."""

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
from auditor.inventory.spack.store import read_spec_file, spec_file_name
from auditor.inventory.tree import Tree

_CONDA_INDEX, _DEBIAN_CONTROL = "info/index.json", "DEBIAN/control"
_OLD_MANYLINUX = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
# What Debian, RPM, conda and wheels call each machine.
_MACHINES = {
    "x86_64": "x86_64 amd64 64",
    "aarch64": "aarch64 arm64",
    "ppc64le": "ppc64le ppc64el",
    "ppc64": "ppc64",
    "s390x": "s390x",
    "riscv64": "riscv64",
    "i686": "i386 i586 i686 32",
    "arm": "armhf armel armv7l armv7hl",
}
_OLD_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

PackageFields = dict[str, Any] | None
"""A reader's result, which is None if the tree is not that kind of package."""


def split_metadata(tree: Tree) -> Tree:
    """Set aside conda's info/ and Debian's DEBIAN/, which are per package and not installed."""
    records = filter(tree.files.__contains__, (_CONDA_INDEX, _DEBIAN_CONTROL))
    directories = tuple(f"{posixpath.dirname(record)}/" for record in records)
    metadata = {name: path for name, path in tree.files.items() if name.startswith(directories)}
    files = {name: path for name, path in tree.files.items() if name not in metadata}
    links = {name: path for name, path in tree.links.items() if not name.startswith(directories)}
    return replace(tree, files=files, links=links, metadata=tree.metadata | metadata)


def describe_package(tree: Tree) -> Package | None:
    readers: dict[str, Callable[[Tree], PackageFields]] = {
        "debian": _read_debian,
        "rpm": _read_rpm,
        "conda": _read_conda,
        "wheel": _read_wheel,
        "spack": _read_spack,
    }
    label = as_text(tree.root.name)
    for profile, read in readers.items():
        try:
            if (fields := read(tree)) is not None:
                return Package.model_validate({"label": label, "profile": profile, **fields})
        except MALFORMED:
            # The package's declared glibc cannot be checked, so the audit must not pass.
            if profile == "conda":
                tree.failures[_CONDA_INDEX] = ValueError("it is not a valid conda index")
            return Package.model_validate({"label": label, "profile": profile})
    return None


def is_conda_package(tree: Tree) -> bool:
    """Return False for a conda environment, whose files already contain their real prefix."""
    return _CONDA_INDEX in tree.metadata


def conda_placeholders(tree: Tree) -> dict[str, str]:
    by_file = {}
    for line in tree.read_text("info/has_prefix").splitlines():
        words = line.replace('"', "").split(maxsplit=2)
        if words:
            by_file[words[-1]] = words[0] if len(words) == 3 else _OLD_PLACEHOLDER
    with suppress(*MALFORMED):
        for entry in json.loads(tree.read_text("info/paths.json"))["paths"]:
            if entry.get("prefix_placeholder"):
                by_file[entry["_path"]] = str(entry["prefix_placeholder"])
    return by_file


def _first_match(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text, re.MULTILINE)) else None


def control_fields(paragraph: str) -> dict[str, str]:
    """Return the first word of each field of a Debian control file."""
    return dict(re.findall(r"(?m)^(\w+): *(\S+)", paragraph))


def source_package(fields: dict[str, str]) -> tuple[str, str]:
    """A rebuild for one machine adds +b1 to the version, which packages for all machines lack."""
    name = fields.get("Source") or fields.get("Package", "")
    return name, re.sub(r"\+b\d+$", "", fields.get("Version", ""))


def _read_debian(tree: Tree) -> PackageFields:
    if tree.container != "deb" and _DEBIAN_CONTROL not in tree.metadata:
        return None
    control = re.sub(r"\n[ \t]", " ", tree.read_text(_DEBIAN_CONTROL))
    depends = " ".join(re.findall(r"(?mi)^(?:Pre-)?Depends:(.*)", control))
    floors = re.findall(r"\blibc6(?:\.1)?(?::\w+)? *\(>[>=] *(\d+\.\d+)", depends)
    return {
        "name": _first_match(r"(?i)^Package: *(\S+)", control),
        "version": _first_match(r"(?i)^Version: *(\S+)", control),
        "glibc": max(floors, key=release_series, default=None),
        "libstdcxx": _first_match(r"\blibstdc\+\+6(?::\w+)? *\(>[>=] *(\d[\d.]*)", depends),
        "libgfortran": _first_match(r"\blibgfortran\d(?::\w+)? *\(>[>=] *(\d[\d.]*)", depends),
        "machine": _machine(_first_match(r"(?i)^Architecture: *(\S+)", control)),
    }


def _read_rpm(tree: Tree) -> PackageFields:
    if tree.container != "rpm":
        return None
    from auditor.formats.packages.rpm import HEADER

    header = json.loads(tree.read_text(HEADER))
    version = f"{header['version']}-{header['release']}"
    return {"name": header["name"], "version": version, "machine": _machine(header["arch"])}


def _read_conda(tree: Tree) -> PackageFields:
    if not is_conda_package(tree):
        return {} if any(name.startswith("conda-meta/") for name in tree.files) else None
    return conda_fields(json.loads(tree.read_text(_CONDA_INDEX)))


def conda_fields(index: Any) -> dict[str, Any]:
    depends = "\n".join(index.get("depends", ()))
    return {
        "name": index.get("name"),
        "version": index.get("version"),
        "glibc": _first_match(r"^__glibc *>= *(\d+\.\d+)", depends),
        "libstdcxx": _highest_floor("libstdcxx(?:-ng)?", depends),
        "libgfortran": _highest_floor(r"libgfortran(?:-ng|\d)?", depends),
        "machine": _machine(str(index.get("subdir")).removeprefix("linux-")),
        "depends": re.findall(r"(?m)^(?!__)[\w.+-]+", depends),
    }


def _highest_floor(name: str, depends: str) -> str | None:
    floors = re.findall(rf"(?m)^{name} *>= *(\d+(?:\.\d+)?)", depends)
    return max(floors, key=release_series, default=None)


def _machine(name: str | None) -> str | None:
    """Return None for `noarch` and for names that are not known."""
    return next((machine for machine, names in _MACHINES.items() if name in names.split()), None)


def _read_wheel(tree: Tree) -> PackageFields:
    matches = list(filter(None, map(WHEEL_FILE.fullmatch, tree.files)))
    if len(matches) != 1:
        return {} if matches else None
    (match,) = matches
    # pip uses the tags in the file name, which people often change without updating WHEEL.
    has_tags_in_name = "linux" in tree.root.name and tree.container
    tags = tree.root.name if has_tags_in_name else tree.read_text(match[0])
    floors = [f"{major}.{minor}" for major, minor in re.findall(r"manylinux_(\d+)_(\d+)", tags)]
    floors += [glibc for tag, glibc in _OLD_MANYLINUX.items() if f"{tag}_" in tags]
    glibc = min(floors, key=release_series, default=None)
    machines = {_machine(name) for name in re.findall(r"linux\d*(?:_\d+_\d+)?_(\w+)", tags)}
    metadata = tree.read_text(match[0].removesuffix("WHEEL") + "METADATA")
    return {
        "name": match[1],
        "version": match[2],
        "glibc": glibc,
        "machine": machines.pop() if len(machines) == 1 else None,
        "depends": re.findall(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*\bextra *==)", metadata),
    }


def _read_spack(tree: Tree) -> PackageFields:
    if not (name := spec_file_name(tree)):
        return {} if any(".spack/" in name for name in tree.files) else None
    spec = read_spec_file(tree.files[name], name)
    cpu = next(iter(spec.words("target")), None)
    return {"name": spec.name, "version": spec.version, "cpu": cpu, "hash": spec.hash}
