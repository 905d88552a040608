"""Trees of 20,000 files, each with three findings that are like no others."""

import cProfile
import pstats
from functools import cache
from itertools import product

import pytest

from auditor.report.findings import groups
from tests.report import documents
from tests.report.renderers import RENDERERS
from tests.support.pages import Page

FILES = 20_000
MAKERS = {
    "audit": documents.audit,
    "store": lambda files: documents.store(installs=100, files=files // 100),
    "diff": documents.diff,
    "signoff": documents.signoff,
}
BOUNDS = {"html": 5_000_000, "markdown": 65_536, "junit": 5_000_000, "terminal": 20_000}


@pytest.fixture(scope="module", params=MAKERS)
def large(request):
    """Its kind, and what shows it in a given form."""
    document = MAKERS[request.param](FILES)
    return request.param, cache(lambda form: RENDERERS[request.param][form](document))


def test_each_form_keeps_its_bound_and_the_rarest_error(large):
    kind, shown = large
    for form in BOUNDS.keys() & RENDERERS[kind]:
        assert len(shown(form).encode()) < BOUNDS[form], form
        assert "exec-stack" in shown(form), form
        assert "more" in shown(form), form


def test_the_page_says_what_it_left_out(large):
    _, shown = large
    text = Page(shown("html")).text
    assert "Mend stack." in text
    assert "more findings, which the JSON has." in text


@pytest.mark.parametrize("kind", ["audit", "diff", "signoff"])
def test_the_work_grows_no_faster_than_the_files(kind):
    """Counted in calls, which a busy machine does not change."""

    def calls(files):
        document = MAKERS[kind](files)
        with cProfile.Profile() as profile:
            for render in RENDERERS[kind].values():
                render(document)
        return pstats.Stats(profile).total_calls

    assert calls(800) < 4.2 * calls(200)


def test_a_tree_of_even_directories_and_long_names_keeps_the_bound():
    """It has the most tiles that can be seen."""
    names = [f"{n:0>80}" for n in range(27)]
    files = [documents.binary("/".join(path), 10_000) for path in product(names, repeat=3)]
    html = RENDERERS["audit"]["html"](documents.audit().model_copy(update={"files": files}))
    assert len(html.encode()) < BOUNDS["html"]


def test_the_gravest_get_the_room_and_every_rule_a_place():
    found = groups(documents.findings(100)[::-1], room=150)
    assert [(group.label, len(group.shown), group.left_out) for group in found] == [
        ("error", 1, 0),
        ("error", 100, 0),
        ("error", 1, 0),
        ("warning", 52, 48),
        ("note", 1, 99),
        ("waived warning", 1, 0),
    ]


def test_a_comment_shows_fewer_of_each_rule_before_it_drops_one():
    rules = [f"rule-{n}" for n in range(60)]
    found = [documents.finding(r, "error", "a", f"{n:0200}") for r in rules for n in range(20)]
    text = RENDERERS["audit"]["markdown"](documents.audit().model_copy(update={"findings": found}))
    assert len(text) < BOUNDS["markdown"]
    assert all(f"`{rule}`" in text for rule in rules)
    assert "Checks: " in text


def test_a_comment_on_very_many_variants_is_cut_and_says_so():
    text = RENDERERS["signoff"]["markdown"](documents.signoff(variants=600))
    assert len(text) < BOUNDS["markdown"]
    assert text.endswith("The JSON has the rest.\n")


def test_a_small_change_to_linking_is_not_lost_among_larger_ones():
    diff = documents.diff(300)
    for file in diff.files[:-1]:
        file.facts, file.needed.added, file.exports.removed = [], [], []
    assert "liba.so.2" in RENDERERS["diff"]["html"](diff)
