"""Read SARIF, JUnit and Markdown back with third-party parsers."""

import json
import sys
from pathlib import Path

import jsonschema
import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from tests.support.pages import Page

SARIF_SCHEMA = Path(sys.prefix, "sarif-schema.json")


def sarif(path):
    """Validate a SARIF file, and return its only run."""
    if not SARIF_SCHEMA.exists():
        pytest.skip("`scripts/sarif-schema .venv` gets SARIF's schema")
    log = json.loads(path.read_text())
    jsonschema.validate(log, json.loads(SARIF_SCHEMA.read_bytes()))
    (run,) = log["runs"]
    assert {r["ruleId"] for r in run["results"]} <= {
        r["id"] for r in run["tool"]["driver"]["rules"]
    }
    return run


def junit(path):
    suites = JUnitXml.fromfile(str(path))
    return {
        (suite.name, case.name): [type(result).__name__.lower() for result in case.result]
        for suite in suites
        for case in suite
    }


def markdown(path):
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Page(renderer.render(path.read_text()))
