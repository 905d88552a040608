"""A matrix's history as static pages: every link is relative, and nothing is fetched."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from auditor.core.errors import UsageError
from auditor.core.files import write_text
from auditor.core.model.history import CellResult, NightReport
from auditor.core.version import __version__
from auditor.report import night as words
from auditor.report.changes import explain_result, notable_changes, outliers
from auditor.report.charts import trends
from auditor.report.templating import PAGE_MARK, template
from auditor.workflows.matrix.history import INDEX, History

NIGHTS_IN_THE_GRID, NIGHTS_IN_A_TREND = 30, 90


def update_site(history: History) -> list[NightReport]:
    """From the small results alone; no audit is opened. Return the nights, oldest first."""
    nights = list(map(history.report, history.nights()))
    for number, night in enumerate(nights, 1):
        later = nights[number].night if number < len(nights) else None
        page = _night_page("night.html.j2", nights[:number], "../../", later=later)
        _write(history.directory(night.night) / INDEX, page)
    for cell, results in _by_cell(nights).items():
        page = _page("cell.html.j2", nights[-1], "../", cell=cell, results=results)
        _write(history.site / "cells" / f"{cell}.html", page)
    _write(history.site / INDEX, _index(nights, ""))
    return nights


def check_site_is_ours(history: History) -> None:
    """Before a night's work, which would otherwise end in this error."""
    with suppress(FileNotFoundError, NotADirectoryError):
        _check_is_ours(history.site / INDEX, (history.site / INDEX).read_bytes())


def _check_is_ours(path: Path, page: bytes) -> None:
    # One that a power cut emptied holds nothing to lose.
    if page.strip(b"\0") and PAGE_MARK not in page:
        raise UsageError(f"{path} is not a page of mpiaudit's; move it, or name another directory")


def render_index(nights: Sequence[NightReport], site: Path, destination: Path) -> str:
    """For a file outside the site, which links into it."""
    return _index(nights, quote(os.path.relpath(site, destination.parent)) + "/")


def _index(nights: Sequence[NightReport], root: str) -> str:
    return _night_page(
        "matrix.html.j2",
        nights,
        root,
        nights=nights,
        recent=nights[-NIGHTS_IN_THE_GRID:],
        by_cell=_by_cell(nights[-NIGHTS_IN_A_TREND:]),
    )


def _by_cell(nights: Sequence[NightReport]) -> dict[str, list[tuple[str, CellResult]]]:
    results = defaultdict(list)
    for night in nights:
        for result in night.cells:
            results[result.cell].append((night.night, result))
    return results


def _night_page(name: str, nights: Sequence[NightReport], root: str, /, **more: object) -> str:
    return _page(
        name,
        nights[-1],
        root,
        earlier=nights[-2].night if len(nights) > 1 else None,
        news=notable_changes(nights),
        outliers=outliers(nights[-1].cells),
        **more,
    )


def _page(name: str, night: NightReport, root: str, **more: object) -> str:
    return template(name).render(
        night=night,
        root=root,
        audit={"verdict": night.verdict, "tool_version": __version__, "created": night.started},
        words=words,
        why=explain_result,
        trends=trends,
        **more,
    )


def _write(path: Path, page: str) -> None:
    """A page that is the same keeps its time, so that rsync passes over it."""
    with suppress(FileNotFoundError):
        if (old := path.read_bytes()) == page.encode():
            return
        _check_is_ours(path, old)
    write_text(path, page)
