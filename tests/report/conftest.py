import shutil

import pytest
from playwright.sync_api import sync_playwright

from auditor.workflows.matrix.site import update_site
from tests.report import documents
from tests.report.renderers import RENDERERS


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "the pages are tested in Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def pages(tmp_path_factory):
    """Map each kind of page to its URL. A "-long" kind has very long names in every field."""
    files = {}
    for suffix, text in (("", ""), ("-long", "W" * 300)):
        directory = tmp_path_factory.mktemp("pages")
        for kind, renderers in RENDERERS.items():
            document = documents.with_text(getattr(documents, kind)(), text)
            files[kind + suffix] = directory / f"{kind}.html"
            files[kind + suffix].write_text(renderers["html"](document))
        history = documents.history(
            directory, edit=lambda r, text=text: documents.with_text(r, text)
        )
        last = update_site(history)[-1].night
        files["matrix" + suffix] = directory / "index.html"
        files["night" + suffix] = directory / f"nights/{last}/index.html"
        files["cell" + suffix] = directory / "cells/cuda11.2.html"
    return {name: path.as_uri() for name, path in files.items()}


def _open_tab(browser, **options):
    context = browser.new_context(**options)
    page = context.new_page()
    page.set_default_timeout(20_000)
    yield page
    context.close()


@pytest.fixture(scope="package")
def scripted_tab(browser):
    yield from _open_tab(browser)


@pytest.fixture(scope="package")
def scriptless_tab(browser):
    yield from _open_tab(browser, java_script_enabled=False)


@pytest.fixture
def visit(scripted_tab):
    """Open a page. The test fails if the page logs, throws or requests any other resource."""
    page, visited, requested, errors = scripted_tab, [], [], []
    listeners = {
        "request": lambda request: requested.append(request.url),
        "console": lambda message: errors.append(message.text),
        "pageerror": lambda error: errors.append(error.message),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.emulate_media(media="screen", color_scheme="light", forced_colors="none")

    def open_page(url):
        visited.append(url)
        page.goto(url)
        return page

    yield open_page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (errors, requested) == ([], visited)
