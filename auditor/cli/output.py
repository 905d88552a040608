"""Hand a result to the user: files, the terminal and the exit code."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

import typer
from rich.console import Console, RenderableType
from rich.table import Table

from auditor.document import Audit
from auditor.errors import UsageError
from auditor.files import write_text
from auditor.paths import StrPath
from auditor.report.html import render_html
from auditor.report.terminal import render_terminal
from auditor.report.untrusted import printable
from auditor.spec.problems import SpecError

_EXIT_CODES = {"pass": 0, "fail": 1, "error": 3, "incomplete": 4}
_STANDARD_OUTPUT = Path("-")

Output = tuple[Path | None, Callable[[], str]]
"""Where a text goes, if it was asked for, and what makes it."""
Inputs = Iterable[StrPath | None]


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

    def check(self, reads: Inputs, **others: Path | None) -> None:
        named = self._asdict() | others
        check_destinations(named.pop("json"), named.pop("html"), reads, **named)


def check_destinations(
    json_file: Path | None, html_file: Path | None, reads: Inputs = (), **others: Path | None
) -> None:
    """Before the work, which can take an hour. Nothing that the command `reads` is replaced."""
    named = {"json": json_file, "html": html_file, **others}
    inputs = {os.path.realpath(each) for each in reads if each and os.path.isfile(each)}  # noqa: PTH113
    taken: dict[str, str] = {}
    for option, path in named.items():
        if path is None:
            continue
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name a file to write")
        if not (holder := next(p for p in path.absolute().parents if p.exists())).is_dir():
            raise UsageError(f"cannot write {path}: {holder} is not a folder")
        # /dev/stdout and /dev/stderr may lead to one terminal, which holds both.
        place = str(path) if _is_stream(path) else os.path.realpath(path)
        if place in inputs:
            raise UsageError(f"--{option} would replace the input {path}; name another file")
        if (first := taken.setdefault(place, option)) != option:
            raise UsageError(f"--{first} and --{option} name the same place")


def unless_renewed(baseline: list[str] | None, json_file: Path | None) -> Inputs:
    """`--baseline last.json --json last.json` keeps an audit for the next time."""
    return [each for each in baseline or () if Path(each) != json_file]


def _is_stream(path: Path) -> bool:
    return path == _STANDARD_OUTPUT or (path.exists() and not path.is_file())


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
            _print(printable(f"{label}: {path}\n"), screen.file)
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
    _print("\n".join(line.rstrip(" ") for line in lines), screen.file)
    return screen


def _print(text: str, stream: IO[str]) -> None:
    """A reader that leaves early, as `head` does, changes neither the files nor the exit code."""
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:
        # What is still buffered would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write(path: Path, text: str) -> None:
    if path == _STANDARD_OUTPUT:
        _print(text, sys.stdout)
        return
    try:
        if path.is_symlink() or _is_stream(path):
            # A rename would replace /dev/null, a pipe or a link, not write to it.
            path.write_text(text, encoding="utf-8")
        else:
            write_text(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
