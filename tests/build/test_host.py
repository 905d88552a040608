import pytest

from auditor.build import host
from auditor.build.host import HostError

UNNAMED_UID = 1_234_567


def test_a_user_with_no_name_is_identified_by_uid(monkeypatch, write):
    """Many CI systems start a job with `docker run --user`, which gives such a user."""
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("getuid", "geteuid"):
        monkeypatch.setattr(f"os.{name}", lambda: UNNAMED_UID)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(host, "_ID_FILES", [write("other:100000:65536\n", "ids")])
    with pytest.raises(HostError, match=f"{UNNAMED_UID} has no range of ids"):
        host.check_subordinate_ids()
    write(f"{UNNAMED_UID}:100000:65536\n", "ids")
    host.check_subordinate_ids()
