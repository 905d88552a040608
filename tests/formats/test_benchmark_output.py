"""Run the IMB and OSU parsers on real output: complete, truncated, and with newlines lost."""

import re
import time
from datetime import datetime

import pytest

from auditor.core.errors import UsageError
from auditor.formats.results.reader import tables_in
from tests.support.results import FINISHED, imb, osu, recorded

MIB = 2**20
CHAR, INT, FLOAT = (f"Datatype: MPI_{name}" for name in ("CHAR", "INT", "FLOAT"))
RATE = "Multiple Bandwidth / Message Rate, [ pairs: 1 ] [ window size: 64 ]"
WINDOW = "Window creation: MPI_Win_allocate; Synchronization: MPI_Win_flush"
# Each table's title, and its number of rows.
IMB_RUNS = {
    "imb-rma": {
        f"{name}, 2 ranks, {mode}": rows
        for name, rows in (("Unidir_put", 6), ("Fetch_and_op", 1), ("Compare_and_swap", 1))
        for mode in ("non-aggregate", "aggregate")
    },
    "imb-rma-multi": {
        "Multi-Compare_and_swap, 2 groups of 2 ranks, non-aggregate": 2,
        "Multi-Compare_and_swap, 2 groups of 2 ranks, aggregate": 2,
    },
    "imb-mt": {
        "UniBandMT, 2 ranks, 2 threads; window size 64": 4,
        "BarrierMT, 2 ranks, 2 threads": 1,
        "AllReduceMT, 2 ranks, 2 threads": 4,
    },
    "imb-p2p": {
        "PingPong, 2 ranks": 6,
        "Stencil2D, 2 ranks": 0,
        "Stencil3D, 2 ranks": 0,
        "Unirandom, 2 ranks": 6,
    },
    "imb-nbc": {"Iallreduce, 2 ranks": 4, "Ibarrier, 2 ranks": 1},
    "imb-ext": {
        "Window, 2 ranks": 4,
        "Accumulate, 2 ranks, aggregate": 4,
        "Accumulate, 2 ranks, non-aggregate": 4,
    },
}
BANDWIDTHS = {f"Bandwidth, {CHAR}": 5, f"Bandwidth, {INT}": 3, f"Bandwidth, {FLOAT}": 3}
OSU_RUNS = {
    "osu-7.1-ibarrier": {"Non-blocking Barrier Latency": 1},
    "osu-7.2-bw": BANDWIDTHS,
    "osu-7.4-bw": BANDWIDTHS,
    "osu-7.2-mbw-mr": {f"{RATE}; {CHAR}": 5, f"{RATE}; {INT}": 3, f"{RATE}; {FLOAT}": 3},
    "osu-7.2-latency-mt": {
        "Multi-threaded Latency, Number of Sender threads: 1; Number of Receiver threads: 2; "
        + CHAR: 5
    },
    "osu-7.4-allreduce": {f"Allreduce Latency, {CHAR}": 5},
    "osu-7.4-fop-latency": {f"MPI_Fetch_and_op latency, {WINDOW}; {CHAR}": 1},
    "osu-7.4-latency": {f"Latency, {CHAR}": 4},
}
RUNS = IMB_RUNS | OSU_RUNS


def read(text):
    return tables_in(text, "run.txt")


def problems(text):
    return [problem.text for table in read(text) for problem in table.problems]


def passes(text):
    try:
        return all(table.complete for table in read(text))
    except UsageError:
        return False


def figures(tables):
    rows = (row for table in tables for row in table.rows)
    return [[cell for cell in row.values() if not isinstance(cell, str)] for row in rows]


def printed_figures(text):
    """Extract the numbers from clean output, where each row is a line that starts with a digit."""
    rows = (line.split() for line in text.splitlines() if line.lstrip()[:1].isdecimal())
    return [[float(word) for word in row if not word.isalpha()] for row in rows]


def contents(text):
    return [table.model_dump(exclude={"line", "messages"}) for table in read(text)]


@pytest.mark.parametrize("name", RUNS)
def test_a_complete_run_is_read(name):
    tables = read(recorded(name))
    assert [(table.title, len(table.rows)) for table in tables] == list(RUNS[name].items())
    assert [table.problems for table in tables] == [[]] * len(tables)
    assert figures(tables) == printed_figures(recorded(name))


@pytest.mark.parametrize("name", [name for name in IMB_RUNS if name != "imb-mt"])
def test_imb_fails_wherever_it_is_cut(name):
    text = recorded(name)
    end = text.index("MPI_Finalize") + len("MPI_Finalize")
    assert [cut for cut in range(end, 0, -7) if passes(text[:cut])] == [end]


def test_imb_mt_is_certainly_complete_only_after_a_complete_table():
    text = recorded("imb-mt")
    first, *later = (match.end() for match in re.finditer(r"\d\n\n", text))
    assert len(later) == 2
    # These cuts look like a complete run of fewer benchmarks, with or without its last newlines.
    ends = {first, first + 1} | {end + extra for end in later for extra in (-2, -1, 0, 1)}
    passing = [cut for cut in range(len(text) + 1) if passes(text[:cut])]
    complete = {cut for cut in passing if not read(text[:cut])[-1].may_be_cut}
    assert complete == ends - {len(text) + 1}
    assert all(cut < first for cut in set(passing) - complete)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.rsplit("\n", 3)[0] + "\n", "stop early, at 32 bytes"),
        (lambda text: text[:-1] + text, "without the empty line"),
        (lambda text: text[:-1] + imb(), "without the empty line"),
        (lambda text: text + "=   BAD TERMINATION OF ONE OF YOUR PROCESSES\n", "was terminated"),
        (lambda text: text + "UCX ERROR endpoint timeout\n", "end at an error"),
        (lambda text: text.rsplit("\n", 3)[0] + "\n\n", "stop early, at 32 bytes"),
        (lambda text: text + "CHECK FAILURES: rank 1: 3\n", "wrong data"),
        (lambda text: imb(end="") + text.partition("#\n")[2], "never reaches MPI_Finalize"),
    ],
)
def test_imb_mt_that_did_not_finish(damage, message):
    (problem,) = problems(damage(recorded("imb-mt")))
    assert message in problem


def test_imb_mt_needs_no_title():
    text = recorded("imb-mt")
    assert contents(text.partition("#\n")[2]) == contents(text)


def test_only_atomic_benchmarks_may_have_one_row():
    text = recorded("imb-rma").replace("Fetch_and_op", "Accumulate")
    assert problems(text) == ["The rows stop early, at 4 bytes."] * 2


def test_a_missing_imb_row_fails_unless_the_user_chose_the_sizes():
    text = re.sub(r"\n +4 .*", "", recorded("imb-p2p"), count=1)
    assert problems(text) == ["The row for 4 bytes is missing."]
    assert problems(text.replace("-msglog 4", "-msglen sizes")) == []


@pytest.mark.parametrize("words", ["is invalid", "invalid"])
def test_a_skipped_benchmark_is_a_table_of_its_own(words):
    tables = read(recorded("imb-p2p").replace("is invalid", words))
    assert [table.skipped for table in tables] == [False, True, True, False]
    assert [[message.text for message in table.messages] for table in tables[:2]] == [
        [],
        [f"Benchmark Stencil2D {words} for 2 processes."],
    ]


@pytest.mark.parametrize("ranks", ["1 process", "1 processes"])
def test_a_benchmark_that_had_one_rank_fails(ranks):
    text = imb(ranks=1, end=f"\n# !! Benchmark PingPong invalid for {ranks} !! \n{FINISHED}")
    assert [(t.name, t.complete) for t in read(text)] == [("Allreduce", True), ("PingPong", False)]


def test_each_run_has_its_own_date_and_machine():
    first = recorded("imb-p2p")
    second = first.replace("Tue Dec 29 06:50:44 2026", "Sun Mar  1 23:05:09 2020")
    tables = read(first + second.replace("x86_64", "aarch64") + imb())
    assert [(table.started, table.machine) for table in tables] == [
        *[(datetime(2026, 12, 29, 6, 50, 44), "x86_64")] * 4,
        *[(datetime(2020, 3, 1, 23, 5, 9), "aarch64")] * 4,
        (None, None),
    ]


@pytest.mark.parametrize("date", ["Feb 30", "Xyz 29"])
def test_an_impossible_date_is_none(date):
    table = read(recorded("imb-p2p").replace("Dec 29", date))[0]
    assert (table.started, table.complete) == (None, True)


@pytest.mark.parametrize("name", OSU_RUNS)
def test_truncated_osu_output_fails_or_has_only_complete_rows(name):
    text = recorded(name)
    passing = [text[:cut] for cut in range(len(text) + 1) if passes(text[:cut])]
    assert passing[-1] == text
    for start in passing:
        rows = printed_figures(start)
        assert figures(read(start)) == rows == printed_figures(text)[: len(rows)]


def test_osu_7_2_mislabels_later_bandwidth_tables_as_latency():
    for table in read(recorded("osu-7.2-bw")):
        assert (table.latency, table.bandwidth) == (None, "bandwidth_mb_per_s")
    last = read(recorded("osu-7.2-mbw-mr"))[-1].rows[-1]
    assert last == {"bytes": 16, "mb_per_s": 65.10, "messages_per_s": 4068917.26}


@pytest.mark.parametrize("title", ["# OSU MPI-CUDA Latency Test v7.2\n", ""])
def test_the_datatype_is_read_on_either_side_of_the_header(title):
    buffers = "Send Buffer on DEVICE (D) and Receive Buffer on HOST (H)"
    header, datatype = "# Size      Latency (us)\n", f"# {CHAR}.\n"
    for middle in (header + datatype, datatype + header):
        (table,) = read(f"{title}# {buffers}\n{middle}1   0.25\n")
        assert (table.setting, table.complete) == (f"{buffers}; {CHAR}", True)


def test_a_datatype_with_no_rows_fails():
    text = recorded("osu-7.2-bw").partition(f"{INT}.\n")
    assert [table.complete for table in read(text[0] + text[1])] == [True, False]


def test_settings_above_a_title_belong_to_that_benchmark():
    first, second = read(osu() + recorded("osu-7.2-latency-mt"))
    assert (first.setting, first.complete) == (None, True)
    assert second.setting.startswith("Number of Sender threads: 1; ")


@pytest.mark.parametrize(
    ("word", "outcome"),
    [
        ("Pass", "pass"),
        ("passed", "pass"),
        ("skipped", "skipped"),
        ("Fail", "fail"),
        ("failed", "fail"),
    ],
)
@pytest.mark.parametrize("heading", ["Validation", ""])
def test_validation_is_read_in_either_case(heading, word, outcome):
    (table,) = read(osu(heading=f"Latency (us) {heading}").replace("0\n", f"0   {word}\n"))
    assert [row["validation"] for row in table.rows] == [outcome] * 4
    assert table.complete == (outcome != "fail")


def test_failed_validation_shows_in_the_rows_and_in_the_summary():
    text = recorded("osu-7.4-acc-latency-wrong")
    only_rows = re.sub(r"(?m)^FAILED.*\n", "", text)
    only_summary = text.replace("   failed", "   passed")
    for output in (only_rows, only_summary):
        (problem,) = problems(output)
        assert "wrong data" in problem


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (
            osu("Reduce Latency", "Avg Latency(us)", ()) + "4   5.25   2.50   8.00   1000\n",
            {"bytes": 4, "avg_latency_us": 5.25, "min_latency_us": 2.5}
            | {"max_latency_us": 8.0, "iterations": 1000},
        ),
        ("# OSU MPI Barrier Latency Test v7.1\n      1.25\n0\n", {"avg_latency_us": 1.25}),
        (
            "# OSU MPI Barrier Latency Test v5.9\n# Avg Latency(us)   Validation\n      1.25\n",
            {"avg_latency_us": 1.25},
        ),
        (
            osu("Multi Latency", "Avg Latency(us)  P50 Tail Lat(us)", [4]),
            {"bytes": 4, "avg_latency_us": 6.0},
        ),
        (
            osu(heading="Latency (us)  Transmit Size", sizes=()) + "4   1.25   2\n",
            {"bytes": 4, "latency_us": 1.25, "transmit_size": 2},
        ),
    ],
)
def test_headers_that_osu_gets_wrong(text, row):
    (table,) = read(text)
    assert (table.rows, table.complete) == ([row], True)


@pytest.mark.parametrize(
    ("title", "size"),
    [
        ("MPI Latency", 4 * MIB),
        ("MPI-CUDA Bi-Directional Bandwidth", 4 * MIB),
        ("MPI Bandwidth Persistent", 4 * MIB),
        ("MPI Multi-threaded Latency", 4 * MIB),
        ("MPI Multiple Bandwidth / Message Rate", 4 * MIB),
        ("MPI_Put-ROCM Latency", 4 * MIB),
        ("MPI_Get_accumulate latency", 4 * MIB),
        ("MPI Allreduce Latency", MIB),
        ("MPI-CUDA Non-Blocking Broadcast Latency", MIB),
        ("MPI All-to-Allv Personalized Exchange Persistent Latency", MIB),
        ("MPI Neighborhood Alltoall Latency", MIB),
        ("MPI_Fetch_and_op latency", None),
        ("MPI_Compare_and_swap-CUDA latency", None),
        ("MPI Telepathy Latency", None),
        ("NCCL-CUDA Allreduce Latency", None),
    ],
)
def test_the_size_that_osu_reaches_by_default(title, size):
    (table,) = read(osu().replace("MPI Latency", title))
    assert (table.default_largest_size, table.complete) == (size, True)


def test_an_osu_limit_warning_lowers_the_default_size_and_hides_no_row():
    (table,) = read(recorded("osu-7.4-alltoall-limited"))
    assert (table.default_largest_size, table.largest_size) == (MIB // 2, MIB // 2)
    assert (table.rows[0], table.complete) == ({"bytes": 1, "avg_latency_us": 52.03}, True)


def test_labels_within_a_row():
    (table,) = read(recorded("osu-7.4-allreduce-labelled"))
    assert figures([table])[-2:] == [[32, 54.60, 41.59, 67.62, 2], [64, 73.47, 70.32, 76.62, 2]]


@pytest.mark.parametrize("label", ["", "[0] ", "0: ", "[1,0]<stdout>:"])
@pytest.mark.parametrize("name", RUNS)
def test_lost_newlines_change_nothing(name, label):
    text = recorded(name)
    *lines, before_last, last = (label + line for line in text.splitlines())
    # IMB-MT needs its empty last line.
    end = f"{before_last}\n{last}\n" if name == "imb-mt" else f"{before_last}{last}\n"
    expected = contents(text)
    assert contents("".join(lines) + end) == expected
    for lost in range(5):
        joined = "".join(line + "\n" * (n % 5 != lost) for n, line in enumerate(lines))
        assert contents(joined + end) == expected


@pytest.mark.parametrize("clean", [imb(), osu()], ids=["imb", "osu"])
@pytest.mark.parametrize(
    "join",
    [
        lambda text: text.replace("\n", " "),
        lambda text: re.sub(r"(?<=\d\d)\n(?= *\d)", " ", re.sub(" +", " ", text)),
        lambda text: text.replace("18.00\n", "18.00\nUCX WARN retry 7"),
        lambda text: text.replace("18.00\n", "18.00UCX WARN retry"),
        lambda text: text.replace("18.00\n", "18.0015 more processes have sent help\n"),
        lambda text: text.replace("\n", "\nwarning: no newline", 3),
    ],
)
def test_rows_that_share_a_line_with_anything(clean, join):
    (table,) = read(join(clean))
    assert (figures([table]), table.complete) == (printed_figures(clean), True)


def test_a_build_with_more_decimals_is_not_taken_for_joined_rows():
    (table,) = read(osu(sizes=()) + "1    0.2122    0.214\n4    0.228\n8    0.231\n")
    assert (figures([table]), table.complete) == (
        [[1, 0.212], [2, 0.214], [4, 0.228], [8, 0.231]],
        True,
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1    0.212", "missing or extra"),
        ("1    0.212    0.224    ", "missing or extra"),
        ("1    0.21\n2    4    0.23\n", "cut short"),
        ("4    0.21 2    0.22\n", "missing or extra"),
        ("1    0.21\n2    0.22    0.23\n", "missing or extra"),
        ("1    0.21\n2    0.22   Fail\n", "missing or extra"),
        ("1    0.21\n2    UCX WARN slow\n    0.22\n", "cut short"),
        ("1    0.21\n2UCX WARN slow\n    0.22\n", "split a row"),
        ("UCX WARN retry 71    0.21\n2    0.22\n", "run together"),
        ("1    0.21\n2    0.22Segmentation fault\n", "was terminated"),
        ("1    0.21\n2    0.22[1] UCX ERROR timeout\n", "end at an error"),
        ("1    0.2", "cut short"),
        ("".join(f"{n}    0.21 " for n in range(1, 900)), "too long"),
    ],
    ids=range(13),
)
def test_rows_that_cannot_be_separated_fail(rows, message):
    assert message in problems(osu(sizes=()) + rows)[0]


@pytest.mark.parametrize(
    "line",
    [
        '+ grep "# OSU MPI Latency Test v7.4" out',
        "## OSU MPI Latency Test",
        "Size of the job: 2",
        "# Synchronization is done",
    ],
)
def test_a_mention_of_a_heading_starts_no_table(line):
    assert contents(f"{osu()}{line}\n") == contents(osu())


@pytest.mark.parametrize(
    "part",
    [osu(), osu().replace("\n", ""), imb(), imb(end=""), imb("BcastMT", end="\n"), imb() + osu()],
    ids=["osu", "one line", "imb runs", "imb tables", "imb-mt", "both"],
)
def test_time_is_linear_in_the_number_of_tables(part):
    def seconds(copies):
        start = time.process_time()
        assert len(read(part * copies)) >= copies
        return time.process_time() - start

    assert seconds(2000) < 3 * 10 * seconds(200)
