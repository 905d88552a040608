"""The `mpiaudit` command. Commands import their work late, so that `--help` stays quick."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from auditor.cli import (
    audit,
    build,
    cache,
    diff,
    doctor,
    evidence,
    forecast,
    history,
    matrix,
    measure,
    rules,
    schema,
    signoff,
    variants,
    waivers,
)
from auditor.core.credentials import mask_credentials
from auditor.core.errors import MpiauditError, UsageError
from auditor.core.version import __version__

_INTERRUPTED = 130
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # typer's usage errors quote the argument, and share no public class across versions.
            if hasattr(error, "format_message") and hasattr(error, "message"):
                error.message = mask_credentials(error.message)
            raise


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(build.build)
app.command()(audit.audit)
app.command()(forecast.forecast)
app.command()(diff.diff)
app.command()(matrix.matrix)
app.command(hidden=True)(matrix.matrix_cell)
app.add_typer(history.app, name="history")
app.command()(measure.measure)
app.command()(evidence.evidence)
app.add_typer(signoff.app, name="signoff")
app.add_typer(waivers.app, name="waivers")
app.add_typer(variants.app, name="variants")
app.command()(rules.rules)
app.command()(schema.schema)
app.command()(doctor.doctor)
app.add_typer(cache.app, name="cache")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"mpiaudit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Build MPICH variants in containers, and audit what came out."""


class _Interrupt(BaseException):
    """Unwinds through every `finally`, which is what stops processes and removes scratch."""


def _interrupt(_number: int, _frame: object) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise _Interrupt


def _tune_interpreter() -> None:
    # An audit makes a tuple for each symbol, and scanning collects its own cycles, so other
    # collections only cost time, and so does the last one before exit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # The thread that hashes a file waits this long for its turn, twice for each buffer.
    sys.setswitchinterval(0.0002)


def main() -> None:
    _tune_interpreter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and YAML are UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        app()
    except _Interrupt:
        print("mpiaudit: interrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except (MpiauditError, OSError) as error:
        from auditor.cli.output import print_error

        print_error(error)
        sys.exit(getattr(error, "exit_code", UsageError.exit_code))
