"""Pass hostile text in every field of every document through every renderer."""

import json
import os
import re
from xml.etree import ElementTree

import pytest

from auditor.report import night
from auditor.workflows.matrix.site import update_site
from tests.report import documents
from tests.report.renderers import RENDERERS, kinds_with, on_screen
from tests.support import formats
from tests.support.binaries import library
from tests.support.pages import Page

MARKUP = "\"'><img src=x></script>]]>[/b]\\[a](b)*c*`d`{0}{{7*7}}:smile:"
CONTROLS = "\x00\x1b[2J\r\x9b\u202e\u2066\u200b\u2028\ufffe"
NOT_UTF_8 = os.fsdecode(b"\xff")
HOSTILE = f"{MARKUP}{CONTROLS}{NOT_UTF_8}\n# PASS"
ESCAPES = r"\u202e\u2066\u200b"


def rendered(kind, format_name, text=HOSTILE):
    return RENDERERS[kind][format_name](documents.with_text(getattr(documents, kind)(), text))


def unprintable(text):
    return {char for char in text if not char.isprintable()} - {"\n"}


@pytest.mark.parametrize("kind", kinds_with("html"))
def test_html(kind):
    html = rendered(kind, "html")
    page = Page(html)
    assert (page.tags.count("img"), page.tags.count("script")) == (0, 1)
    assert (MARKUP in page.text, ESCAPES in page.text) == (True, True)
    assert not unprintable(html)


@pytest.mark.parametrize("kind", kinds_with("terminal"))
def test_terminal(kind):
    screen = rendered(kind, "terminal")
    assert MARKUP.replace(" ", "") in "".join(screen.split())
    assert not unprintable(screen)
    # A line may wrap there, but the name's own line break must be spelt out.
    assert r"\udcff\n#" in screen
    assert r"\udcff#" not in "".join(screen.split())


@pytest.mark.parametrize("kind", kinds_with("markdown"))
def test_markdown(kind, write):
    text = rendered(kind, "markdown")
    page = formats.markdown(write(text, "out.md"))
    assert not {"img", "a", "em", "h1", "script"} & set(page.tags)
    assert (MARKUP in page.text, ESCAPES in page.text) == (True, True)
    assert not unprintable(text)


@pytest.mark.parametrize("kind", kinds_with("junit"))
def test_junit(kind):
    text = rendered(kind, "junit")
    failures = ElementTree.fromstring(text.encode()).findall(".//failure")
    assert any(MARKUP in failure.text and ESCAPES in failure.text for failure in failures)
    assert not unprintable(text)


@pytest.mark.parametrize("kind", kinds_with("sarif"))
def test_sarif(kind):
    results = json.loads(rendered(kind, "sarif"))["runs"][0]["results"]
    for result in results:
        message = result["message"]["text"]
        assert r"\[/b\]\\\[a\](b)*c*`d`{{0}}" in message
        assert message.isprintable()
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        assert re.fullmatch(r"[\w/.%~-]+", uri, re.ASCII)
    assert results


def test_nights(tmp_path):
    history = documents.history(tmp_path, edit=lambda r: documents.with_text(r, MARKUP + CONTROLS))
    screen = on_screen(night.render_terminal(update_site(history)[-1], {}))
    assert (ESCAPES in "".join(screen.split()), unprintable(screen)) == (True, set())
    assert MARKUP in Page((tmp_path / "index.html").read_text()).text
    for html in (path.read_text() for path in tmp_path.rglob("*.html")):
        assert not {"img", "script"} & set(Page(html).tags) | unprintable(html)


@pytest.mark.parametrize(
    ("kind", "format_name"),
    [
        (kind, format_name)
        for kind, format_names in RENDERERS.items()
        for format_name in format_names
        # Like the JSON, an SBOM must name files exactly.
        if format_name != "sbom"
    ],
)
def test_a_very_long_name_loses_its_middle(kind, format_name):
    text = rendered(kind, format_name, "x" * 20_000)
    if format_name == "sarif":
        text = " ".join(r["message"]["text"] for r in json.loads(text)["runs"][0]["results"])
    assert "x…x" in "".join(text.split())
    assert "x" * 4000 not in "".join(text.split())


def test_a_real_file_whose_name_is_not_utf_8(mpiaudit, tmp_path):
    library(tmp_path / f"mpi{NOT_UTF_8}/lib{NOT_UTF_8}\u202e\n.so", "-Wl,-z,execstack")
    format_names = ("html", "markdown", "junit", "sarif")
    outcome = mpiaudit(
        "audit",
        f"mpi{NOT_UTF_8}",
        *(f"--{format_name}=out.{format_name}" for format_name in format_names),
    )
    assert (outcome.code, r"lib\xff\u202e\n.so" in outcome.out) == (1, True)
    for format_name in format_names:
        assert not unprintable((tmp_path / f"out.{format_name}").read_text())
