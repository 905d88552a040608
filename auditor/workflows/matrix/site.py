"""Render a matrix's history as static pages, with relative links and no remote resources."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from auditor.core.errors import UsageError
from auditor.core.files import write_text
from auditor.core.model.history import CellResult, NightReport
from auditor.report.changes import notable_changes, outliers
from auditor.report.templating import PAGE_MARK, template
from auditor.workflows.matrix.history import INDEX, History

_GRID_NIGHTS, _TREND_NIGHTS = 30, 90


def update_site(history: History) -> list[NightReport]:
    """Write the pages from the results, without opening audits. Return the nights, oldest first."""
    nights = list(map(history.report, history.nights()))
    for number, night in enumerate(nights, 1):
        later = nights[number].night if number < len(nights) else None
        page = _night_page("night.html.j2", nights[:number], "../../", later=later)
        _write_page(history.directory(night.night) / INDEX, page)
    for cell, results in _results_by_cell(nights).items():
        page = _page("cell.html.j2", nights[-1], "../", cell=cell, results=results)
        _write_page(history.site / "cells" / f"{cell}.html", page)
    _write_page(history.site / INDEX, _index_page(nights, ""))
    return nights


def check_site_is_replaceable(history: History) -> None:
    """Refuse a site whose index is the user's own page, before a night's work is spent on it."""
    with suppress(FileNotFoundError, NotADirectoryError):
        _check_is_replaceable(history.site / INDEX, (history.site / INDEX).read_bytes())


def _check_is_replaceable(path: Path, page: bytes) -> None:
    # A page that a power cut left empty or zeroed is safe to replace.
    if page.strip(b"\0") and PAGE_MARK not in page:
        raise UsageError(f"mpiaudit did not create {path}; move it, or use another directory")


def render_index(nights: Sequence[NightReport], site: Path, destination: Path) -> str:
    """Render the index for a file outside the site, with links into the site."""
    return _index_page(nights, quote(os.path.relpath(site, destination.parent)) + "/")


def _index_page(nights: Sequence[NightReport], root: str) -> str:
    recent, by_cell = nights[-_GRID_NIGHTS:], _results_by_cell(nights[-_TREND_NIGHTS:])
    context = {"nights": nights, "recent": recent, "by_cell": by_cell}
    return _night_page("matrix.html.j2", nights, root, **context)


def _results_by_cell(nights: Sequence[NightReport]) -> dict[str, list[tuple[str, CellResult]]]:
    results = defaultdict(list)
    for night in nights:
        for result in night.cells:
            results[result.cell].append((night.night, result))
    return results


def _night_page(name: str, nights: Sequence[NightReport], root: str, /, **context: object) -> str:
    return _page(
        name,
        nights[-1],
        root,
        earlier=nights[-2].night if len(nights) > 1 else None,
        news=notable_changes(nights),
        outliers=outliers(nights[-1].cells),
        **context,
    )


def _page(name: str, night: NightReport, root: str, **context: object) -> str:
    return template(name).render(night=night, root=root, **context)


def _write_page(path: Path, page: str) -> None:
    """Leave an unchanged page alone, so that it keeps its mtime and rsync skips it."""
    with suppress(FileNotFoundError):
        if (old := path.read_bytes()) == page.encode():
            return
        _check_is_replaceable(path, old)
    write_text(path, page)
