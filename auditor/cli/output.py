"""Write a command's reports, print its summary and set its exit code."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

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
from auditor.core.model.slim import Slimming
from auditor.report.formats import FORMATS, SUMMARIES
from auditor.report.untrusted import printable
from auditor.spec.problems import SpecError

_EXIT_CODES = {"pass": 0, "fail": 1, "refused": 2, "error": 3, "incomplete": 4}

Output = tuple[Path | None, Callable[[], str | Iterable[str]]]
"""A destination (None if the user named none), and the function that renders its text."""


def make_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def plain_table(*headings: str) -> Table:
    """Return a borderless table in which only the last column wraps."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1])
    return table


def print_error(error: Exception) -> None:
    # Errors in YAML files must start with the file and line, which editors look for.
    prefix = "" if isinstance(error, SpecError) else "mpiaudit: "
    print(printable(mask_credentials(f"{prefix}{error}")), file=sys.stderr)


def print_notes(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def report_and_exit(
    result: Audit | Diff | Evidence | Forecast | Signoff | Slimming,
    reports: Reports,
    labelled_paths: Mapping[str, Path | None] | None = None,
    *extra_outputs: Output,
    staged: AbstractContextManager[object] | None = None,
    summary: RenderableType | None = None,
) -> NoReturn:
    """Write the reports, print the summary and the paths, and exit with the verdict's code."""
    formats: dict[str, Callable[[Any], str | Iterable[str]]] = dict(FORMATS[type(result)])
    if isinstance(result, Audit):
        formats["json"] = Audit.json_pieces
    outputs = [(path, partial(formats[name], result)) for name, path in asdict(reports).items()]
    summary, paths = summary or SUMMARIES[type(result)](result), dict(labelled_paths or {})
    paths.setdefault("Report", reports.html)
    write_and_exit(result.verdict, summary, [*outputs, *extra_outputs], paths, staged)


def write_and_exit(
    verdict: str,
    summary: RenderableType,
    outputs: Sequence[Output],
    labelled_paths: Mapping[str, Path | None],
    staged: AbstractContextManager[object] | None = None,
) -> NoReturn:
    """`staged` publishes one more file on leaving its block, if every output was written."""
    screen = write_and_print(summary, outputs, staged=staged)
    for label, path in labelled_paths.items():
        if path and path != STANDARD_OUTPUT:
            _print(printable(f"{label}: {path}\n"), screen.file)
    raise typer.Exit(_EXIT_CODES[verdict])


def write_and_print(
    summary: RenderableType,
    outputs: Sequence[Output] = (),
    *,
    staged: AbstractContextManager[object] | None = None,
    soft_wrap: bool = False,
) -> Console:
    """Return the console that shows the summary: stderr if a report went to stdout."""
    with staged or nullcontext():
        _write_all(outputs)
    screen = make_console(stderr=any(destination == STANDARD_OUTPUT for destination, _ in outputs))
    with screen.capture() as padded:
        screen.print(summary, soft_wrap=soft_wrap)
    # rich pads rows with spaces, which would end up in logs and pasted text.
    lines = padded.get().split("\n")
    _print("\n".join(line.rstrip(" ") for line in lines), screen.file)
    return screen


def _print(text: str | Iterable[str], stream: IO[str]) -> None:
    """Ignore a closed pipe, as from `head`, so that the files and exit code are unaffected."""
    try:
        stream.writelines([text] if isinstance(text, str) else text)
        stream.flush()
    except BrokenPipeError:
        # Otherwise, flushing the buffer at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write_all(outputs: Sequence[Output]) -> None:
    """Rename the files into place last, so that a failed output leaves all old files intact."""
    texts = [(path, render()) for path, render in outputs if path]
    with ExitStack() as files:
        for path, text in sorted(texts, key=lambda output: is_stream(output[0])):
            files.enter_context(_explain_write_errors(path))
            pieces = [text] if isinstance(text, str) else text
            if path == STANDARD_OUTPUT:
                _print(pieces, sys.stdout)
            elif is_stream(path):
                with path.open("a", encoding="utf-8") as stream:
                    stream.writelines(pieces)
            else:
                files.enter_context(staged_text(path, text))


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
