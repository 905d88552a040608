"""Rules about whether the install's mpiexec can start a job."""

import posixpath
import re
from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.rules.analysis.search import is_loose
from auditor.rules.context import RuleContext
from auditor.rules.registry import NotApplicableError, UnknownError, Violation, rule

_COMMANDS = ("mpiexec", "mpirun")
_LAUNCHER_NAMES = {"hydra": "Hydra", "openmpi": "Open MPI's launcher"}
_PMIX_LIBRARY = re.compile(r"libpmix\b")
# MPICH's own client of Hydra, or another library that speaks its protocol.
_PMI_SYMBOLS = {b"PMI_Init", b"PMI2_Init"}


def _commands(context: RuleContext) -> Iterator[tuple[str, File | None]]:
    """Yield each mpiexec or mpirun, and the file that it is or leads to."""
    for path in context.paths:
        if posixpath.basename(path) in _COMMANDS:
            yield path, context.loader.root.file_at(context.install.mapping.home(path))


@rule(
    "launcher-mismatch",
    "error",
    remedy="Ship the launcher that fits this library, or none. For Hydra, configure MPICH without "
    "--with-pmix; for PMIx, with --with-pm=none, and start jobs with srun --mpi=pmix.",
)
def launcher_mismatch(context: RuleContext) -> Iterator[Violation]:
    """The install's mpiexec does not speak the library's process management interface.

    Every process then starts as rank 0 of 1, with no error. An MPICH that is linked with OpenPMIx
    and has no other interface cannot use Hydra, and neither can Open MPI. An MPICH without PMIx
    cannot use Open MPI's launcher. Hydra with a `libpmi` from outside the install is a warning.
    """
    files = context.install.files
    launchers = [(path, file) for path, file in _commands(context) if file and file.launcher]
    launchers = launchers or [(file.path, file) for file in files if file.launcher]
    libraries = [f for f in files if f.is_core_library and f.kind == "shared-library"]
    if not launchers or not libraries:
        raise NotApplicableError("the install does not have both a launcher and a shared libmpi")
    speaks = {file.path: _launchers_for(context, file) for file in libraries}
    if not all(speaks.values()):
        raise UnknownError("the library does not show which interface it uses")
    for path, file in launchers:
        if file.launcher == "hydra" and (pmi := _external_pmi(context, libraries)):
            message = f"Is Hydra, but the library uses another launcher's {pmi}, such as Slurm's."
            yield Violation(path, "hydra", message, severity="warning", evidence=libraries[0].path)
        if not any(file.launcher in kinds for kinds in speaks.values()):
            kind = str(file.launcher)
            need = "starts only through PMIx" if kind == "hydra" else "was built without PMIx"
            message = (
                f"Is {_LAUNCHER_NAMES[kind]}, but the library {need}, so each rank runs alone."
            )
            yield Violation(path, kind, message, evidence=libraries[0].path)


def _external_pmi(context: RuleContext, libraries: list[File]) -> str | None:
    """Slurm's and Cray's libpmi talk only to their own launchers. Flux's also speaks to Hydra."""
    needs = ((file, name) for file in libraries if not file.has_pmi_client for name in file.needed)
    return next(
        (n for f, n in needs if n.startswith("libpmi.so") and not context.loader.library(f, n)),
        None,
    )


def _launchers_for(context: RuleContext, library: File) -> set[str]:
    if not (symbols := library.dynamic_symbols):
        return set()
    if b"ompi_mpi_comm_world" in symbols.exports:
        return {"openmpi"}
    names = {*symbols.imports, *symbols.weak_imports, *symbols.exports}
    needed = (name for file in context.loader.closure(library)[0] for name in file.needed)
    if b"PMIx_Init" in symbols.imports and any(map(_PMIX_LIBRARY.match, needed)):
        has_both = not _PMI_SYMBOLS.isdisjoint(names) or library.has_pmi_client
        return {"openmpi", "hydra"} if has_both else {"openmpi"}
    is_mpich = context.install.identity.implementation == "mpich" or library.has_pmi_client
    return {"hydra"} if is_mpich else set()


@rule(
    "launcher-incomplete",
    "error",
    remedy="Install the missing program beside the launcher, with its execute permission. If it is "
    "in another package, audit both together.",
)
def launcher_incomplete(context: RuleContext) -> Iterator[Violation]:
    """A launcher lacks a program that it starts, or cannot be run itself.

    Hydra needs `hydra_pmi_proxy` for any job. `orterun` needs `orted`, and `prterun` needs `prted`,
    for every node but the first. Open MPI 5's `mpirun` needs `prterun`, if PRRTE is in the install.
    """
    install, root = context.install, context.loader.root
    launchers = [file for file in install.files if file.launcher and not is_loose(file)]
    commands = list(_commands(context))
    if not launchers and not commands:
        raise NotApplicableError("the install has no launcher")
    for path, file in commands:
        target = root.resolve(install.mapping.home(path))
        is_own = (
            install.mapping.inside(target, path) is not None and install.location.prefix != "/usr"
        )
        if (
            not file
            and is_own
            and not (root.exists(target) or any(p.depends for p in install.packages))
        ):
            yield Violation(path, "target", "Points to a missing file, so no job can be started.")
    for file in launchers:
        helper = _helper_of(context, file)
        directory = posixpath.dirname(install.mapping.home(file.path))
        program = root.file_at(f"{directory}/{helper}") if helper else None
        # Open MPI looks in its configured directories, and Hydra only beside itself.
        is_elsewhere = file.launcher == "openmpi" and helper in context.basenames
        if helper and not ((program and program.bytes) or is_elsewhere):
            yield Violation(file.path, helper, f"Needs {helper} to start a job, which is missing.")
        for each in filter(None, (file, program)):
            if each.mode and not int(each.mode, 8) & 0o111:
                yield Violation(each.path, "mode", "Is not executable, so no job can be started.")


def _helper_of(context: RuleContext, launcher: File) -> str | None:
    if launcher.launcher == "hydra":
        return "hydra_pmi_proxy"
    if launcher.name == "orterun" or any(n.startswith("libopen-rte") for n in launcher.needed):
        return "orted"
    if launcher.name == "prterun" or any(n.startswith("libprrte") for n in launcher.needed):
        return "prted"
    return "prterun" if any(name.startswith("libprrte") for name in context.basenames) else None
