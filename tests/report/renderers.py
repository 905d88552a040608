"""Every renderer of every kind of document, by format name."""

from rich.console import Console

from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff
from auditor.core.model.evidence import Evidence
from auditor.core.model.forecast import Forecast
from auditor.core.model.signoff import Signoff
from auditor.core.model.slim import Slimming
from auditor.report.formats import FORMATS, SUMMARIES


def on_screen(renderable):
    """Print with Rich's markup enabled, so that a string that is not escaped would be noticed."""
    console = Console(width=80, color_system=None)
    with console.capture() as screen:
        console.print(renderable)
    return screen.get()


def _renderers(model):
    renderers = {name: render for name, render in FORMATS[model].items() if name != "json"}
    return renderers | {"terminal": lambda document: on_screen(SUMMARIES[model](document))}


RENDERERS = {
    model.__name__.lower(): _renderers(model)
    for model in (Audit, Forecast, Diff, Evidence, Signoff, Slimming)
} | {"store": _renderers(Audit)}


def kinds_with(format_name):
    return [kind for kind, renderers in RENDERERS.items() if format_name in renderers]
