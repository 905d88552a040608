"""Trees of 20,000 files, each with three findings that are all distinct."""

import cProfile
import pstats
import re
from functools import cache
from itertools import product

import pytest

from auditor.report.charts import trends
from auditor.report.findings import group_findings
from auditor.report.templating import template
from tests.report import documents
from tests.report.renderers import RENDERERS
from tests.support.pages import Page

FILES = 20_000
FACTORIES = {
    "audit": documents.audit,
    "store": lambda files: documents.store(installs=100, files=files // 100),
    "diff": documents.diff,
    "signoff": documents.signoff,
}
MAX_SIZES = {"html": 5_000_000, "markdown": 65_536, "junit": 5_000_000, "terminal": 25_000}


@pytest.fixture(scope="module", params=FACTORIES)
def large(request):
    """Return a large document's kind, and a function that renders it in a given format."""
    document = FACTORIES[request.param](FILES)
    return request.param, cache(lambda format_name: RENDERERS[request.param][format_name](document))


def test_each_format_keeps_its_size_limit_and_the_rarest_error(large):
    kind, render = large
    for format_name in MAX_SIZES.keys() & RENDERERS[kind]:
        assert len(render(format_name).encode()) < MAX_SIZES[format_name], format_name
        assert "exec-stack" in render(format_name), format_name
        assert "more" in render(format_name), format_name


def test_the_page_says_what_it_left_out(large):
    _, render = large
    text = Page(render("html")).text
    assert "Repair stack." in text
    assert "more findings in the JSON report." in text


@pytest.mark.parametrize("kind", ["audit", "diff", "signoff"])
def test_the_work_grows_no_faster_than_the_files(kind):
    """Work is counted in function calls, which do not vary with the load on the machine."""

    def calls(files):
        document = FACTORIES[kind](files)
        with cProfile.Profile() as profile:
            for render in RENDERERS[kind].values():
                render(document)
        return pstats.Stats(profile).total_calls

    assert calls(800) < 4.2 * calls(200)


def test_a_tree_of_even_directories_and_long_names_keeps_the_size_limit():
    """Directories of equal size give the largest number of visible tiles."""
    names = [f"{n:0>80}" for n in range(27)]
    files = [documents.binary("/".join(path), 10_000) for path in product(names, repeat=3)]
    html = RENDERERS["audit"]["html"](documents.audit().model_copy(update={"files": files}))
    assert len(html.encode()) < MAX_SIZES["html"]


def test_the_most_severe_findings_get_the_space_and_every_rule_is_render():
    groups = group_findings(documents.findings(100)[::-1], extra=150)
    assert [(group.label, len(group.shown), group.omitted) for group in groups] == [
        ("error", 1, 0),
        ("error", 100, 0),
        ("error", 1, 0),
        ("warning", 52, 48),
        ("note", 1, 99),
        ("waived warning", 1, 0),
    ]


def test_a_comment_shows_fewer_of_each_rule_before_it_drops_one():
    rules = [f"rule-{n}" for n in range(60)]
    findings = [documents.finding(r, "error", "a", f"{n:0200}") for r in rules for n in range(20)]
    text = RENDERERS["audit"]["markdown"](
        documents.audit().model_copy(update={"findings": findings})
    )
    assert len(text) < MAX_SIZES["markdown"]
    assert all(f"`{rule}`" in text for rule in rules)
    assert "Checks: " in text


def test_a_comment_on_very_many_variants_is_cut_and_says_so():
    text = RENDERERS["signoff"]["markdown"](documents.signoff(variants=600))
    assert len(text) < MAX_SIZES["markdown"]
    assert text.endswith("The rest is in the JSON report.\n")


def test_a_small_change_to_linking_is_not_lost_among_larger_ones():
    diff = documents.diff(300)
    for file in diff.files[:-1]:
        file.facts, file.needed.added, file.exports.removed = [], [], []
    assert "liba.so.2" in RENDERERS["diff"]["html"](diff)


def test_a_trend_over_years_draws_every_night_and_marks_only_the_failure(tmp_path):
    saved = documents.history(tmp_path, nights=1)
    passed, failed = (saved.result("2026-03-01", cell) for cell in ("cpu-ucx", "cuda11.2"))
    history = [(f"night{n}", passed) for n in range(999)] + [("last", failed)]
    html = template("chart.html.j2").module.line_chart(trends(history)[0], "trend")
    points = re.search(r'<polyline [^>]*points="(.*?)"', html)[1].split()
    assert (len(set(points)), points[0], points[-1]) == (1000, "0.0,97.5", "100.0,0.0")
    assert re.findall("<title>(.*?)</title>", html) == ["last: 400.0 MB"]
