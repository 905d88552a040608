"""What an audit reads as one install, and a survey of the several that one path may contain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from auditor.core.model.install import File, Package
from auditor.core.model.system import System
from auditor.inventory.dependencies import Surroundings
from auditor.inventory.tree import Tree


@dataclass(frozen=True)
class Source:
    """The paths of one install, and what the store, tree or image around it says about it."""

    paths: Sequence[Path]
    tree: Tree | None = None
    """Its files, if they are not simply those of `paths`."""
    prefix: str | None = None
    root_destination: str | None = None
    """Where the tree's root is installed, if that is not the prefix."""
    package: Package | None = None
    surroundings: Surroundings | None = None
    library_path: Sequence[str] = ()
    asked_gpus: dict[str, list[str]] = field(default_factory=dict)
    missing_dependencies: dict[str, str] = field(default_factory=dict)
    unreadable: Sequence[File] = ()
    digests: dict[str, str] = field(default_factory=dict)
    image: System | None = None


class FoundInstall(NamedTuple):
    label: str
    base: str
    """What its files' paths start with in the audit of the whole survey."""
    open: Callable[[Path], Source]
    """Takes a scratch directory, which lasts until the install has been audited."""


@dataclass(frozen=True)
class MissingInstall:
    label: str
    reason: str
    is_a_gap: bool = True
    """Whether the audit cannot pass without this install."""


@dataclass(frozen=True)
class Survey:
    root: Path
    installs: list[FoundInstall]
    missing: list[MissingInstall] = field(default_factory=list)
    expects_code: bool = True
    """Whether an install with nothing to audit is a gap. A channel has many such packages."""


@dataclass(frozen=True)
class SurveyOptions:
    max_unpacked: int | None = None
    spack_store: Path | None = None
    modules: Sequence[Path] = ()
