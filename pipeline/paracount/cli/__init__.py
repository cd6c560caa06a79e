"""The command line. Each command calls the Python function of its name, and imports it only then."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import paracount
from paracount.cli.commands import BAD_INPUT, commands
from paracount.cli.declaring import with_options
from paracount_storage.errors import InputError, ResultWarning

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def application() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(root)
    for name, command, options in commands():
        app.command(name)(with_options(command, options))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(paracount.__version__)
        raise typer.Exit


def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Count parasites in microscope images."""


class _Stopped(BaseException):
    """Unlike KeyboardInterrupt, Typer lets it through."""


def _stop(number: int, frame: object) -> None:
    for each in _STOP_SIGNALS:  # A second signal need not wait for a cluster to close.
        signal.signal(each, signal.SIG_DFL)
    raise _Stopped(number)


def _explain(message: object, error: BaseException) -> None:
    print(f"paracount: {message}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr, flush=True)


def main() -> None:
    # Sweeping the libraries' objects for cycles, as they load and again at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # As standard error does, for a name that the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    handlers = {number: signal.signal(number, _stop) for number in _STOP_SIGNALS}
    try:
        with warnings.catch_warnings(category=ResultWarning, action="ignore"):  # The commands print them.
            application()()
    except InputError as error:
        _explain(error, error)
        sys.exit(BAD_INPUT)
    except _Stopped as stop:
        _explain(f"stopped by {signal.Signals(stop.args[0]).name}", stop)
        os._exit(128 + stop.args[0])  # An ordinary exit would wait for the threads' tasks.
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
