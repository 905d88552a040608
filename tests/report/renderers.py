"""Each kind of document, and each way to show it."""

from rich.console import Console

from auditor.report import diff, evidence, forecast, html, junit, markdown, sarif, signoff, terminal


def on_screen(renderable):
    """With markup left on, which only plain strings would obey."""
    console = Console(width=80, color_system=None)
    with console.capture() as screen:
        console.print(renderable)
    return screen.get()


def _page_and_screen(render_html, render_terminal):
    return {"html": render_html, "terminal": lambda each: on_screen(render_terminal(each))}


_AUDIT = _page_and_screen(html.render_html, terminal.render_terminal)
_AUDIT |= {"markdown": markdown.of_audit, "junit": junit.of_audit, "sarif": sarif.of_audit}
RENDERERS = {
    "audit": _AUDIT,
    "store": _AUDIT,
    "forecast": _page_and_screen(forecast.render_html, forecast.render_terminal),
    "diff": _page_and_screen(diff.render_html, diff.render_terminal),
    "evidence": _page_and_screen(evidence.render_html, evidence.render_terminal),
    "signoff": _page_and_screen(signoff.render_html, signoff.render_terminal)
    | {"markdown": markdown.of_signoff, "junit": junit.of_signoff, "sarif": sarif.of_signoff},
}


def kinds_with(form):
    return [kind for kind, forms in RENDERERS.items() if form in forms]
