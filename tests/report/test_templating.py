import sys

import pytest

from auditor.core import resources
from auditor.report import templating


@pytest.fixture
def render(tmp_path, monkeypatch):
    """Render a template as a new process would."""
    monkeypatch.setattr(resources, "TEMPLATES", tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "report.js").touch()

    def render(source):
        (tmp_path / "page.html.j2").write_text(source)
        return templating._environment.__wrapped__().get_template("page.html.j2").render(name="<")

    return render


def test_kept_bytecode_escapes_text_and_follows_its_template(render, tmp_path):
    assert render("a {{ name }}") == "a &lt;"
    (kept,) = (tmp_path / "__pycache__").iterdir()
    inode = kept.stat().st_ino
    assert (render("a {{ name }}"), kept.stat().st_ino) == ("a &lt;", inode)
    assert render("b {{ name }}") == "b &lt;"


def test_an_install_that_cannot_keep_bytecode_still_renders(render, tmp_path):
    (tmp_path / "__pycache__").symlink_to("missing/directory")
    assert render("a {{ name }}") == "a &lt;"
