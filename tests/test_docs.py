import re
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff, FileChange
from auditor.core.model.evidence import CheckedTable, Evidence, LinearFit, Measurement
from auditor.core.model.forecast import Forecast
from auditor.core.model.history import CellMetrics, CellResult, Comparison, NightReport
from auditor.core.model.install import File, Identity
from auditor.core.model.signoff import Approval, ApprovedBuild, Item, Signoff
from auditor.spec.checklist import Checklist, load_checklist
from auditor.spec.load import load_variant
from auditor.spec.matrix import MatrixFile
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant
from auditor.spec.waivers import WaiverEntry, load_waivers
from auditor.workflows.matrix.cells import load_matrix
from tests.support.binaries import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    text for page in PAGES for text in re.findall("```yaml\n(.*?)```", page.read_text(), re.S)
]


def quoted_in(page):
    return set(re.findall("`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


@pytest.mark.parametrize(
    ("generated", "script"),
    [("docs/rules.md", "rules_page.py"), ("auditor/core/rule_ids.py", "rule_ids.py")],
)
def test_files_generated_from_the_rules_are_current(generated, script):
    assert (ROOT / generated).read_text() == run(sys.executable, ROOT / "scripts" / script)


@pytest.mark.parametrize(
    ("page", "model"),
    [
        ("variants.md", Variant),
        ("nightly.md", MatrixFile),
        ("signoff.md", Checklist),
        ("waivers.md", WaiverEntry),
    ],
)
def test_every_key_is_documented(page, model):
    keys = set()
    for name, field in model.model_fields.items():
        is_section = isinstance(field.default, BaseModel)
        keys |= (
            {f"{name}.{key}" for key, _ in field.default} if is_section else {field.alias or name}
        )
    assert keys <= quoted_in(page)


@pytest.mark.parametrize(
    ("page", "models"),
    [
        ("auditing.md", [Audit, File, Identity]),
        ("forecasting.md", [Forecast]),
        ("comparing.md", [Diff, FileChange]),
        ("history.md", [NightReport, CellResult, CellMetrics, Comparison]),
        ("signoff.md", [Signoff, Item, ApprovedBuild, Approval]),
        ("evidence.md", [Evidence, CheckedTable, LinearFit]),
        ("measuring.md", [Measurement]),
    ],
)
def test_every_field_is_documented(page, models):
    fields = (each for model in models for each in model.model_fields.items())
    assert {f.alias or name for name, f in fields if not f.exclude} <= quoted_in(page)


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_load(example, write):
    load = load_toolchain if example.startswith("# site.yaml") else load_variant
    load = load_matrix if re.search("(?m)^matrix:", example) else load
    if example.startswith("# waivers.yaml"):
        assert load_waivers(write(example))
    elif example.startswith("# release.yaml"):
        assert load_checklist(write(example)).variants
    else:
        assert load(str(write(example))).name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
