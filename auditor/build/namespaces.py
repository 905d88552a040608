"""What keeps a user from having namespaces, on which every engine without a daemon rests."""

import os
import pwd
import shutil
from pathlib import Path

from auditor.build.obstacle import Obstacle, installing

# A kernel setting, the value that forbids user namespaces, and one that allows them.
_SWITCHES = [
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
]
_ID_FILES = [Path("/etc/subuid"), Path("/etc/subgid")]
_IDS_FOR_A_USER = 65536


def allowing_user_namespaces() -> str | None:
    """The command that lifts a ban, if this kernel has one."""
    for name, forbids, allows in _SWITCHES:
        setting = Path("/proc/sys", *name.split("."))
        if os.access(setting, os.R_OK) and setting.read_text().strip() == forbids:
            return f"sudo sysctl -w {name}={allows}"
    return None


def user_name() -> str:
    """Or the number, since a container's user often has no entry in /etc/passwd."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def check_subordinate_ids() -> None:
    if os.geteuid() == 0:
        return
    if not shutil.which("newuidmap"):
        raise Obstacle("newuidmap is not installed", installing("uidmap"))
    user = user_name()
    tables = [_ranges(path) for path in _ID_FILES]
    if all({user, str(os.geteuid())} & table.keys() for table in tables):
        return
    first = max([100_000, *(end for table in tables for end in table.values())])
    ids = f"{first}-{first + _IDS_FOR_A_USER - 1}"
    raise Obstacle(
        f"{user} has no range of ids in /etc/subuid and /etc/subgid",
        f"sudo usermod --add-subuids {ids} --add-subgids {ids} {user}",
    )


def _ranges(path: Path) -> dict[str, int]:
    """Each owner, and the first id after its ranges."""
    lines = path.read_text(errors="replace").split() if path.exists() else []
    rows = [row for line in lines if len(row := line.split(":")) == 3]
    ends = [(int(a) + int(b), owner) for owner, a, b in rows if a.isdecimal() and b.isdecimal()]
    return {owner: end for end, owner in sorted(ends)}
