"""Hand a result to the user: files, the terminal and the exit code."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

import typer
from rich.console import Console, RenderableType
from rich.table import Table

from auditor.cli.destinations import STANDARD_OUTPUT, is_stream
from auditor.cli.option_groups import Reports
from auditor.core.credentials import mask_credentials
from auditor.core.errors import UsageError
from auditor.core.files import staged_text
from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff
from auditor.core.model.evidence import Evidence
from auditor.core.model.forecast import Forecast
from auditor.core.model.signoff import Signoff
from auditor.report.formats import FORMATS, SUMMARIES
from auditor.report.untrusted import printable
from auditor.spec.problems import SpecError

_EXIT_CODES = {"pass": 0, "fail": 1, "error": 3, "incomplete": 4}

Output = tuple[Path | None, Callable[[], str]]
"""Where a text goes, if it was asked for, and what makes it."""


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def plain_table(*headings: str) -> Table:
    """Only the last column wraps."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1])
    return table


def print_error(error: Exception) -> None:
    # A spec's problems start with file and line, as editors expect.
    lead = "" if isinstance(error, SpecError) else "mpiaudit: "
    print(printable(mask_credentials(f"{lead}{error}")), file=sys.stderr)


def print_notes(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def deliver(
    result: Audit | Diff | Evidence | Forecast | Signoff,
    reports: Reports,
    kept: Mapping[str, Path | None] | None = None,
    *others: Output,
    staged: AbstractContextManager[object] | None = None,
) -> NoReturn:
    """Write the reports, show the summary and the paths in `kept`, and exit by the verdict."""
    formats = FORMATS[type(result)]
    outputs = [(path, partial(formats[name], result)) for name, path in asdict(reports).items()]
    summary, kept = SUMMARIES[type(result)](result), dict(kept or {})
    kept.setdefault("Report", reports.html)
    finish(result.verdict, summary, [*outputs, *others], kept, staged)


def finish(
    verdict: str,
    summary: RenderableType,
    outputs: Sequence[Output],
    kept: Mapping[str, Path | None],
    staged: AbstractContextManager[object] | None = None,
) -> NoReturn:
    """`staged` publishes a file of its own, and only if every output could be written."""
    with staged or nullcontext():
        _write_all(outputs)
    screen = _show_summary(summary, outputs)
    for label, path in kept.items():
        if path and path != STANDARD_OUTPUT:
            _print(printable(f"{label}: {path}\n"), screen.file)
    raise typer.Exit(_EXIT_CODES[verdict])


def show(summary: RenderableType, outputs: Sequence[Output], *, soft_wrap: bool = False) -> None:
    _write_all(outputs)
    _show_summary(summary, outputs, soft_wrap=soft_wrap)


def _show_summary(
    summary: RenderableType, outputs: Sequence[Output], *, soft_wrap: bool = False
) -> Console:
    """Return where it went, which is not where a document did."""
    screen = console(stderr=any(destination == STANDARD_OUTPUT for destination, _ in outputs))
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


def _write_all(outputs: Sequence[Output]) -> None:
    """Files get their names last, so that an output that fails leaves every old file as it was."""
    texts = [(path, render()) for path, render in outputs if path]
    with ExitStack() as files:
        for path, text in sorted(texts, key=lambda output: is_stream(output[0])):
            files.enter_context(_writing(path))
            if path == STANDARD_OUTPUT:
                _print(text, sys.stdout)
            elif is_stream(path):
                with path.open("a", encoding="utf-8") as stream:
                    stream.write(text)
            else:
                files.enter_context(staged_text(path, text))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
