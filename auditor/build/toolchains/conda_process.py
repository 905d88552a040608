"""Solve or install conda packages with py-rattler.

This runs as a process of its own, which a deadline or Ctrl-C can stop like any other command.
The channel comes from the environment, because a mirror's URL may contain a token.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler
from rattler.networking import AuthenticationMiddleware, RetryMiddleware

_CONDA_FORGE = rattler.Channel("conda-forge").base_url.rstrip("/")
_CHANNEL = os.environ.get("MPIAUDIT_CONDA_CHANNEL") or _CONDA_FORGE
# The solver is told of no particular kernel, so that every host gets the same packages.
_VIRTUAL_PACKAGES = {"__unix": "0", "__linux": "5.14"}


def _client() -> rattler.Client:
    return rattler.Client([RetryMiddleware(), AuthenticationMiddleware()])


async def solve(cache: str, lock: str, subdir: str, glibc: str, *specs: str) -> None:
    """Write a lock of packages that run on this glibc."""
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (_VIRTUAL_PACKAGES | {"__glibc": glibc}).items()
    ]
    records = await rattler.solve(
        [_CHANNEL],
        specs,
        rattler.Gateway(Path(cache), client=_client()),
        platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")],
        virtual_packages=virtual,
    )
    lines = (f"/{r.subdir}/{r.file_name}#{(r.sha256 or b'').hex()}\n" for r in records)
    Path(lock).write_text("".join(lines))


async def install(cache: str, listing: str, directory: str, prefix: str) -> None:
    """Install into `directory` the packages, which will then be mounted at `prefix`."""
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                package["name"],
                package["version"],
                rattler.BuildString(package["build"]),
                0,
                package["subdir"],
                sha256=bytes.fromhex(package["sha256"]),
            ),
            package["file"],
            f"{_CHANNEL}/{package['subdir']}/{package['file']}",
            _CONDA_FORGE,
        )
        for package in json.loads(Path(listing).read_bytes())
    ]
    await rattler.install(
        records,
        directory,
        cache_dir=Path(cache),
        client=_client(),
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=False,
    )


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    try:
        asyncio.run((solve if action == "solve" else install)(*arguments))
    except Exception as error:
        # rattler's exceptions have no common base class.
        reason = " ".join(str(error).split())
        sys.stderr.write(f"error: cannot {action} the conda packages: {reason}\n")
        os._exit(1)
    # rattler's threads can crash an interpreter that shuts down in the usual way.
    os._exit(0)
