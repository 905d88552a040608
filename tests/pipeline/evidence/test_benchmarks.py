import json

import pytest

from tests.support.binaries import compile_c
from tests.support.pages import Page
from tests.support.results import FINISHED, imb, osu, recorded
from tests.support.waivers import waiver, waiver_file

TITLE = "#    Intel(R) MPI Benchmarks 2021.7, MPI-1 part\n"


def prefix_lines(text, label):
    return "".join(f"{label}{line}" for line in text.splitlines(keepends=True))


def test_blocks_are_tables(evidence):
    text = TITLE + imb(end="") + imb(ranks=4, end="") + imb("Bcast") + osu()
    outcome = evidence(text)
    tables = [(t["kind"], t["name"], t["processes"], len(t["rows"])) for t in outcome.results]
    assert tables == [
        ("imb", "Allreduce", 2, 5),
        ("imb", "Allreduce", 4, 5),
        ("imb", "Bcast", 2, 5),
        ("osu", "Latency", None, 4),
    ]
    assert outcome.results[3]["rows"][0] == {"bytes": 4, "latency_us": 6.0}
    assert (outcome.code, outcome.findings) == (0, [])


@pytest.mark.parametrize("clean", [imb(), osu()], ids=["imb", "osu"])
@pytest.mark.parametrize(
    "pasted",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: prefix_lines(text, "[0] "),
        lambda text: prefix_lines(text, "[0] ").replace(" \n", " [0] \n").replace("10.", "1[0] 0."),
        lambda text: prefix_lines(text, " 0: "),
        lambda text: prefix_lines(text, "[1,0]<stdout>:"),
        lambda text: prefix_lines(text, "> "),
        lambda text: prefix_lines(text, "2026-03-01T02:00:11.1234567Z "),
        lambda text: text.replace("  ", "\N{NO-BREAK SPACE} "),
        lambda text: text.replace("    ", " "),
        lambda text: f"$ mpiexec -n 2 ./run\nWarning: 1 2 3\n```\n{text}```\nAny ideas?",
        lambda text: text.replace("10.00\n", "10.00\n[node:7] UCX  ERROR no active messages\n"),
        lambda text: text.replace("10.00\n", "10.00unpack: 2 bytes left\n"),
        lambda text: text.replace("10.00\n", "10.00\n15 more processes have sent help message\n"),
        lambda text: text.replace("10.00\n", "\x1b[31m10.00\x1b[0m\n"),
        lambda text: text.partition("\n")[2],
        lambda text: prefix_lines(text, "[2026-03-01T02:00:11.123Z] "),
        lambda text: f"{text}0\n3 passed, 0 failed\n# OSU MPI Init Test v7.4\nnprocs: 2\n",
        lambda text: f"{text}   400   500  4.000000  9.000000  5.000000 50.000000\n",
        str.rstrip,
    ],
)
def test_pasted_output_gives_the_same_rows(evidence, clean, pasted):
    (expected,), outcome = evidence(clean).results, evidence(pasted(clean))
    assert [(t["rows"], t["complete"]) for t in outcome.results] == [(expected["rows"], True)]
    assert outcome.results[0]["name"] in (expected["name"], "OSU")


def test_an_error_among_the_rows_of_a_finished_run_is_shown(evidence):
    outcome = evidence(imb().replace("10.00\n", "10.00\nUCX ERROR retrying\n"))
    assert (outcome.code, "UCX ERROR retrying" in outcome.err) == (0, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (imb(end=""), "stops after 32 bytes"),
        (imb(end="") + TITLE + imb(), "never reaches MPI_Finalize"),
        (imb(end="unpack: no room\n") + imb("Bcast", sizes=[4]), "stop early, at 32 bytes"),
        (TITLE + "# Maximum message length in bytes:   64\n" + imb(), "stop early"),
        (imb() + "Segmentation fault\n", "was terminated"),
        (osu() + "".join(f"UCX WARN {n}\n" for n in range(30)) + "UCX ERROR", "an error"),
        (osu() + "job.sh: line 9: 41233 Killed   mpiexec ./osu_latency\n", "was terminated"),
        (osu().partition("\n")[2] + "UCX ERROR\n" + osu().partition("\n")[2], "an error"),
        (TITLE, "never reaches MPI_Finalize"),
        (imb(sizes=()), "no rows"),
        (imb(end=f"  64 time-out.; Time limit is over\n{FINISHED}"), "64 bytes says time-out"),
        (imb(end=f"  64 out-of-mem.; needed X= 2.0 GB\n{FINISHED}"), "out-of-mem"),
        (imb(end=f"  64 1000 3.1\n{FINISHED}"), "cut short"),
        (imb(end=f"  64 1000 nan nan nan\n{FINISHED}"), "non-numeric"),
        (imb(end=f"1: Error Allreduce,size = 8,sample #0\n{FINISHED}"), "wrong data"),
        (
            imb(sizes=(), end=f"4 1000 1.00 1.00 1.00 0.25\n{FINISHED}").replace(
                "t_avg[usec]", "t_avg[usec] defects"
            ),
            "defects: 0.25",
        ),
        (osu(sizes=()), "no rows"),
        (osu() + "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n", "was terminated"),
        (osu() + "slurmstepd: error: *** STEP 1.0 CANCELLED AT 2026-03-01 ***\n", "was terminated"),
        (osu() + "[1] ib_mlx5_log.c:171 UCX ERROR Transport retry count exceeded\n", "an error"),
        (osu() + "64", "cut short"),
        (osu()[:-2], "cut short"),
        (osu(sizes=(4, 8, 16, 64, 128)), "32 bytes is missing"),
        (osu(heading="Avg Latency(us)  Validation", sizes=()) + "4 1.5 Pass\n8 1.5 Fail", "wrong"),
    ],
)
def test_a_failed_run_is_not_mistaken_for_a_shorter_one(evidence, text, message):
    outcome = evidence(text)
    (finding,) = outcome.json["findings"]
    assert (outcome.code, finding["rule"], outcome.results[0]["complete"]) == (
        1,
        "benchmark-incomplete",
        False,
    )
    assert message in finding["message"]


def test_one_sided_modes_are_distinguished(evidence):
    head, rows = imb("Unidir_Put", end="").rsplit("#---------\n", 1)
    text = f"{head}#    MODE: AGGREGATE \n{rows}#    MODE: NON-AGGREGATE \n{rows}{FINISHED}"
    tables = [(t["setting"], t["processes"], t["complete"]) for t in evidence(text).results]
    assert tables == [("aggregate", 2, True), ("non-aggregate", 2, True)]


@pytest.mark.parametrize(
    ("now", "before", "options", "slower"),
    [
        (imb(factor=1.09), imb(), [], 0),
        (imb(factor=1.2), imb(), [], 5),
        (imb(factor=0.5), imb(), [], 0),
        (imb(factor=1.2), imb(), ["--tolerance=25%"], 0),
        (imb(sizes=[0], factor=0.04), imb(sizes=[0], factor=0.035), [], 0),
        (imb(ranks=4, factor=3, end="") + imb(), imb(end="") + imb(ranks=4, factor=3), [], 0),
        (osu("Bandwidth", "Bandwidth (MB/s)", factor=0.8), osu("Bandwidth", "MB/s"), [], 4),
        (osu("Bandwidth", "Bandwidth (MB/s)", factor=2), osu("Bandwidth", "MB/s"), [], 0),
    ],
)
def test_a_run_is_compared_with_a_baseline(evidence, now, before, options, slower):
    outcome = evidence(now, *options, baseline=before)
    assert [rule for rule, _ in outcome.findings] == ["benchmark-regression"] * slower
    assert outcome.checks["benchmark-regression"] == ("failed" if slower else "passed")


def test_a_baseline_that_does_not_match_is_unknown(evidence):
    assert evidence(imb(), baseline=imb("Bcast")).checks["benchmark-regression"] == "unknown"
    both = imb("Bcast") + imb()
    assert evidence(imb(), baseline=both).checks["benchmark-regression"] == "unknown"
    refused = evidence(imb(), baseline=imb(end=""))
    assert (refused.code, "that run failed" in refused.err) == (2, True)


def test_the_baseline_shows_that_osu_was_killed(evidence):
    outcome = evidence(osu(sizes=(4, 8)), baseline=osu())
    assert outcome.findings == [("benchmark-incomplete", "Latency")]


def test_saved_evidence_is_a_baseline(evidence):
    assert evidence(imb(factor=2), baseline=evidence(imb()).out).code == 1


def test_a_waiver_covers_one_size(evidence, write):
    regression = waiver("benchmark-regression", "run.txt", "Allreduce, 2 ranks at 4 bytes")
    waivers = write(
        waiver_file(regression, waiver("exec-stack", "lib/libmpi.so", "stack")), "w.yaml"
    )
    outcome = evidence(imb(sizes=[4], factor=2), "--waivers", waivers, baseline=imb(sizes=[4]))
    assert (outcome.code, [f["waived"] for f in outcome.json["findings"]]) == (0, [True])
    assert evidence(imb(factor=2), "--waivers", waivers, baseline=imb()).code == 1


@pytest.mark.parametrize(("flags", "status"), [("-O2 -O0", "failed"), ("-O2", "passed")])
def test_the_benchmarks_own_optimisation(evidence, tmp_path, flags, status):
    binary = compile_c(tmp_path / "IMB-MPI1", "-g", *flags.split(), source="int main(void) {}")
    outcome = evidence(imb(), "--binary", binary, "--html=page.html")
    assert (outcome.code, outcome.checks["unoptimized"]) == (0, status)
    is_shown = "these figures include that" in (tmp_path / "page.html").read_text()
    assert is_shown == (status == "failed")


def test_the_page_plots_both_runs_and_keeps_text_as_text(evidence, tmp_path):
    text = osu("<script>x</script>") + osu("Bandwidth", "Bandwidth (MB/s)")
    evidence(text, "--html=page.html", baseline=text)
    html = (tmp_path / "page.html").read_text()
    page = Page(html)
    assert (page.tags.count("figure"), page.tags.count("circle")) == (2, 8)
    assert "<script>x</script>" in page.text
    assert html.count('<polyline class="other-line"') == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "contains no results"),
        (osu().encode("utf-16"), "not UTF-8"),
        ("{}", "is not a result saved by"),
    ],
)
def test_other_files_are_refused(evidence, content, message):
    outcome = evidence(content)
    assert (outcome.code, message in outcome.err) == (2, True)


def test_a_report_never_replaces_its_input(evidence, tmp_path):
    assert evidence(imb(), "--html=run.txt").code == 2
    assert (tmp_path / "run.txt").read_text() == imb()


def test_a_run_that_ends_in_a_librarys_messages_failed(evidence):
    outcome = evidence(imb(end="ytes left\n" + "unpack: 2 bytes left\n" * 50))
    (table,) = outcome.results
    assert (outcome.code, table["complete"], len(table["rows"])) == (1, False, 5)
    assert (table["rows"][-1]["bytes"], table["rows"][-1]["t_avg_usec"]) == (32, 34.0)
    assert [line["text"] for line in table["messages"]] == ["ytes left", "unpack: 2 bytes left"]


def test_a_launchers_chatter_above_a_table_is_not_part_of_it(evidence):
    chatter = "[0] MPI startup(): Rank  Pid   Node name\n[0] MPI startup(): 0     4100  n1\n"
    outcome = evidence(chatter + osu(sizes=(4, 8)))
    (table,) = outcome.results
    assert (outcome.code, table["messages"]) == (0, [])
    assert table["rows"] == [{"bytes": 4, "latency_us": 6.0}, {"bytes": 8, "latency_us": 10.0}]


@pytest.mark.parametrize("name", ["imb-rma", "imb-mt", "imb-p2p", "osu-7.2-mbw-mr"])
def test_a_real_run_passes_against_what_was_saved_of_it(evidence, name):
    first = evidence(recorded(name))
    second = evidence(recorded(name), baseline=first.out)
    assert (first.code, second.code, second.findings) == (0, 0, [])
    assert second.checks["benchmark-regression"] == "passed"


def test_imb_mt_with_its_last_empty_line_trimmed(evidence):
    text = recorded("imb-mt")
    assert evidence(text.rstrip()).checks["benchmark-incomplete"] == "passed"
    first = text[: text.index("39488\n") + 6]
    assert evidence(first).checks["benchmark-incomplete"] == "unknown"
    assert evidence(first, baseline=f"{first}\n").checks["benchmark-incomplete"] == "passed"
    assert evidence(first.rsplit("\n", 2)[0], baseline=f"{first}\n").code == 1


def test_a_run_of_skipped_benchmarks_does_not_pass(evidence):
    skipped = "# !! Benchmark Stencil2D is invalid for 2 processes !!\n"
    outcome = evidence(imb() + TITLE + skipped + FINISHED)
    assert (outcome.code, outcome.findings) == (1, [("benchmark-incomplete", "Stencil2D, 2 ranks")])


def test_a_fall_in_bandwidth_shows_in_every_datatype_of_osu_7_2(evidence):
    now = recorded("osu-7.2-bw")
    outcome = evidence(now.replace("3.72", "1.00"), baseline=now)
    slower = "Bandwidth, Datatype: MPI_INT at 16 bytes"
    assert outcome.findings == [("benchmark-regression", slower)]


def test_device_buffers_are_not_compared_with_host_buffers(evidence):
    def put(memory, factor):
        buffers = f"# Rank 0 Memory on {memory} and Rank 1 Memory on {memory}\n"
        return osu("Put", factor=factor).replace("# Size", f"{buffers}# Size")

    outcome = evidence(put("DEVICE (D)", 20), baseline=put("HOST (H)", 1))
    assert (outcome.findings, outcome.checks["benchmark-regression"]) == ([], "unknown")
    assert evidence(put("DEVICE (D)", 20), baseline=put("DEVICE (D)", 1)).code == 1


def test_the_date_and_machine_are_saved_and_may_be_absent(evidence):
    saved = evidence(recorded("imb-p2p") + osu()).json
    fields = ("started", "machine", "default_largest_size", "skipped")

    def values(document):
        return [[result[key] for key in fields] for result in document["results"]]

    assert values(saved)[0] == ["2026-12-29T06:50:44", "x86_64", None, False]
    assert values(saved)[-1] == [None, None, 4_194_304, False]
    assert values(evidence(json.dumps(saved)).json) == values(saved)
    older = evidence(imb()).json
    older["results"] = [{k: v for k, v in older["results"][0].items() if k not in fields}]
    assert values(evidence(json.dumps(older)).json) == [[None, None, None, False]]
