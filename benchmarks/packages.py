"""Real packages that others built, unpacked. Needs Debian 12's apt, pip and micromamba."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import WORK


def _run(*argv: object, folder: Path | None = None) -> None:
    subprocess.run(list(map(str, argv)), cwd=folder, check=True, stdout=subprocess.DEVNULL)


def _unpacked(name: str, unpack: Callable[[Path, Path], None]) -> Path:
    root = WORK / "packages" / name
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            unpack(Path(scratch), Path(scratch, "root"))
            Path(scratch, "root").rename(root)
    return root


def debian(*names: str) -> Path:
    def unpack(scratch: Path, root: Path) -> None:
        _run("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=", *names, folder=scratch)
        for package in scratch.glob("*.deb"):
            _run("dpkg-deb", "--extract", package, root)

    return _unpacked("+".join(names), unpack)


def wheel(name: str, version: str) -> Path:
    def unpack(scratch: Path, root: Path) -> None:
        download = (sys.executable, "-m", "pip", "download", "-qq", "--no-deps")
        _run(*download, "--only-binary=:all:", f"{name}=={version}", folder=scratch)
        shutil.unpack_archive(next(scratch.glob("*.whl")), root, "zip")

    return _unpacked(f"wheel-{name}-{version}", unpack)


def conda(name: str, version: str, build: str) -> Path:
    def unpack(_: Path, root: Path) -> None:
        create = ("micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge")
        _run(*create, "--prefix", root, f"{name}={version}={build}")

    return _unpacked(f"conda-{name}-{version}", unpack)


def nccl() -> Path:
    return wheel("nvidia-nccl-cu12", "2.32.7") / "nvidia/nccl/lib/libnccl.so.2"
