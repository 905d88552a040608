"""Download real third-party packages. Needs Debian 12's apt, pip and micromamba."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from common import WORK

DIRECTORY = WORK / "downloads"


def _download(pattern: str, *argv: str) -> Path:
    """Return the file that matches `pattern`, running `argv` to fetch it the first time."""
    if not any(DIRECTORY.glob(pattern)):
        DIRECTORY.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DIRECTORY) as scratch:
            environment = os.environ | {"CONDA_PKGS_DIRS": f"{scratch}/pkgs"}
            subprocess.run(
                argv, cwd=scratch, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            file = next(Path(scratch).rglob(pattern))
            file.rename(DIRECTORY / file.name)
    return next(DIRECTORY.glob(pattern))


def debian(*names: str) -> list[Path]:
    download = ("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=")
    return [_download(f"{name}_*.deb", *download, name) for name in names]


def wheel(name: str, version: str) -> Path:
    download = (sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:")
    return _download(f"{name.replace('-', '_')}-{version}-*.whl", *download, f"{name}=={version}")


def conda(name: str, version: str, build: str) -> Path:
    create = ("micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "--prefix", "./env")
    return _download(f"{name}-{version}-{build}.conda", *create, f"{name}={version}={build}")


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
