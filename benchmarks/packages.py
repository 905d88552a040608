"""Download real third-party packages. Needs Debian 12's apt, pip and micromamba."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from common import WORK

DIRECTORY = WORK / "downloads"


def _download(platform: str, pattern: str, *argv: str) -> Path:
    """Return the file that matches `pattern`, running `argv` to fetch it the first time."""
    directory = DIRECTORY / platform
    if not any(directory.glob(pattern)):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            environment = os.environ | {"CONDA_PKGS_DIRS": f"{scratch}/pkgs"}
            subprocess.run(
                argv, cwd=scratch, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            file = next(Path(scratch).rglob(pattern))
            file.rename(directory / file.name)
    return next(directory.glob(pattern))


def debian(*names: str, arch: str = "amd64") -> list[Path]:
    lists = DIRECTORY / f"lists-{arch}"
    settings = (f"Architecture={arch}", f"Architectures={arch}", "Sandbox::User=")
    apt = ("apt-get", "-qq", f"-oDir::State::Lists={lists}", *(f"-oAPT::{s}" for s in settings))
    if not lists.exists():
        (lists / "partial").mkdir(parents=True)
        subprocess.run((*apt, "update"), check=True)
    return [_download(arch, f"{name}_*.deb", *apt, "download", name) for name in names]


def wheel(name: str, version: str, machine: str = "x86_64") -> Path:
    download = (sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:")
    levels = ("1", "2014", *(f"_2_{minor}" for minor in range(5, 37)))
    platforms = (f"--platform=manylinux{level}_{machine}" for level in levels)
    pattern = f"{name.replace('-', '_')}-{version}-*.whl"
    return _download(machine, pattern, *download, *platforms, f"{name}=={version}")


def conda(name: str, version: str, build: str, subdir: str = "linux-64") -> Path:
    create = ("micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "--prefix", "./env")
    spec = f"{name}={version}={build}"
    return _download(subdir, f"{name}-{version}-{build}.conda", *create, "--platform", subdir, spec)


def nccl() -> Path:
    """Extract NCCL's library from its wheel, so that other tools can read it too."""
    library = DIRECTORY / "nvidia/nccl/lib/libnccl.so.2"
    if not library.exists():
        with zipfile.ZipFile(wheel("nvidia-nccl-cu12", "2.32.7")) as packed:
            packed.extract(str(library.relative_to(DIRECTORY)), DIRECTORY)
    return library


def conda_prefix(spec: str) -> Path:
    """Install one conda-forge package, without its dependencies."""
    prefix = DIRECTORY / spec.replace("=", "-")
    if not prefix.exists():
        create = ("micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "--prefix")
        subprocess.run((*create, prefix, spec), check=True, stdout=subprocess.DEVNULL)
    return prefix


def cuda_tool(name: str) -> Path:
    return conda_prefix(f"cuda-{name}=12.9") / "bin" / name


def debian_file(package: str, name: str) -> Path:
    directory = DIRECTORY / package
    if not directory.exists():
        subprocess.run(("dpkg-deb", "--extract", *debian(package), directory), check=True)
    return next(directory.rglob(name))
