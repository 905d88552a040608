import re
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from auditor.document import Audit
from auditor.forecast.document import Forecast
from auditor.inventory.facts import File, Identity
from auditor.spec.load import load_variant
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant
from tests.support.binaries import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    text for page in PAGES for text in re.findall("```yaml\n(.*?)```", page.read_text(), re.S)
]


def quoted_in(page):
    return set(re.findall("`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def test_the_rules_page_is_current():
    assert (ROOT / "docs/rules.md").read_text() == run(
        sys.executable, ROOT / "scripts/rules_page.py"
    )


def test_every_key_and_field_is_documented():
    keys = set()
    for name, field in Variant.model_fields.items():
        is_section = isinstance(field.default, BaseModel)
        keys |= {f"{name}.{key}" for key, _ in field.default} if is_section else {name}
    assert keys <= quoted_in("variants.md")
    fields = {
        field.alias or name
        for model in (Audit, File, Identity)
        for name, field in model.model_fields.items()
        if not field.exclude
    }
    assert fields <= quoted_in("auditing.md")
    assert {f.alias or name for name, f in Forecast.model_fields.items()} <= quoted_in(
        "forecasting.md"
    )


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_load(example, write):
    load = load_toolchain if example.startswith("# site.yaml") else load_variant
    assert load(str(write(example))).name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
