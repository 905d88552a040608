import re
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff, FileChange
from auditor.core.model.evidence import CheckedTable, Evidence, LinearFit, Measurement
from auditor.core.model.findings import Finding
from auditor.core.model.forecast import Forecast
from auditor.core.model.history import CellMetrics, CellResult, Comparison, NightReport
from auditor.core.model.install import File, Identity
from auditor.core.model.signoff import Approval, ApprovedBuild, Item, Signoff
from auditor.core.model.slim import SlimmedFile, Slimming
from auditor.core.model.target import Target, TargetFacts, TargetLibrary
from auditor.spec.checklist import Checklist, load_checklist
from auditor.spec.load import load_variant
from auditor.spec.matrix import MatrixFile
from auditor.spec.problems import SpecError
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant
from auditor.spec.waivers import WaiverEntry, load_waivers
from auditor.workflows.matrix.cells import load_matrix
from tests.support.binaries import run

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
EXAMPLES = [
    text for page in PAGES for text in re.findall("```yaml\n(.*?)```", page.read_text(), re.S)
]


def quoted_in(page):
    return set(re.findall("`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


@pytest.mark.parametrize(
    ("generated", "script"),
    [("docs/reference/rules.md", "rules_page.py"), ("auditor/core/rule_ids.py", "rule_ids.py")],
)
def test_files_generated_from_the_rules_are_current(generated, script):
    assert (ROOT / generated).read_text() == run(sys.executable, ROOT / "scripts" / script)


@pytest.mark.parametrize(
    ("page", "model"),
    [
        ("reference/variants.md", Variant),
        ("reference/matrix.md", MatrixFile),
        ("guides/signoff.md", Checklist),
        ("guides/waivers.md", WaiverEntry),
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
    ("heading", "models"),
    [
        ("Audit", [Audit, File, Identity, Finding]),
        ("Slimming", [Slimming, SlimmedFile]),
        ("Target", [Target, TargetFacts, TargetLibrary]),
        ("Forecast", [Forecast]),
        ("Diff", [Diff, FileChange]),
        ("Night", [NightReport, CellResult, CellMetrics, Comparison]),
        ("Sign-off", [Signoff, Item, ApprovedBuild, Approval]),
        ("Evidence and measurement", [Evidence, CheckedTable, LinearFit, Measurement]),
    ],
)
def test_every_field_is_documented(heading, models):
    common, *sections = (ROOT / "docs/reference/json.md").read_text().split("\n## ")
    (section,) = (text for text in sections if text.startswith(f"{heading}\n"))
    fields = (field for model in models for field in model.model_fields.items())
    documented = set(re.findall("`([^`\n]+)`", common + section))
    assert {field.alias or name for name, field in fields if not field.exclude} <= documented


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_load(example, write):
    load = load_toolchain if example.startswith("# site.yaml") else load_variant
    load = load_matrix if re.search("(?m)^matrix:", example) else load
    if example.startswith("# waivers.yaml"):
        assert load_waivers(write(example))
    elif example.startswith("# release.yaml"):
        assert load_checklist(write(example)).variants
    elif "conda.lock" in example:
        with pytest.raises(SpecError, match=r"cannot read the lock .*No such file"):
            load(str(write(example)))
    else:
        assert load(str(write(example))).name


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.name)
def test_a_guide_starts_with_a_command_and_its_output(page):
    assert re.match(r"# .*\n\n```console\n(\$ .*\n)+[^`$]", page.read_text())
