"""Steps that MPICH and UCX have in common."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from auditor.build.steps import Command, Step
from auditor.spec.toolchain import Toolchain

# Some releases of libtool use bash's += unconditionally, and print errors in dash.
_RUNS_IN_DASH = 'test -z "$(/bin/dash "$0" -n --quiet --tag=CC --mode=compile cc -c a.c 2>&1)"'


def make_steps(phase: str, directory: str, env: dict[str, str]) -> Iterator[Step]:
    """Run make with libtool in dash, which is faster. With ccache, libtool dominates the time."""
    find = ("find", ".", "-name", "libtool", "-type", "f")
    if_portable = ("-exec", "sh", "-c", _RUNS_IN_DASH, "{}", ";")
    use_dash = ("-exec", "sed", "-i", "1s|.*|#!/bin/dash|", "{}", ";")
    yield Step(phase, Command((*find, *if_portable, *use_dash), directory))
    yield Step(phase, Command(("make", "LIBTOOL=$(top_builddir)/libtool"), directory, env), "make")


def site_run_path(prefixes: Iterable[str], toolchain: Toolchain) -> Iterator[str]:
    """Yield flags that find libraries in the site's mounts, which configure would only link."""
    for prefix in map(Path, dict.fromkeys(prefixes)):
        for mount in filter(prefix.is_relative_to, toolchain.mounts):
            on_host = Path(toolchain.mounts[mount], prefix.relative_to(mount))
            names = (name for name in ("lib", "lib64") if any(on_host.glob(f"{name}/*.so*")))
            yield from (f"-Wl,-rpath,{prefix / name}" for name in names)
