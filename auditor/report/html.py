"""An audit as one page that needs no network."""

from collections import Counter

import yaml
from markupsafe import Markup

from auditor.core.model.audit import Audit
from auditor.core.model.provenance import Provenance
from auditor.report import summary
from auditor.report.templating import PageLimits, template
from auditor.report.treemap import install_node, views

_INSTALLS_IN_FULL = 20


def render_html(audit: Audit) -> str:
    if not audit.installs:
        return _rendered("audit.html.j2", audit, PageLimits())
    in_full = summary.worst_installs(audit, _INSTALLS_IN_FULL)
    room = PageLimits().shared_by(len(in_full))
    sections = [
        Markup(_rendered("install.html.j2", each, room, f"install{number}-"))
        for number, each in enumerate(in_full, 1)
    ]
    return template("installs.html.j2").render(
        audit=audit, title=summary.title(audit), sections=sections
    )


def _rendered(name: str, audit: Audit, room: PageLimits, anchor: str = "") -> str:
    """`anchor` keeps apart the ids of audits that share a page."""
    return template(name).render(
        audit=audit,
        anchor=anchor,
        room=room,
        title=summary.title(audit),
        verb="is",
        main=summary.main_file(audit),
        files=summary.largest_first(audit),
        views=views(install_node(audit.files), room.tiles),
        phases=_seconds_by_phase(audit.provenance) if audit.provenance else {},
        variant_yaml=yaml.safe_dump(audit.variant, sort_keys=False, allow_unicode=True),
    )


def _seconds_by_phase(provenance: Provenance) -> dict[str, int]:
    seconds: Counter[str] = Counter()
    for step in provenance.steps:
        seconds[step.phase] += round(step.seconds)
    return seconds
