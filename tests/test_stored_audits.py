import json
from pathlib import Path

from rich.console import Console

from auditor.document import Audit
from auditor.report.html import render_html
from auditor.report.terminal import render_terminal

STORED = Path(__file__).parent / "data/audit-without-remedies.json"


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_an_audit_with_only_the_first_fields_of_schema_1_opens_whole():
    audit = Audit.model_validate_json(STORED.read_bytes())
    assert is_within(json.loads(STORED.read_bytes()), json.loads(audit.as_json()))
    assert "gpu-arch-surplus" in render_html(audit)
    console = Console(width=80)
    with console.capture() as screen:
        console.print(render_terminal(audit))
    assert "Rebuild with --with-cuda-sm=80" in screen.get()
