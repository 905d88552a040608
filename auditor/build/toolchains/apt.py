"""Bootstrap roots and download source packages from a Debian mirror, using mmdebstrap.

The default mirror is mmdebstrap's. The host's own apt lists are neither read nor changed.
"""

import os
import shutil
import stat
import tempfile
from pathlib import Path

from auditor.build import process
from auditor.build.host import HostError, check_subordinate_ids, install_command
from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.build.steps import HOSTS
from auditor.spec.catalogue import DebianSource
from auditor.spec.toolchain import Bootstrap

_SOURCES_LIST = '"$1"/etc/apt/sources.list'
_RETRIES = '--aptopt=Acquire::Retries "3"'


def check_mmdebstrap() -> None:
    if not shutil.which("mmdebstrap"):
        raise HostError("mmdebstrap is not installed", install_command("mmdebstrap"))
    check_subordinate_ids()


def bootstrap_command(
    bootstrap: Bootstrap, packages: list[str], tarball: str, mirrors: Mirrors = NO_MIRRORS
) -> list[str]:
    no_security = f"--setup-hook=sed -i /security/d {_SOURCES_LIST}"
    archives = _mirror_sources(bootstrap, mirrors)
    return [
        "mmdebstrap",
        # Use this mode even as root, so that the mounts vanish however mmdebstrap exits.
        "--mode=unshare",
        "--variant=apt",
        _RETRIES,
        f"--components={','.join(bootstrap.components)}",
        f"--include={','.join(packages)}",
        *([] if bootstrap.security_updates or archives else [no_security]),
        bootstrap.suite,
        tarball,
        *archives,
    ]


def _mirror_sources(bootstrap: Bootstrap, mirrors: Mirrors) -> list[str]:
    # With file:, apt would look for the packages inside the new root.
    return [line.replace(" file://", " copy://") for line in mirrors.apt_sources(bootstrap)]


def bootstrap_root(
    bootstrap: Bootstrap,
    packages: list[str],
    root: Path,
    log: BuildLog,
    mirrors: Mirrors = NO_MIRRORS,
) -> None:
    # Go through a tarball, so that the files belong to the caller and not to subordinate ids.
    tarball = root.with_suffix(".tar")
    argv = bootstrap_command(bootstrap, packages, str(tarball), mirrors)
    log.run_on_host(*argv, env={"TMPDIR": _accessible_tmpdir()}, credentials=mirrors.credentials)
    root.mkdir()
    log.run_on_host(*process.untar_command(tarball, root), "--exclude=./dev/*")
    tarball.unlink()
    (root / "etc/hosts").write_text(HOSTS)
    if mirrors.is_private(bootstrap):
        # Remove the token, since the root is cached and imported. Nothing runs apt in it.
        (root / "etc/apt/sources.list").write_text("")


def _accessible_tmpdir() -> str:
    """Return a TMPDIR that mmdebstrap's subordinate ids can enter, unlike a job's private one."""
    directory = Path(tempfile.gettempdir()).resolve()
    is_open = all(path.stat().st_mode & stat.S_IXOTH for path in (directory, *directory.parents))
    return str(directory) if is_open or os.geteuid() == 0 else "/var/tmp"


def installed_packages(root: Path, log: BuildLog) -> dict[str, str]:
    argv = ["dpkg-query", f"--admindir={root}/var/lib/dpkg", "-Wf", "ii ${Package} ${Version}\n"]
    lines = log.output(
        "list the root's packages", lambda on_line: process.run(argv, on_line, log.deadline)
    )
    return dict(line.split()[1:] for line in lines if line.startswith("ii "))


def download_source(
    source: DebianSource, directory: Path, log: BuildLog, mirrors: Mirrors = NO_MIRRORS
) -> Path:
    """Download upstream's tarball from the Debian source package, and return its path."""
    archives = _mirror_sources(Bootstrap(suite=source.suite, security_updates=False), mirrors)
    # A mirror's URL may contain "security", so only the default list is filtered.
    no_security = "" if archives else "-e /security/d "
    log.run_on_host(
        "mmdebstrap",
        # mmdebstrap installs nothing here. It only supplies a private apt configuration.
        "--mode=chrootless",
        "--variant=extract",
        "--skip=update,check/chrootless",
        _RETRIES,
        f'--setup-hook=sed -i {no_security}-e "s/^deb /deb-src /" {_SOURCES_LIST}',
        '--setup-hook=cd "$DIRECTORY" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"'
        ' && apt-get update && apt-get source --download-only --tar-only "$PACKAGE"',
        source.suite,
        "/dev/null",
        *archives,
        env={"DIRECTORY": str(directory), "PACKAGE": source.package},
        credentials=mirrors.credentials,
    )
    return next(directory.glob("*.orig.tar.*z"))
