"""Roots and source packages from a Debian mirror, through mmdebstrap.

The mirror is mmdebstrap's default. The host's own apt lists are neither read nor changed.
"""

from pathlib import Path

from auditor.build.log import BuildLog
from auditor.spec.catalogue import DebianSource
from auditor.spec.toolchain import Bootstrap

_SOURCES_LIST = '"$1"/etc/apt/sources.list'
_RETRIES = '--aptopt=Acquire::Retries "3"'


def bootstrap_command(bootstrap: Bootstrap, packages: list[str], tarball: str) -> list[str]:
    no_security = f"--setup-hook=sed -i /security/d {_SOURCES_LIST}"
    return [
        "mmdebstrap",
        # For root too: its mounts then vanish with it, however it ends.
        "--mode=unshare",
        "--variant=apt",
        _RETRIES,
        f"--components={','.join(bootstrap.components)}",
        f"--include={','.join(packages)}",
        *([] if bootstrap.security_updates else [no_security]),
        bootstrap.suite,
        tarball,
    ]


def bootstrap_root(bootstrap: Bootstrap, packages: list[str], root: Path, log: BuildLog) -> None:
    # By way of a tarball, so that the files belong to the caller and not to subordinate ids.
    tarball = root.with_suffix(".tar")
    log.run_on_host(*bootstrap_command(bootstrap, packages, str(tarball)))
    root.mkdir()
    log.run_on_host("tar", "-xf", tarball, "-C", root, "--no-same-owner", "--exclude=./dev/*")
    tarball.unlink()
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")


def download_source(source: DebianSource, folder: Path, log: BuildLog) -> Path:
    """Return upstream's tarball, as the source package carries it."""
    log.run_on_host(
        "mmdebstrap",
        # It installs nothing here: it only supplies a private apt configuration.
        "--mode=chrootless",
        "--variant=extract",
        "--skip=update,check/chrootless",
        _RETRIES,
        f'--setup-hook=sed -i -e /security/d -e "s/^deb /deb-src /" {_SOURCES_LIST}',
        '--setup-hook=cd "$FOLDER" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"'
        ' && apt-get update && apt-get source --download-only --tar-only "$PACKAGE"',
        source.suite,
        "/dev/null",
        env={"FOLDER": str(folder), "PACKAGE": source.package},
    )
    return next(folder.glob("*.orig.tar.*z"))
