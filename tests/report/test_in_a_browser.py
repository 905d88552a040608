import sys
from itertools import product
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from auditor.report.html import render_html
from tests.report import documents
from tests.support.binaries import run

FIND_PROBLEMS = Path(__file__).with_name("legibility.js").read_text()
# The text that each kind of page must show in its header.
HEADER_TEXT = {
    "audit": "Fix Repair /build/0.",
    "store": "Do not ship 2 of 2 installs",
    "forecast": "Do not build it as it is.",
    "diff": "Do not ship",
    "evidence": "Do not ship",
    "signoff": "Fix Repair size.",
    "matrix": "1 did not build, 1 failed",
    "night": "1 did not build, 1 failed",
    "cell": "size-regression in lib/libmpi.so.12",
}
DESKTOP, PHONE, A4 = (1280, 720), (360, 640), (718, 1047)
DISPLAYS = [
    *product((DESKTOP, PHONE), ["screen"], ("light", "dark"), ["none"]),
    (A4, "print", "dark", "none"),
    (DESKTOP, "screen", "dark", "active"),
]
EXPAND_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"


def resize(page, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))


@pytest.mark.parametrize("kind", HEADER_TEXT)
def test_every_page_is_legible_at_every_size_and_colour_scheme(visit, pages, kind):
    page = visit(pages[kind])
    page.evaluate(EXPAND_ALL)
    expect(page.locator("header")).to_contain_text(HEADER_TEXT[kind])
    for size, media, scheme, forced in DISPLAYS:
        resize(page, size)
        page.emulate_media(media=media, color_scheme=scheme, forced_colors=forced)
        assert page.evaluate(FIND_PROBLEMS) == [], (size, media, scheme, forced)
        header = page.locator("header").bounding_box()
        assert header["y"] + header["height"] < size[1]


@pytest.mark.parametrize("kind", HEADER_TEXT)
def test_long_names_do_not_widen_the_page_on_a_phone(visit, pages, kind):
    page = visit(pages[f"{kind}-long"])
    resize(page, PHONE)
    page.evaluate(EXPAND_ALL)
    assert page.evaluate(FIND_PROBLEMS) == []


@pytest.mark.parametrize("kind", HEADER_TEXT)
def test_without_script_only_the_controls_are_missing(visit, scriptless_tab, pages, kind):
    page = visit(pages[kind])
    page.add_style_tag(content=".control { display: none }")
    scriptless_tab.goto(pages[kind])
    assert scriptless_tab.locator("button, input, select").filter(visible=True).count() == 0
    assert scriptless_tab.inner_text("body") == page.inner_text("body")


def test_the_content_security_policy_blocks_other_scripts(scripted_tab, write):
    html = render_html(documents.audit()).replace("</body>", "<script>ran = 1</script></body>")
    scripted_tab.goto(write(html, "tampered.html").as_uri())
    assert scripted_tab.evaluate("[window.ran, typeof zoom]") == [None, "function"]


@pytest.fixture
def page(visit, pages):
    return visit(pages["audit"])


def crumbs(page):
    return page.get_by_role("navigation", name="Path in the install")


def tile(page, label):
    return page.locator(".view:visible .tile > span").filter(has_text=label)


def test_the_mouse_zooms_to_sections_and_components_and_back(page):
    tile(page, "lib/").click()
    tile(page, "libmpi.so.12").click()
    expect(crumbs(page)).to_have_text("Install › lib/ › libmpi.so.12 100.0 MB")  # noqa: RUF001
    expect(tile(page, "__nv_relfatbin")).to_have_text("__nv_relfatbin 10.0 MB")
    page.get_by_role("button", name="Components").click()
    expect(tile(page, "yaksa")).to_have_text("yaksa 85.0 MB")
    crumbs(page).get_by_role("button", name="Install").click()
    expect(tile(page, "include/")).to_be_visible()


def test_the_keyboard_zooms_and_keeps_its_place(page):
    directory = page.get_by_role("button", name="Open lib/")
    directory.focus()
    for key in ("Enter", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    expect(crumbs(page)).to_contain_text("libmpi.so.12")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Open libmpi.so.12")).to_be_focused()
    page.keyboard.press("Escape")
    expect(directory).to_be_focused()


def test_each_install_of_a_store_has_its_own_map_and_filter(visit, pages):
    first, second = visit(pages["store"]).locator(".install").all()
    tile(second, "lib/").click()
    second.get_by_label("Search").fill("stack")
    expect(crumbs(second)).to_contain_text("lib/")
    expect(second.get_by_role("status")).to_contain_text("1 of 12")
    expect(crumbs(first)).not_to_contain_text("lib/")
    expect(first.get_by_role("status")).to_contain_text("12 of 12")


def test_each_architecture_has_one_bar_to_scale_even_on_a_phone(page):
    resize(page, PHONE)
    sm_70, sm_80 = (bar.bounding_box()["width"] for bar in page.locator(".archs i").all())
    assert sm_80 > 50
    assert sm_70 / sm_80 == pytest.approx(20 / (30 + 10), abs=0.01)


@pytest.mark.parametrize(
    ("fields", "matching"),
    [
        ({"severity": "note"}, 3),
        ({"rule": "rpath-stubs"}, 4),
        ({"rule": "rpath-stubs", "waived": "no"}, 3),
        ({"waived": "yes"}, 1),
        ({"text": "LIBPLUGIN1.so"}, 3),
        ({"text": "libplugin2 repair", "severity": "error"}, 2),
        ({"text": "known upstream"}, 1),
        ({"text": "copy"}, 0),
        ({"text": "<b>.*"}, 0),
    ],
)
def test_findings_filter(page, fields, matching):
    for name, value in fields.items():
        field = page.locator(f"[name={name}]")
        field.fill(value) if name == "text" else field.select_option(value)
    expect(page.get_by_role("status")).to_have_text(f"Showing {matching} of 12 findings.")
    assert page.locator("[data-row]:visible").count() == matching
    assert page.get_by_text("No finding matches.").is_visible() == (not matching)
    assert bool(page.locator("article:visible").count()) == bool(matching)


def test_clearing_the_filter_or_following_a_link_shows_all_again(page):
    for undo in (page.get_by_role("button", name="Clear"), page.locator(".blockers a").last):
        page.get_by_label("Search").fill("nothing")
        page.keyboard.press("Enter")
        undo.click()
        expect(page.get_by_role("status")).to_contain_text("12 of 12")
    expect(page.locator("#error-exec-stack")).to_be_in_viewport()


def test_printing_expands_findings_and_shows_that_a_filter_is_active(page):
    page.emulate_media(media="print")
    assert page.locator("[data-row]:visible").count() == 12
    assert page.locator("button:visible").count() == 0
    expect(page.get_by_text("of 12 findings")).to_be_hidden()
    page.emulate_media(media="screen")
    page.get_by_label("Search").fill("stack")
    page.emulate_media(media="print")
    expect(page.get_by_text("of 12 findings")).to_be_visible()


@pytest.mark.parametrize(
    ("has_clipboard_api", "title", "copied"),
    [
        (True, "the variant file", "gpu: {compress: true, archs: [sm_80]}"),
        (False, "this fix", "Repair size."),
    ],
)
def test_a_remedy_is_copied(page, has_clipboard_api, title, copied):
    if not has_clipboard_api:
        page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_text("The whole variant").first.click()
    button = page.get_by_title(f"Copy {title}").first
    button.click()
    expect(button).to_have_text("Copied")
    search = page.get_by_label("Search")
    search.press("Control+V")
    expect(search).to_have_value(copied)


def test_the_picture_for_the_readme_is_small(write, tmp_path):
    report = write(render_html(documents.audit()), "report.html")
    script = Path(__file__).parents[2] / "scripts/screenshot.py"
    run(sys.executable, script, report, tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.width < picture.height < 2 * picture.width
    assert (tmp_path / "a.png").stat().st_size < 200_000


def test_escape_zooms_out_after_a_click_elsewhere(page):
    tile(page, "lib/").click()
    page.locator("footer").click()
    page.keyboard.press("Escape")
    expect(tile(page, "include/")).to_be_visible()
