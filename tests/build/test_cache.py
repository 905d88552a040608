import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from auditor.build.cache import cache_entry
from auditor.build.log import BuildLog, PhaseError, Progress


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MPIAUDIT_CACHE", str(tmp_path))


class WaitProgress(Progress):
    def __init__(self):
        self.is_waiting = threading.Event()

    def note(self, message):
        self.is_waiting.set()


def log_to(progress, timeout=None):
    with BuildLog(Path(os.devnull), progress or Progress(), timeout) as log:
        return log


def write_content(text):
    return lambda directory: (directory / "content").write_text(text)


def fetch(make, progress=None, **options):
    with cache_entry("things", "key", make, log_to(progress), **options) as entry:
        return (entry / "content").read_text()


def test_an_entry_is_made_once_unless_renewed():
    assert [fetch(write_content("first")), fetch(write_content("second"))] == ["first", "first"]
    assert fetch(write_content("third"), renew=True) == "third"


def test_a_failed_renewal_keeps_the_earlier_entry(tmp_path):
    fetch(write_content("first"))
    with pytest.raises(ZeroDivisionError):
        fetch(lambda _: 1 / 0, renew=True)
    assert fetch(write_content("second")) == "first"
    assert sorted(path.name for path in (tmp_path / "things").iterdir()) == ["key", "key.lock"]


def test_a_partial_entry_is_not_used(tmp_path):
    (tmp_path / "things/key.partial").mkdir(parents=True)
    write_content("half")(tmp_path / "things/key.partial")
    assert fetch(write_content("complete")) == "complete"


def test_a_second_run_waits_for_the_first_and_shares_its_entry():
    waiting, second = WaitProgress(), []
    with ThreadPoolExecutor() as pool:

        def make(directory):
            second.append(pool.submit(fetch, write_content("second"), waiting))
            assert waiting.is_waiting.wait(30)
            write_content("first")(directory)

        with cache_entry("things", "key", make, log_to(None)):
            assert second[0].result(30) == "first"


def test_an_entry_is_not_renewed_while_it_is_in_use():
    waiting = WaitProgress()
    with ThreadPoolExecutor() as pool:
        with cache_entry("things", "key", write_content("first"), log_to(None)) as entry:
            renewal = pool.submit(fetch, write_content("second"), waiting, renew=True)
            assert waiting.is_waiting.wait(30)
            assert (entry / "content").read_text() == "first"
        assert renewal.result(30) == "second"


def test_waiting_counts_against_the_timeout():
    with (
        cache_entry("things", "key", write_content("first"), log_to(None)),
        pytest.raises(PhaseError, match="timed out"),
        cache_entry("things", "key", write_content("second"), log_to(None, 0.1), renew=True),
    ):
        pass
