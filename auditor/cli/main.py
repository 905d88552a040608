"""The `mpiaudit` entry point. Commands import heavy modules lazily, to keep `--help` fast."""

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
    slim,
    target,
    variants,
    waivers,
)
from auditor.core.credentials import mask_credentials
from auditor.core.errors import MpiauditError, UsageError
from auditor.core.version import __version__

_EXIT_INTERRUPTED = 130
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _CredentialMaskingGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # typer's usage errors quote the argument, and share no public class across versions.
            if hasattr(error, "format_message") and hasattr(error, "message"):
                error.message = mask_credentials(error.message)
            raise


app = typer.Typer(
    cls=_CredentialMaskingGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(build.build)
app.command()(audit.audit)
app.command()(target.target)
app.command()(slim.slim)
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


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mpiaudit {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Build MPICH variants in containers, and audit MPI installs.

    A variant is a YAML file that describes one build: its MPICH release, options and toolchain.
    """


class _Interrupt(BaseException):
    """Raised on a stop signal, so that `finally` blocks end processes and remove scratch files."""


def _raise_interrupt(_number: int, _frame: object) -> None:
    # A second Ctrl-C must not interrupt the cleanup.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise _Interrupt


def _tune_interpreter() -> None:
    # An audit allocates a tuple per symbol, and the scanner collects its own reference cycles.
    # Automatic garbage collection, including the final one at exit, would only cost time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # The thread that hashes a file waits this long for the GIL, twice per buffer.
    sys.setswitchinterval(0.0002)


def main() -> None:
    _tune_interpreter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and YAML are UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _raise_interrupt)
    try:
        app()
    except _Interrupt:
        print("mpiaudit: interrupted", file=sys.stderr)
        sys.exit(_EXIT_INTERRUPTED)
    except (MpiauditError, OSError) as error:
        from auditor.cli.output import print_error

        print_error(error)
        sys.exit(getattr(error, "exit_code", UsageError.exit_code))
