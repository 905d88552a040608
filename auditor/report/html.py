"""An audit as one page that needs no network and no script."""

from collections import Counter
from functools import cache

import jinja2
import yaml

from auditor import resources
from auditor.document import Audit
from auditor.inventory.facts import File
from auditor.provenance import Provenance
from auditor.report import parts, plot, summary
from auditor.report.treemap import treemap
from auditor.units import count, format_change, format_duration, format_size, some_of


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": format_size,
        "change": format_change,
        "some_of": some_of,
        "duration": format_duration,
        "counted": count,
        "exact": "{:,}".format,
        "parts": parts.parts,
        "member_sizes": _member_sizes,
    }
    environment.globals |= {"summary": summary, "plot": plot, "anchor": ""}
    return environment


def render_html(audit: Audit) -> str:
    if not audit.installs:
        return _rendered(template("audit.html.j2"), audit)
    part = template("install.html.j2")
    sections = [_rendered(part, each, f"install{n}-") for n, each in enumerate(audit.installs, 1)]
    return template("installs.html.j2").render(
        audit=audit, title=summary.title(audit), sections=sections
    )


def _rendered(page: jinja2.Template, audit: Audit, anchor: str = "") -> str:
    """`anchor` keeps apart the ids of audits that share a page."""
    files = summary.largest_first(audit)
    return page.render(
        audit=audit,
        anchor=anchor,
        title=summary.title(audit),
        verb="is",
        main=summary.main_file(audit),
        files=files,
        boxes=treemap(files),
        categories=parts.CATEGORIES,
        phases=_seconds_by_phase(audit.provenance) if audit.provenance else {},
        variant_yaml=yaml.safe_dump(audit.variant, sort_keys=False, allow_unicode=True),
    )


def _member_sizes(file: File) -> list[tuple[str, int]]:
    rows = [(each.name, each.bytes) for each in file.members]
    rows.append(("[index and headers]", file.bytes - sum(size for _, size in rows)))
    return sorted(rows, key=lambda row: -row[1])


def _seconds_by_phase(provenance: Provenance) -> dict[str, int]:
    seconds: Counter[str] = Counter()
    for step in provenance.steps:
        seconds[step.phase] += round(step.seconds)
    return seconds
