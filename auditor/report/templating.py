"""The templates in reports/, and what they may call."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from auditor.core import resources
from auditor.core.units import abbreviated_list, format_change, format_duration, format_size, plural
from auditor.report import charts, findings, parts, summary
from auditor.report.untrusted import shorten

PAGE_MARK = "· mpiaudit</title>".encode()
"""Near the start of every page."""


class PageLimits(NamedTuple):
    """How much of each kind a page lists."""

    findings: int = 1000
    files: int = 40
    tiles: int = 2000
    """In all the views of the treemap."""

    def shared_by(self, audits: int) -> "PageLimits":
        return PageLimits(*(max(most // audits, 5) for most in self))


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES),
        autoescape=True,
        finalize=_fit_to_show,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "size": format_size,
        "change": format_change,
        "some_of": abbreviated_list,
        "duration": format_duration,
        "counted": plural,
        "exact": "{:,}".format,
        "percent_of": lambda part, whole: f"{100 * part / (whole or 1):.2f}%",
        "short": lambda text, longest=300: shorten(text, longest),
    }
    script = (resources.TEMPLATES / "report.js").read_text(encoding="utf-8")
    environment.globals |= {
        "summary": summary,
        "findings": findings,
        "parts": parts,
        "charts": charts,
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
        "anchor": "",
        "room": PageLimits(),
    }
    return environment


def _fit_to_show(value: object) -> object:
    """Every value that a template prints passes through here, before it is escaped."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return shorten(str(value), keep="\n\t") if is_text else value
