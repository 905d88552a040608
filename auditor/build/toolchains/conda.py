"""Install a toolchain's conda-forge packages. This needs no conda and no privileges."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from auditor.build.image import Image
from auditor.build.log import BuildLog
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import conda_layout
from auditor.core.files import remove_tree, value_digest
from auditor.spec.conda import (
    ALWAYS_INSTALLED,
    CONDA_PREFIX,
    Conda,
    LockedPackage,
    conda_platform,
    format_lock,
    package_name,
    parse_lock,
)
from auditor.spec.toolchain import Toolchain

# The oldest glibc that conda-forge still builds for, assumed if the toolchain's is unknown.
_OLDEST_GLIBC = "2.17"


def key(toolchain: Toolchain, conda: Conda, base: Image | None = None) -> str:
    specs = [*sorted(conda.packages), *conda.link_only]
    packages = sorted(package.sha256 for package in conda.locked) or specs
    linked = [base.identity, *conda.base_cuda] if base and conda.base_cuda else []
    content = [packages, linked, _glibc(toolchain), conda_platform(), conda_layout.VERSION]
    return f"conda-{value_digest(content)[:16]}"


def _glibc(toolchain: Toolchain) -> str:
    return toolchain.target_glibc or _OLDEST_GLIBC


def describe(conda: Conda) -> str:
    specs = " ".join([*conda.packages, *conda.link_only])
    packages = f"the packages in {conda.lock}" if conda.lock else specs
    return f"From conda-forge, into {CONDA_PREFIX}: {packages}"


def install(
    toolchain: Toolchain, conda: Conda, root: Path, log: BuildLog, mirrors: Mirrors
) -> None:
    """Install the packages below `root`, along with their lock."""
    scratch, lock = root.with_name("downloads"), conda_layout.inside(root, conda_layout.LOCK)
    scratch.mkdir()

    def run(action: str, *arguments: str | Path) -> None:
        script = Path(__file__).with_name("conda_process.py")
        argv = (sys.executable, "-P", script, action, scratch / action, *arguments)
        env = {"MPIAUDIT_CONDA_CHANNEL": mirrors.conda or ""}
        log.run_on_host(*argv, env=env, credentials=mirrors.credentials)

    def solve(*specs: str) -> list[LockedPackage]:
        run("solve", scratch / "lock", conda_platform(), _glibc(toolchain), *specs)
        return parse_lock((scratch / "lock").read_text())

    if packages := conda.locked:
        log.progress.note(f"installing the packages in {conda.lock}")
    else:
        packages = solve(*ALWAYS_INSTALLED, *conda.packages)
        if names := set(map(package_name, conda.link_only)) - {p.name for p in packages}:
            packages += [package for package in solve(*conda.link_only) if package.name in names]
    (scratch / "packages.json").write_text(json.dumps(list(map(asdict, packages))))
    prefix = conda_layout.inside(root, CONDA_PREFIX)
    run("install", scratch / "packages.json", prefix, CONDA_PREFIX)
    # These records have the mirror's URL, and only conda itself would read them.
    remove_tree(prefix / "conda-meta")
    remove_tree(scratch)
    lock.parent.mkdir()
    lock.write_text(format_lock(packages))
