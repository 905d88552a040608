"""Get Debian's packages: into a new root with mmdebstrap, into an image, or as source.

The default mirror is mmdebstrap's. The host's own apt lists are never changed.
"""

import os
import re
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from auditor.build import process
from auditor.build.host import HostError, check_subordinate_ids, install_command
from auditor.build.log import BuildLog
from auditor.build.mirrors import NO_MIRRORS, Mirrors
from auditor.build.steps import HOSTS
from auditor.spec.catalogue import DebianSource
from auditor.spec.toolchain import Bootstrap, Toolchain

_SOURCES_LIST = '"$1"/etc/apt/sources.list'
_APT = "apt-get -o Acquire::Retries=3"
# Debian 11's image has the first of these, and Debian 12's the second.
_IMAGE_SOURCE_LISTS = "/etc/apt/sources.list /etc/apt/sources.list.d/debian.sources"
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


def source_urls(source: DebianSource, mirrors: Mirrors) -> list[str]:
    """List where the file may be: in the Debian mirror, or else in the host's own archives."""
    archives = [mirrors.url_for(source.suite) or ""]
    if not archives[0] and shutil.which("apt-get"):
        argv = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
        archives = sorted(set(process.capture_output(argv)[1].split()), key=len)
    # apt prints a login if its sources have one.
    usable = (url for url in archives if re.fullmatch(r"(https?|file)://[^@]+", url))
    return [f"{url.rstrip('/')}/{source.pool_path}" for url in usable]


def download_source(source: DebianSource, directory: Path, log: BuildLog) -> Path:
    """Download the source package's tarball from mmdebstrap's default mirror."""
    log.run_on_host(
        "mmdebstrap",
        # mmdebstrap installs nothing here. It only supplies a private apt configuration.
        "--mode=chrootless",
        "--variant=extract",
        "--skip=update,check/chrootless",
        _RETRIES,
        f'--setup-hook=sed -i -e /security/d -e "s/^deb /deb-src /" {_SOURCES_LIST}',
        '--setup-hook=cd "$DIRECTORY" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"'
        ' && apt-get update && apt-get source --download-only --tar-only "$PACKAGE"',
        source.suite,
        "/dev/null",
        env={"DIRECTORY": str(directory), "PACKAGE": source.package},
    )
    return next(directory.glob("*.orig.tar.*z"))


def install_lines(toolchain: Toolchain, mirrors: Mirrors) -> Iterator[str]:
    """Yield shell lines that install `$packages` into an image, if any of them is missing."""
    yield "if dpkg-query -Wf '${db:Status-Status}\\n' $packages 2>&1 | grep -qvx installed; then"
    bootstrap = toolchain.bootstrap
    if bootstrap and (edits := list(_source_edits(bootstrap, mirrors))):
        yield f"  if grep -qx VERSION_CODENAME={bootstrap.suite} /etc/os-release; then"
        yield from (f"    {line}" for line in edits)
        yield "  fi;"
    yield f"  export DEBIAN_FRONTEND=noninteractive; {_APT} update;"
    yield f"  {_APT} install --yes --allow-downgrades --no-install-recommends $packages;"
    yield "  apt-get clean; rm -rf /var/lib/apt/lists/*;"
    yield "fi"


def _source_edits(bootstrap: Bootstrap, mirrors: Mirrors) -> Iterator[str]:
    """Yield shell lines that point apt at the archives that a bootstrap would use."""
    if mirrors.is_private(bootstrap):
        raise HostError(
            "the Debian mirror's URL seems to contain a token, which an image would keep; "
            "use --toolchain-from bootstrap"
        )
    lines = mirrors.apt_sources(bootstrap)
    if not bootstrap.security_updates or len(lines) == 1:
        # The image has security updates, and libc6-dev needs the exact same version of libc6.
        pin = rf"Package: *\nPin: release n={bootstrap.suite}*\nPin-Priority: 1001\n"
        yield f"printf '{pin}' > /etc/apt/preferences.d/suite;"
    if lines:
        yield f"rm -f {_IMAGE_SOURCE_LISTS};"
        yield from (f"echo {shlex.quote(line)} >> /etc/apt/sources.list;" for line in lines)
        return
    edits = []
    if bootstrap.components != ["main"]:
        edits += [rf"s,^(deb .*|Components:) main$,\1 {' '.join(bootstrap.components)},"]
    if not bootstrap.security_updates:
        edits += ["/^deb .*security/d", r"s/^Suites: .*-security$/&\nEnabled: no/"]
    if edits:
        yield f"for list in {_IMAGE_SOURCE_LISTS}; do"
        yield f"  [ ! -e $list ] || sed -Ei {shlex.quote('; '.join(edits))} $list;"
        yield "done;"
