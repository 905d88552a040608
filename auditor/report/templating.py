"""Load the templates in reports/, with the filters and modules that they use."""

import re
import sys
from base64 import b64encode
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from auditor.core import resources
from auditor.core.units import abbreviated_list, format_change, format_duration, format_size, plural
from auditor.core.version import __version__
from auditor.report import changes, charts, findings, gpu_advice, parts, requirements, summary
from auditor.report.night import WORDS, cell_figures, count_cells
from auditor.report.untrusted import shorten

PAGE_MARK = "· mpiaudit</title>".encode()
"""Every page has this near its start, which is how mpiaudit recognises a page that it wrote."""


class PageLimits(NamedTuple):
    """How many findings, files and treemap tiles (over all views) a page shows."""

    findings: int = 1000
    files: int = 40
    tiles: int = 2000

    def divide(self, audits: int) -> "PageLimits":
        return PageLimits(*(max(limit // audits, 5) for limit in self))


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps bytecode as Python keeps a module's, since compiling takes longer than rendering."""

    def __init__(self) -> None:
        # Jinja notices a changed template, but not a change to the settings in this file.
        settings = sha256(Path(__file__).read_bytes()).hexdigest()[:8]
        pattern = f"%s-{__version__}-{jinja2.__version__}-{settings}.pyc"
        super().__init__(str(resources.TEMPLATES / "__pycache__"), pattern)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                Path(self.directory).mkdir(exist_ok=True)
                super().dump_bytecode(bucket)


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES),
        autoescape=True,
        finalize=_sanitize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(),
    )
    environment.filters |= {
        "size": format_size,
        "change": format_change,
        "abbreviate": abbreviated_list,
        "duration": format_duration,
        "plural": plural,
        "thousands": "{:,}".format,
        "percent_of": lambda part, total: f"{100 * part / (total or 1):.2f}%",
        "code_spans": _code_spans,
        "short": lambda text, max_length=300: shorten(text, max_length),
    }
    script = (resources.TEMPLATES / "report.js").read_text(encoding="utf-8")
    environment.globals |= {
        "summary": summary,
        "findings": findings,
        "gpu_advice": gpu_advice,
        "parts": parts,
        "requirements": requirements,
        "charts": charts,
        "explain_result": changes.explain_result,
        "cell_figures": cell_figures,
        "count_cells": count_cells,
        "outcome_labels": WORDS,
        "version": __version__,
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
        "id_prefix": "",
        "limits": PageLimits(),
    }
    return environment


def _code_spans(text: str) -> Markup:
    """Messages are written for a terminal, with commands between backticks."""
    escaped = str(Markup.escape(_sanitize(text)))
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escaped))


def _sanitize(value: object) -> object:
    """Shorten and clean every string that a template prints, before Jinja escapes it."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return shorten(str(value), keep="\n\t") if is_text else value
