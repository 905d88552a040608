"""Detect host problems that prevent a build, and suggest commands that fix them."""

import os
import pwd
import shutil
from pathlib import Path

from auditor.core.errors import BuildError

_INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S"}
_NON_DEBIAN_NAMES = {"docker.io": "docker", "uidmap": "shadow-utils", "xz-utils": "xz"}
# A kernel setting, the value that forbids user namespaces, and one that allows them.
_NAMESPACE_SYSCTLS = [
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
]
_ID_FILES = [Path("/etc/subuid"), Path("/etc/subgid")]
_IDS_PER_USER = 65536


class HostError(BuildError):
    def __init__(self, reason: str, fix: str | None = None) -> None:
        super().__init__(f"{reason.rstrip('.')}. Run: {fix}" if fix else reason)
        self.reason = reason
        self.fix = fix


def install_command(*debian_packages: str) -> str:
    manager = next(filter(shutil.which, _INSTALLERS), "apt-get")
    renamed = {} if manager == "apt-get" else _NON_DEBIAN_NAMES
    names = " ".join(renamed.get(name, name) for name in debian_packages)
    return f"sudo {manager} {_INSTALLERS[manager]} {names}"


def user_namespace_fix() -> str | None:
    """Return the command that enables user namespaces, if a kernel setting disables them."""
    for name, disabled, enabled in _NAMESPACE_SYSCTLS:
        setting = Path("/proc/sys", *name.split("."))
        if os.access(setting, os.R_OK) and setting.read_text().strip() == disabled:
            return f"sudo sysctl -w {name}={enabled}"
    return None


def user_name() -> str:
    """Return the name, or the uid for a user who is not in /etc/passwd, as in many containers."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def check_subordinate_ids() -> None:
    if os.geteuid() == 0:
        return
    if not shutil.which("newuidmap"):
        raise HostError("newuidmap is not installed", install_command("uidmap"))
    user = user_name()
    tables = [_range_ends(path) for path in _ID_FILES]
    if all({user, str(os.geteuid())} & table.keys() for table in tables):
        return
    first = max([100_000, *(end for table in tables for end in table.values())])
    ids = f"{first}-{first + _IDS_PER_USER - 1}"
    raise HostError(
        f"{user} has no range of ids in /etc/subuid and /etc/subgid",
        f"sudo usermod --add-subuids {ids} --add-subgids {ids} {user}",
    )


def _range_ends(path: Path) -> dict[str, int]:
    """Map each owner in the file to the first id after its ranges."""
    lines = path.read_text(errors="replace").split() if path.exists() else []
    rows = [row for line in lines if len(row := line.split(":")) == 3]
    ends = [(int(a) + int(b), owner) for owner, a, b in rows if a.isdecimal() and b.isdecimal()]
    return {owner: end for end, owner in sorted(ends)}
