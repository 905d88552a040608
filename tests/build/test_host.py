import pytest

from auditor.build import host
from auditor.build.host import HostError

NAMELESS = 1_234_567


def test_a_user_with_no_name_goes_by_number(monkeypatch, write):
    """As under `docker run --user`, which is how many CI systems start a job."""
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("getuid", "geteuid"):
        monkeypatch.setattr(f"os.{name}", lambda: NAMELESS)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(host, "_ID_FILES", [write("other:100000:65536\n", "ids")])
    with pytest.raises(HostError, match=f"{NAMELESS} has no range of ids"):
        host.check_subordinate_ids()
    write(f"{NAMELESS}:100000:65536\n", "ids")
    host.check_subordinate_ids()
