"""The table of formats in which each kind of document can be written."""

from collections.abc import Callable
from typing import Any

from rich.console import RenderableType

from auditor.core.model.audit import Audit
from auditor.core.model.base import Document
from auditor.core.model.diff import Diff
from auditor.core.model.evidence import Evidence
from auditor.core.model.forecast import Forecast
from auditor.core.model.signoff import Signoff
from auditor.core.model.slim import Slimming
from auditor.report import (
    diff,
    evidence,
    forecast,
    html,
    junit,
    markdown,
    sarif,
    signoff,
    slim,
    summary,
    terminal,
)


def _render_sbom(audit: Audit) -> str:
    # The library takes longer to import than a small audit takes to run.
    from auditor.report.sbom import render_sbom

    return render_sbom(summary.title(audit), {summary.title(audit): audit})


FORMATS: dict[type[Document], dict[str, Callable[[Any], str]]] = {
    Audit: {
        "json": Audit.as_json,
        "html": html.render_html,
        "markdown": markdown.render_audit,
        "junit": junit.render_audit,
        "sarif": sarif.render_audit,
        "sbom": _render_sbom,
    },
    Signoff: {
        "json": Signoff.as_json,
        "html": signoff.render_html,
        "markdown": markdown.render_signoff,
        "junit": junit.render_signoff,
        "sarif": sarif.render_signoff,
    },
    Diff: {"json": Diff.as_json, "html": diff.render_html},
    Evidence: {"json": Evidence.as_json, "html": evidence.render_html},
    Forecast: {"json": Forecast.as_json, "html": forecast.render_html},
    Slimming: {"json": Slimming.as_json, "html": slim.render_html},
}
SUMMARIES: dict[type[Document], Callable[[Any], RenderableType]] = {
    Audit: terminal.render_terminal,
    Signoff: signoff.render_terminal,
    Diff: diff.render_terminal,
    Evidence: evidence.render_terminal,
    Forecast: forecast.render_terminal,
    Slimming: slim.render_terminal,
}
"""The terminal summary of each kind of document."""
