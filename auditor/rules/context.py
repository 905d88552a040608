"""Everything that a rule about an install may look at."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from auditor.core.model.install import Install, SizeReference
from auditor.core.model.remedies import Remedies
from auditor.core.names import ProfileName
from auditor.rules.analysis.loader import Loader, search_entries
from auditor.rules.analysis.paths import GLIBC
from auditor.rules.analysis.profiles import Profile, choose_profile
from auditor.rules.analysis.size import policy_of
from auditor.spec.policy import Policy
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant


@dataclass(frozen=True)
class RuleContext:
    """Everything that a rule may look at."""

    install: Install
    variant: Variant | None = None
    build_dir: str | None = None
    toolchain: Toolchain | None = None
    remedies: Remedies | None = None
    asked_profile: ProfileName | None = None
    unknown_options: tuple[str, ...] = ()
    """Those that no configure script of the build knew."""
    baseline: Install | None = None
    reference: SizeReference | None = None
    is_built_here: bool = False
    """mpiaudit built it, so its commands are on record."""
    peers: Mapping[str, Install] = field(default_factory=dict)
    """By label: the installs that are to run in one job with this one."""
    budgets_key: str = "policy"
    """The YAML key under which the user wrote the size budgets."""

    @property
    def policy(self) -> Policy:
        return policy_of(self.variant)

    @cached_property
    def profile(self) -> Profile:
        return choose_profile(self.install, self.policy, self.asked_profile)

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.install, self.policy.library_path or ())

    @cached_property
    def wanted_from(self) -> dict[str, set[str]]:
        """By run path: what its files need and the install lacks. LDFLAGS gives it to them all."""
        wanted = defaultdict[str, set[str]](set)
        for file in (file for file in self.install.files if file.search_paths):
            lacking = {name for name in self.loader.closure(file)[1] if not GLIBC.fullmatch(name)}
            for entry in search_entries(file):
                wanted[entry] |= lacking
        return wanted

    @cached_property
    def prefix_in_root(self) -> str:
        """What the paths of the prefix's files start with, as in a tarball or a DESTDIR tree."""
        inside = self.install.mapping.inside(self.install.location.prefix, "")
        start = f"{inside}/" if inside not in (None, ".") else self.install.mapping.top
        return start if any(f.path.startswith(start) for f in self.install.files) else ""

    def is_mpich(self, path: str) -> bool:
        """Whether MPICH's configure options, and so a variant's keys, shape this file."""
        implementation = self.install.identity.implementation
        is_named_so = path.rpartition("/")[2].startswith(("libmpi", "mpi", "libyaksa"))
        return implementation == "mpich" or (implementation is None and is_named_so)
