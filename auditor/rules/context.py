"""The input of every rule that checks an install."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from auditor.core.model.findings import Relation
from auditor.core.model.install import File, Install, Package, SizeReference
from auditor.core.model.remedies import Remedies
from auditor.core.model.system import System
from auditor.core.model.target import TargetFacts
from auditor.core.names import ProfileName
from auditor.rules.analysis.binding import Binder
from auditor.rules.analysis.loader import Loader
from auditor.rules.analysis.paths import GLIBC, is_build_directory, library_stem
from auditor.rules.analysis.profiles import Profile, choose_profile
from auditor.rules.analysis.search import search_entries
from auditor.rules.analysis.size import policy_of
from auditor.spec.conda import CONDA_PREFIX
from auditor.spec.policy import Policy
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant

_MPI_WRAPPER = re.compile(r"bin/mpi(cc|cxx|fort|exec)")


@dataclass(frozen=True)
class RuleContext:
    install: Install
    variant: Variant | None = None
    build_dir: str | None = None
    toolchain: Toolchain | None = None
    remedies: Remedies | None = None
    asked_profile: ProfileName | None = None
    unknown_options: tuple[str, ...] = ()
    """Options that none of the build's configure scripts recognised."""
    baseline: Install | None = None
    reference: SizeReference | None = None
    is_built_here: bool = False
    """Whether mpiaudit built the install, and therefore recorded its build commands."""
    peers: Mapping[str, Install] = field(default_factory=dict)
    """The installs that will run in one job with this one, by label."""
    image: TargetFacts | None = None
    """For an install in a container image, the system in which a peer would replace it."""
    budgets_key: str = "policy"
    """The YAML key under which the user wrote the size budgets."""
    targets: Sequence[System] = ()
    target: System | None = None
    """In the contexts of `on_targets`, the one target that libraries are looked up on."""

    @property
    def policy(self) -> Policy:
        return policy_of(self.variant)

    @cached_property
    def profile(self) -> Profile:
        return choose_profile(self.install, self.policy, self.asked_profile)

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.install, self.policy.library_path or (), self.profile.name, self.target)

    @cached_property
    def binder(self) -> Binder:
        return Binder(self.loader)

    @cached_property
    def on_targets(self) -> list["RuleContext"]:
        return [replace(self, target=target, targets=()) for target in self.targets]

    @property
    def nodes(self) -> System | None:
        """The target, unless it is only the toolchain."""
        return self.target if self.target and not self.target.facts.is_toolchain else None

    @cached_property
    def paths(self) -> list[str]:
        """The paths of all files and symbolic links."""
        install = self.install
        return [file.path for file in install.files] + [link.path for link in install.links]

    @cached_property
    def basenames(self) -> set[str]:
        return set(map(posixpath.basename, self.paths))

    @cached_property
    def installed_by_name(self) -> dict[str, list[str]]:
        """Map each name of a file or link to the paths that it has once installed."""
        by_name = defaultdict(list)
        for path in self.paths:
            by_name[posixpath.basename(path)].append(self.install.mapping.home(path))
        return dict(by_name)

    @cached_property
    def damaged_stems(self) -> set[str]:
        return {library_stem(file.name) for file in self.install.files if file.error}

    @cached_property
    def wanted_from(self) -> dict[str, set[str]]:
        """Map each run path to the external libraries that the files with that run path need."""
        # Files are pooled because LDFLAGS gives all of them a run path that only some need.
        by_entry = defaultdict[str, set[str]](set)
        for file in (file for file in self.install.files if file.search_paths):
            external = {name for name in self.loader.closure(file)[1] if not GLIBC.fullmatch(name)}
            for entry in search_entries(file):
                by_entry[entry] |= external
        return by_entry

    @cached_property
    def prefix_in_root(self) -> str:
        """The leading directories of the prefix's files, as in a tarball or a DESTDIR tree."""
        inside = self.install.mapping.inside(self.install.location.prefix, "")
        start = f"{inside}/" if inside not in (None, ".") else self.install.mapping.top
        return start if any(f.path.startswith(start) for f in self.install.files) else ""

    def owner_of(self, path: str) -> Package | None:
        """Return the file's package, if the install consists of more than that package."""
        return self.install.dependency_at(path) or self._environment_owners.get(path)

    @cached_property
    def _environment_owners(self) -> dict[str, Package]:
        files = self.install.files if self.install.is_environment else ()
        owners = ((file.path, self.install.package_of(file)) for file in files)
        return {path: package for path, package in owners if package and package.name}

    @cached_property
    def mpi_packages(self) -> set[str | None]:
        """In a conda environment, the labels of the packages that make up MPI."""
        files = self.install.files if self.install.is_environment else ()
        return {f.package for f in files if f.is_mpi_library or _MPI_WRAPPER.fullmatch(f.path)}

    def relation_to_mpi(self, package: Package) -> Relation | None:
        if not self.mpi_packages:
            return None
        if package.label in self.mpi_packages:
            return "mpi"
        return "loaded" if package.label in self._loaded_by_mpi else "unrelated"

    def is_of_mpi(self, file: File) -> bool:
        """Return False only for another package's file, in a conda environment that has an MPI."""
        return not self.mpi_packages or file.package in self.mpi_packages

    @cached_property
    def _loaded_by_mpi(self) -> set[str | None]:
        labels = set(self.mpi_packages)
        # A package that MPI loads brings its plugins, which may load more packages.
        while True:
            files = (f for f in self.install.files if f.is_linked and f.package in labels)
            used = (f for f in files if f.package in self.mpi_packages or self.loader.is_plugin(f))
            if (found := {file.package for file in self.loader.closure(*used)[0]}) <= labels:
                return labels
            labels |= found

    def is_mpich(self, path: str) -> bool:
        """Whether MPICH's configure options, and therefore a variant's keys, affect this file."""
        implementation = self.install.identity.implementation
        has_mpich_name = posixpath.basename(path).startswith(("libmpi", "mpi", "libyaksa"))
        return implementation == "mpich" or (implementation is None and has_mpich_name)

    def is_build_path(self, path: str, named_in: File) -> bool:
        if self.toolchain and self.toolchain.conda and f"{path}/".startswith(f"{CONDA_PREFIX}/"):
            return True
        return is_build_directory(self.install, self.build_dir, path, named_in.path)

    def size_plan(self, file: File) -> Remedies | None:
        """Return the size-reduction plan if it is for this file, or another build of its code."""
        plan = self.remedies
        if not plan or not (plan.library_steps or plan.further):
            return None
        has_same_code = file.is_core_library and bool(file.yaksa_levels or file.gpu)
        return plan if file.path == plan.path or has_same_code else None

    def size_plan_has(self, file: File, step: str) -> bool:
        plan = self.size_plan(file)
        return bool(plan and plan.has(step))
