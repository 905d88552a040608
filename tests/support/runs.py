"""Imitate a run directory without a container: a small install with its audit beside it."""

from pathlib import Path

from tests.support.binaries import compile_c, library, mpich_record


def small_mpi(root, *flags, source="", version="4.1.1"):
    path = Path(root, "lib/libmpi.so.12")
    code = mpich_record(version=version) + "int MPI_Init(void) { return 0; }\n" + source
    library(path, "-O2", "-Wl,-soname,libmpi.so.12", *flags, source=code)
    if not path.with_name("libmpi.so").is_symlink():
        path.with_name("libmpi.so").symlink_to(path.name)
    return path


def audited_run(mpiaudit, run, *options, flags=(), source="", name="a"):
    install = Path(run, "install")
    small_mpi(install, *flags, source=source)
    compile_c(install / "bin/mpiexec", "-O2", source="int main(void) {}")
    saved = f"--json={run}/audit.json"
    mpiaudit("audit", install, f"--set=name={name}", "--prefix=/opt/mpich", saved, *options)
    return Path(run)
