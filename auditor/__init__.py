"""Build MPICH variants in containers, and audit MPI installs.

The names in `__all__` are the Python interface. Every module under this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from auditor.core.version import __version__ as __version__

__all__ = [
    "Audit",
    "Check",
    "Diff",
    "File",
    "Finding",
    "MpiauditError",
    "SpecError",
    "Variant",
    "audit",
    "diff",
    "load_audit",
    "load_variant",
    "render",
]

if TYPE_CHECKING:
    from auditor.api import audit, diff, load_audit, load_variant, render
    from auditor.core.errors import MpiauditError
    from auditor.core.model.audit import Audit
    from auditor.core.model.diff import Diff
    from auditor.core.model.findings import Check, Finding
    from auditor.core.model.install import File
    from auditor.spec.problems import SpecError
    from auditor.spec.variant import Variant
else:
    # The names are loaded on first use, because even `mpiaudit --help` imports this package.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("auditor.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
