import os
import time
from pathlib import Path

import pytest

from auditor.build.cache import cache_entry, claim_entry
from auditor.build.engines.docker.client import Daemon
from auditor.build.engines.docker.labels import IMAGE_LABEL, DaemonResources
from auditor.build.log import BuildLog, Progress

DAY = 86_400
MEGABYTE = 1_000_000


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MPIAUDIT_CACHE", str(tmp_path / "own"))
    return tmp_path / "own"


def open_entry(kind, digit):
    def make(entry):
        (entry / "content").write_bytes(os.urandom(MEGABYTE))
        (entry / "link").hardlink_to(entry / "content")

    with BuildLog(Path(os.devnull), Progress(), None) as log:
        return cache_entry(kind, digit * 64, make, log, description=f"[{kind}] {digit}")


@pytest.fixture
def filled_cache(directory):
    """Each entry's digit is its age in days."""
    for kind, digit in [("toolchains", "9"), ("sources", "5"), ("builds", "7"), ("builds", "1")]:
        with open_entry(kind, digit) as entry:
            os.utime(f"{entry}.lock", (0, time.time() - int(digit) * DAY))
    return directory


def digits(entries):
    return "".join(sorted(entry["key"][0] for entry in entries))


def list_entries(mpiaudit):
    return mpiaudit("cache", "list", "--json", "-").json["entries"]


def test_a_listing_gives_sizes_and_descriptions(filled_cache, mpiaudit):
    assert [entry["key"][0] for entry in list_entries(mpiaudit)] == ["9", "5", "1", "7"]
    assert list_entries(mpiaudit)[0]["bytes"] == pytest.approx(MEGABYTE, rel=0.05)
    screen = mpiaudit("cache").out
    assert "[builds] 7" in screen
    assert "4.0 MB in" in screen


def test_a_build_describes_its_entries(build, mpiaudit):
    build()
    descriptions = {entry["description"] for entry in list_entries(mpiaudit)}
    assert {"tiny: mpich 4.1.1 in cpu", "cpu: Debian bookworm, bootstrapped"} <= descriptions


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ([], "1579"),
        (["--all"], ""),
        (["builds"], "59"),
        (["555", "toolchains"], "17"),
        (["--older-than", "6d"], "15"),
        (["--older-than", "1w1d"], "157"),
        (["builds", "--older-than", "2d"], "159"),
        (["--max-size", "2.5MB"], "15"),
        (["--max-size", "0"], ""),
    ],
)
def test_prune_removes_what_is_asked_and_no_more(arguments, left, filled_cache, mpiaudit):
    planned = mpiaudit("cache", "prune", *arguments, "--dry-run", "--json", "-").json["removed"]
    assert digits(list_entries(mpiaudit)) == "1579"
    assert mpiaudit("cache", "prune", *arguments, "--json", "-").json["removed"] == planned
    assert digits(list_entries(mpiaudit)) == left
    assert len(list(filled_cache.glob("*/*"))) == 2 * len(left)


def test_using_an_entry_resets_its_age(filled_cache, mpiaudit):
    with open_entry("toolchains", "9"):
        pass
    mpiaudit("cache", "prune", "--older-than", "2d")
    assert digits(list_entries(mpiaudit)) == "19"


def test_entries_in_use_are_kept(filled_cache, mpiaudit):
    with open_entry("builds", "7") as entry, claim_entry("forecasts", "at work") as scratch:
        outcome = mpiaudit("cache", "prune", "--all", "--json", "-")
        assert (entry / "content").exists()
        assert scratch.exists()
    assert outcome.code == 0
    assert [kept["state"] for kept in outcome.json["kept"]] == ["in use", "in use"]
    assert digits(outcome.json["removed"]) == "159"


def test_prune_removes_leftovers_by_default_and_never_other_files(filled_cache, mpiaudit):
    leftovers = [
        f"builds/{'2' * 64}.partial",
        f"builds/{'7' * 64}.partial",
    ]
    others = ["builds/tmp_results", "builds/night-2026122610312700", f"containers/{'3' * 64}"]
    others.append("forecasts/tmpab_cd123")
    (filled_cache / f"builds/{'2' * 64}.lock").touch()
    for name in (*leftovers, *others):
        (filled_cache / name).mkdir(parents=True)
    assert mpiaudit("cache", "prune").code == 0
    assert digits(list_entries(mpiaudit)) == "1579"
    assert not any((filled_cache / name).exists() for name in leftovers)
    mpiaudit("cache", "prune", "--all")
    assert all((filled_cache / name).exists() for name in others)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build"], "is neither"),
        ([""], "is neither"),
        (["--all", "--max-size", "1GB"], "--all cannot be combined"),
        (["--older-than", "30"], "not a duration"),
    ],
)
def test_an_unclear_request_removes_nothing(arguments, message, filled_cache, mpiaudit):
    outcome = mpiaudit("cache", "prune", *arguments)
    assert outcome.code == 2
    assert message in outcome.err
    assert digits(list_entries(mpiaudit)) == "1579"


def test_no_cache_is_an_empty_one(directory, mpiaudit):
    assert list_entries(mpiaudit) == []
    assert mpiaudit("cache", "prune", "--all").code == 0
    assert not directory.exists()


def test_an_entry_whose_daemon_is_gone_is_removed_only_by_force(filled_cache, mpiaudit, tmp_path):
    gone = DaemonResources.for_label(Daemon(f"unix://{tmp_path}/gone.sock"), IMAGE_LABEL, "tag")
    gone.save(filled_cache / "toolchains" / ("9" * 64))
    outcome = mpiaudit("cache", "prune", "--all")
    assert (outcome.code, digits(list_entries(mpiaudit))) == (3, "9")
    assert "gone.sock: No such file" in outcome.err
    assert mpiaudit("cache", "prune", "--all", "--force").code == 0
    assert list_entries(mpiaudit) == []
