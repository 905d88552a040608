"""Hand a result to the user: files, the terminal and the exit code."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, NoReturn

import typer
from rich.console import Console, RenderableType
from rich.table import Table

from auditor.document import Audit
from auditor.errors import UsageError
from auditor.files import write_text
from auditor.report.html import render_html
from auditor.report.terminal import printable, render_terminal
from auditor.spec.load import files_of
from auditor.spec.problems import SpecError

_EXIT_CODES = {"pass": 0, "fail": 1, "error": 3, "incomplete": 4}
_STANDARD_OUTPUT = Path("-")

Output = tuple[Path | None, Callable[[], str]]
"""Where a text goes, if it was asked for, and what makes it."""


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def listing(*headings: str) -> Table:
    """Only the last column wraps."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1])
    return table


def complain(error: Exception) -> None:
    # A spec's problems start with file and line, as editors expect.
    lead = "" if isinstance(error, SpecError) else "mpiaudit: "
    print(printable(f"{lead}{error}"), file=sys.stderr)


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


class Destinations(NamedTuple):
    json: Path | None = None
    html: Path | None = None
    markdown: Path | None = None
    junit: Path | None = None
    sarif: Path | None = None

    def check(self, **others: Path | None) -> None:
        named = self._asdict() | others
        check_destinations(named.pop("json"), named.pop("html"), **named)


def check_destinations(
    json_file: Path | None, html_file: Path | None, **others: Path | None
) -> None:
    """Before the work, which can take an hour."""
    named = {"--json": json_file, "--html": html_file}
    named |= {f"--{option}": path for option, path in others.items()}
    for (one, first), (other, second) in combinations(named.items(), 2):
        if first and first == second:
            raise UsageError(f"{one} and {other} name the same place")
    for path in filter(None, named.values()):
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name a file to write")
        if not (holder := next(p for p in path.absolute().parents if p.exists())).is_dir():
            raise UsageError(f"cannot write {path}: {holder} is not a folder")


def check_spares(inputs: Iterable[Path], *outputs: Path | None) -> None:
    read = {path.resolve() for path in inputs}
    if both := next((path for path in outputs if path and path.resolve() in read), None):
        raise UsageError(f"a report would replace {both}; name another file")


def check_suggestion(suggest: Path | None, variant: str | None) -> None:
    if suggest and variant and suggest.resolve() in files_of(variant):
        raise UsageError(f"--suggest would replace {suggest}, which --variant reads; name another")


def deliver(
    audit: Audit,
    json_file: Path | None,
    html_file: Path | None,
    kept: Mapping[str, Path | None],
    *others: Output,
) -> NoReturn:
    outputs = [(json_file, audit.as_json), (html_file, lambda: render_html(audit)), *others]
    hand_over(audit.verdict, render_terminal(audit), outputs, kept)


def hand_over(
    verdict: str,
    summary: RenderableType,
    outputs: Sequence[Output],
    kept: Mapping[str, Path | None],
) -> NoReturn:
    screen = show(summary, outputs)
    for label, path in kept.items():
        if path and path != _STANDARD_OUTPUT:
            screen.print(printable(f"{label}: {path}"), soft_wrap=True)
    raise typer.Exit(_EXIT_CODES[verdict])


def show(summary: RenderableType, outputs: Sequence[Output], *, soft_wrap: bool = False) -> Console:
    """Return where the summary went, which is not where a document did."""
    # All are made first, so that one that cannot be leaves none half delivered.
    for destination, text in [(path, render()) for path, render in outputs if path]:
        _write(destination, text)
    screen = console(stderr=any(destination == _STANDARD_OUTPUT for destination, _ in outputs))
    with screen.capture() as padded:
        screen.print(summary, soft_wrap=soft_wrap)
    # rich fills rows with spaces, which would follow them into logs and pastes.
    lines = padded.get().split("\n")
    print("\n".join(line.rstrip(" ") for line in lines), end="", file=screen.file, flush=True)
    return screen


def _write(path: Path, text: str) -> None:
    if path == _STANDARD_OUTPUT:
        print(text, end="", flush=True)
        return
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # A rename would replace /dev/null, a pipe or a link, not write to it.
            path.write_text(text, encoding="utf-8")
        else:
            write_text(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
