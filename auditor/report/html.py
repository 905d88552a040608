"""Render an audit as one self-contained HTML page."""

from collections import Counter
from collections.abc import Mapping

import yaml
from markupsafe import Markup

from auditor.core.model.audit import Audit
from auditor.report import summary
from auditor.report.templating import PageLimits, template
from auditor.report.treemap import build_tree, build_views

_MAX_DETAILED_INSTALLS = 20


def render_html(audit: Audit, links: Mapping[str, str] | None = None) -> str:
    """`links` maps labels to the addresses of related pages."""
    if not audit.installs:
        return _render("audit.html.j2", audit, PageLimits(), links=links)
    detailed = summary.worst_installs(audit)[:_MAX_DETAILED_INSTALLS]
    limits = PageLimits().divide(len(detailed))
    sections = [
        Markup(_render("install.html.j2", install, limits, f"install{number}-"))
        for number, install in enumerate(detailed, 1)
    ]
    page = template("installs.html.j2")
    return page.render(document=audit, title=summary.title(audit), sections=sections)


def _render(
    name: str,
    audit: Audit,
    limits: PageLimits,
    id_prefix: str = "",
    links: Mapping[str, str] | None = None,
) -> str:
    """`id_prefix` keeps element ids unique when several audits share a page."""
    phase_seconds: Counter[str] = Counter()
    for step in audit.provenance.steps if audit.provenance else ():
        phase_seconds[step.phase] += round(step.seconds)
    return template(name).render(
        document=audit,
        id_prefix=id_prefix,
        links=links or {},
        limits=limits,
        title=summary.title(audit),
        verb="is",
        main_file=summary.main_file(audit),
        files=sorted(audit.files, key=lambda file: -file.bytes),
        views=build_views(build_tree(audit.files), limits.tiles),
        phase_seconds=phase_seconds,
        variant_yaml=yaml.safe_dump(audit.variant, sort_keys=False, allow_unicode=True),
    )
