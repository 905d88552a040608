"""Find the installs of a software tree, as EasyBuild, a site's modules or conda lay it out."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.core.files import file_digest
from auditor.core.model.install import Package
from auditor.core.paths import as_text, is_inaccessible, real_path
from auditor.core.units import abbreviated_list, plural
from auditor.formats.easyconfig import (
    Dependency,
    Easyconfig,
    EasyconfigError,
    configured_gpus,
    read_easyconfig,
)
from auditor.inventory.conda_environment import ENVIRONMENTS, NOT_IN_BASE
from auditor.inventory.dependencies import Surroundings
from auditor.inventory.scan import unreadable_file
from auditor.inventory.source import FoundInstall, MissingInstall, Source, Survey, SurveyOptions
from auditor.inventory.survey.modules import Environment, Modules, module_directories
from auditor.inventory.survey.prefixes import (
    contains_code,
    easyconfig_of,
    find_prefixes,
    has_mpi,
    is_prefix,
    listing,
    nested_prefixes,
)
from auditor.inventory.target.file_systems import DirectoryFiles
from auditor.inventory.tree import walk

_GPU_TOOLKITS = {"cuda": ("CUDA", "CUDAcore"), "rocm": ("ROCm", "HIP", "ROCm-LLVM")}
_LEVELS_ABOVE_PREFIX = 3


def find_in_software_tree(path: Path, options: SurveyOptions) -> Survey | Source | None:
    if (path / "conda-meta").is_dir():
        return _conda_installation(path)
    if is_prefix(path):
        return _lone_prefix(path, options)
    places = (path, *path.parents[: _LEVELS_ABOVE_PREFIX - 1])
    directories = [*options.modules, *module_directories(*places)]
    # EasyBuild keeps failed builds and downloads next to its installs.
    is_easybuilds = (path / "software").is_dir() and (path / "ebfiles_repo").is_dir()
    skip = {real_path(d) for d in directories if d.parent == path and not contains_code(d)}
    prefixes = sorted(find_prefixes(path / "software" if is_easybuilds else path, skip))
    unreadable = list(filter(is_inaccessible, prefixes))
    prefixes = [prefix for prefix in prefixes if prefix not in unreadable]
    has_records = bool(options.modules) or any(map(easyconfig_of, prefixes))
    if len(prefixes) < (1 if has_records else 2):
        return None
    modules, mpis = Modules(directories), list(filter(_is_mpi, prefixes))
    has_records |= sum(bool(modules.module_for(prefix)) for prefix in prefixes) > 1
    if has_records:
        below = (nested_prefixes(prefix) for prefix in sorted({*prefixes} - {*mpis}))
        nested = [prefix for found in below for prefix in found]
        unreadable += filter(is_inaccessible, nested)
        nested = [prefix for prefix in nested if prefix not in unreadable]
        prefixes, mpis = [*prefixes, *nested], [*mpis, *filter(_is_mpi, nested)]
    tree = _Tree(modules, prefixes)
    if not has_records and (len(mpis) < 2 or contains_code(path, set(prefixes))):
        return None
    # With nothing to say that the other prefixes are separate software, all of them are audited.
    audited = mpis if has_records and mpis else prefixes
    names = {prefix: as_text(prefix.relative_to(path)) for prefix in (*prefixes, *unreadable)}
    missing = [MissingInstall(names[prefix], "is not readable.") for prefix in unreadable]
    if others := [_label(names[prefix]) for prefix in sorted({*prefixes} - {*audited})]:
        label = f"{plural(len(others), 'other install')} ({abbreviated_list(others)}),"
        reason = "apart from the libraries that an MPI loads."
        missing.append(MissingInstall(label, reason, is_a_gap=False))
    installs = [
        FoundInstall(_label(names[prefix]), names[prefix], partial(tree.open, prefix))
        for prefix in audited
    ]
    return Survey(path, installs, missing, expects_code=audited is mpis)


def _label(name: str) -> str:
    return name.removeprefix("software/")


def _is_mpi(prefix: Path) -> bool:
    """An install whose easyconfig cannot be read may be one, and its audit says so."""
    with suppress(OSError, EasyconfigError):
        return has_mpi(prefix) or bool((config := _read(prefix)) and config.module_class == "mpi")
    return True


def _read(prefix: Path) -> Easyconfig | None:
    file = easyconfig_of(prefix)
    return read_easyconfig(file.read_text("utf-8-sig", "replace")) if file else None


def _lone_prefix(prefix: Path, options: SurveyOptions) -> Source | None:
    if not (options.modules or easyconfig_of(prefix)):
        return None
    directories = module_directories(*prefix.parents[1:_LEVELS_ABOVE_PREFIX])
    return _Tree(Modules([*options.modules, *directories]), []).open(prefix, Path())


def _conda_installation(root: Path) -> Survey | Source | None:
    """A base environment contains the package cache and the other environments."""
    skip = [name for name in NOT_IN_BASE if (root / name).is_dir()]
    if not skip:
        return None
    installs = [FoundInstall("base", ".", lambda _: Source([root], walk(root, skip)))]
    for name in listing(root / ENVIRONMENTS)[0]:
        base = as_text(f"{ENVIRONMENTS}/{name}")
        installs.append(FoundInstall(base, base, partial(_plain, root / ENVIRONMENTS / name)))
    if ENVIRONMENTS in skip and is_inaccessible(root / ENVIRONMENTS):
        return Survey(root, installs, [MissingInstall(ENVIRONMENTS, "is not readable.")])
    return Survey(root, installs, expects_code=False) if installs[1:] else installs[0].open(root)


def _plain(prefix: Path, _scratch: Path) -> Source:
    return Source([prefix])


class _Tree:
    def __init__(self, modules: Modules, prefixes: list[Path]) -> None:
        self.modules, self._prefixes = modules, set(map(real_path, prefixes))

    def open(self, prefix: Path, _scratch: Path) -> Source:
        source, config = Source([prefix]), None
        try:
            config = _read(prefix)
        except (OSError, EasyconfigError) as error:
            name = as_text((easyconfig_of(prefix) or prefix).relative_to(prefix))
            source = replace(source, unreadable=[unreadable_file(name, error)])
        if module := self.modules.module_for(prefix):
            environment, installed = self.modules.load(module[0]), module[1]
        elif config:
            environment, installed = _from_easyconfigs(prefix, config), None
            if self.modules:
                environment.problems["a module file"] = "was not found for this prefix"
        else:
            environment, installed = Environment(), None
        here = installed or as_text(prefix)
        # With no module, only the layout says where the dependencies are.
        directories = [posixpath.relpath(entry, here) for entry in environment.library_path]
        plugins = [f"{name}/ucx" for name in directories if "/ucx-" in name.lower()]
        files = DirectoryFiles(Path("/"))
        origin = prefix if prefix.is_symlink() or not installed else real_path(prefix)
        return replace(
            source,
            prefix=installed,
            package=self._package_at(str(real_path(prefix))) if config else None,
            surroundings=Surroundings(files, str(origin), partial(self._other, prefix), plugins),
            library_path=environment.library_path if installed else directories,
            asked_gpus=_asked_gpus(prefix, config) if config else {},
            missing_dependencies=environment.problems,
            digests={as_text(file): file_digest(file) for file in environment.files},
        )

    def _other(self, audited: Path, directory: str) -> Package | None:
        return None if real_path(audited) == Path(directory) else self._package_at(directory)

    def _package_at(self, directory: str) -> Package | None:
        prefix = Path(directory)
        if not (
            prefix in self._prefixes or easyconfig_of(prefix) or self.modules.module_for(prefix)
        ):
            return None
        name, version = as_text(prefix.parent.name), as_text(prefix.name)
        label = f"{name}/{version}"
        with suppress(OSError, EasyconfigError):
            if config := _read(prefix):
                return Package(
                    label=label, profile="generic", name=config.name, version=config.version
                )
        name = name if version[:1].isdigit() else version.partition("-")[0]
        return Package(label=label, profile="generic", name=name)


def _asked_gpus(prefix: Path, config: Easyconfig) -> dict[str, list[str]]:
    """EasyBuild's option overrides the easyconfig, but a site sets it for CPU builds too."""
    reports = [name for name in listing(prefix / "easybuild")[1] if name.endswith("test_report.md")]
    text = ""
    with suppress(OSError):
        text = (prefix / "easybuild" / reports[-1]).read_text("utf-8", "replace") if reports else ""
    names = {dependency.name for dependency in config.dependencies}
    return config.gpus | {
        backend: archs
        for backend, archs in configured_gpus(text).items()
        if backend in config.gpus or not names.isdisjoint(_GPU_TOOLKITS[backend])
    }


def _from_easyconfigs(prefix: Path, config: Easyconfig) -> Environment:
    """Do what the module that EasyBuild wrote for this install would do."""
    environment, queue = Environment(), [(prefix, config)]
    for current, easyconfig in queue:
        environment.library_path += (as_text(current / name) for name in ("lib", "lib64"))
        for dependency in filter(None, (*easyconfig.dependencies, easyconfig.toolchain)):
            found = next(_installs_of(dependency, current, easyconfig), None)
            if not found:
                name = f"{dependency.name}/{dependency.version}{dependency.suffix}"
                environment.problems[name] = "is not in the software tree"
            elif all(found != seen for seen, _ in queue):
                with suppress(OSError, EasyconfigError):
                    queue.append((found, _read(found) or replace(config, dependencies=[])))
    return environment


def _installs_of(dependency: Dependency, wanted_by: Path, config: Easyconfig) -> Iterator[Path]:
    """Yield the closest toolchain first: the same one, then one of the same version."""
    directory = wanted_by.parent.parent / dependency.name
    # A template that is left, such as the toolchain's %(cudaver)s, stands for any text.
    suffix = ".*".join(map(re.escape, re.split(r"%\(\w+\)s", dependency.suffix))) + "$"
    name, version, _ = config.toolchain or Dependency("", "")
    candidates = [
        candidate
        for candidate in listing(directory)[0]
        if f"{candidate}-".startswith(f"{dependency.version}-") and re.search(suffix, candidate)
    ]
    candidates.sort(key=lambda c: (f"-{name}-{version}" not in c, version not in c, len(c)))
    return (directory / candidate for candidate in candidates)
