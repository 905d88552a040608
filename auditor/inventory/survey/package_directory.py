"""Find the installs in a directory of packages, such as a conda channel or a build's output."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.paths import as_text, real_path
from auditor.formats.packages import reader, rpm
from auditor.inventory.packages import control_fields, source_package
from auditor.inventory.scan import opened
from auditor.inventory.source import FoundInstall, Source, Survey, SurveyOptions
from auditor.inventory.survey.prefixes import contains_code, is_prefix
from auditor.inventory.survey.tarball import open_tarball
from auditor.inventory.tree import check_exists

_ANY_MACHINE = ("all", "noarch")
_MAX_CONTROL_BYTES = 1 << 20


def find_packages(path: Path, options: SurveyOptions) -> Survey | None:
    if is_prefix(path):
        return None
    packages = sorted(_package_files(path))
    if not packages or contains_code(path, set(packages)):
        return None
    installs = []
    for build, members in _group_by_build(p for p in packages if not p.name.endswith(".src.rpm")):
        name = members[0].with_name(build.replace("/", "_")) if members[1:] else members[0]
        label = as_text(name.relative_to(path))
        installs.append(FoundInstall(label, label, partial(_open, members, options)))
    return Survey(path, sorted(installs, key=lambda install: install.label), expects_code=False)


def _package_files(root: Path) -> Iterator[Path]:
    """Links are followed, to each directory once. A broken link is yielded too."""
    seen = {real_path(root), *real_path(root).parents}
    for parent, directories, names in os.walk(root, followlinks=True):
        yield from (Path(parent, name) for name in names if reader.has_package_extension(name))
        for name in sorted(directories):
            real = real_path(Path(parent, name))
            is_alias = Path(parent, name).is_symlink() and real.is_relative_to(root)
            if real in seen or is_alias:
                directories.remove(name)
            else:
                seen.add(real)


def _open(packages: list[Path], options: SurveyOptions, scratch: Path) -> Source:
    for package in packages:
        check_exists(package)
    if packages[1:] or not (tarball := open_tarball(packages[0], options, scratch)):
        return Source(packages)
    if isinstance(tarball, Survey):
        raise UsageError("it is a container image; audit it by itself")
    return tarball


def _group_by_build(packages: Iterable[Path]) -> Iterator[tuple[str, list[Path]]]:
    """A distribution splits one build into several packages, which only work together."""
    builds: dict[tuple[Path, str], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for package in packages:
        source, machine = _source_of(package) or (package.name, "")
        builds[package.parent, source]["" if machine in _ANY_MACHINE else machine].append(package)
    for (_, source), by_machine in builds.items():
        common = by_machine.pop("", [])
        for machine, members in by_machine.items() or [("all", [])]:
            yield f"{source}_{machine}", [*members, *common]


def _source_of(package: Path) -> tuple[str, str] | None:
    """Return the source package with its version, and the machine. The audit reports damage."""
    if not package.is_file():
        return None
    with suppress(Exception), opened(package) as region:
        if (container := reader.detect_format(region)) not in ("deb", "rpm"):
            return None
        for entry in reader.entries(region, str(container)):
            if not entry.is_metadata:
                break
            if entry.content and entry.name == rpm.HEADER:
                header = json.loads(entry.content.read())
                return header["source"].removesuffix(".src.rpm") or package.name, header["arch"]
            if entry.content and entry.name.endswith("/control"):
                control = entry.content.read(min(entry.size, _MAX_CONTROL_BYTES))
                fields = control_fields(control.decode(errors="replace"))
                source, version = source_package(fields)
                return (
                    (f"{source}_{version}", fields["Architecture"]) if source and version else None
                )
    return None
