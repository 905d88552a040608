import re

from auditor.build.log import BuildLog, Progress
from auditor.cli import progress, progress_bar
from tests.support.binaries import library


def test_the_time_left_follows_the_share_of_the_work():
    assert (
        progress_bar.how_far(10, 1200, 0.25, 60) == "10 of 1,200 files (25%), about 3 min 00 s left"
    )
    assert progress_bar.how_far(1, 1200, 0.001, 60) == "1 of 1,200 files (0%)"


def test_kernels_weigh_more_and_unexpected_files_do_not_count(tmp_path):
    reports = []

    class Recorder(Progress):
        def advanced(self, *report):
            reports.append(report)

    with BuildLog(tmp_path / "log", Recorder(), None) as log:
        log.enter("make")
        log.expect(["libtool cc -c -o a.lo `test -f 'a.c' || echo './'`a.c", "nvcc -c k.cu"])
        lines = ("nvcc -c k.cu", "cc -c conftest.c", "cc -c ./a.c", "cc -c a.c")
        log.run("make", lambda on_line: sum(map(bool, map(on_line, lines))))
    assert reports == [(1, 2, 0.8), (1, 2, 0.8), (2, 2, 1)]


def test_a_build_knows_its_total(mpiaudit, variant, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", -1)
    assert "make: 1 of 1 files (100%)" in mpiaudit("build", "--variant", variant).err


def test_only_a_long_audit_shows_progress(mpiaudit, tmp_path, monkeypatch):
    library(tmp_path / "i/lib/libf.so.1")
    for number in range(63):
        (tmp_path / f"i/{number}.txt").write_text("x")
    monkeypatch.setattr(progress_bar, "_IN_LOG", (3600, 0))
    assert mpiaudit("audit", "i").err == ""
    monkeypatch.setattr(progress_bar, "_IN_LOG", (0, 0))
    assert re.findall(r"read (\d+) of 64 files", mpiaudit("audit", "i").err) == ["32", "64"]
