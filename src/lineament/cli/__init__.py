"""The `lineament` command. Data goes to stdout; messages and progress go to stderr.

Each command imports the library only when it runs, so that `--help` is quick.
"""

import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import lineament
from lineament.cli import (
    annotate,
    convert,
    crop,
    detect,
    evaluate,
    export,
    find,
    info,
    track,
    train,
)
from lineament.cli.compile import compile_kernels
from lineament.cli.options import complain, say
from lineament.cli.output import guarded_stdout
from lineament.cli.process import take_over_process
from lineament.core.errors import LineamentError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    find.find,
    detect.detect,
    crop.crop,
    track.track,
    train.train,
    annotate.annotate,
    evaluate.evaluate,
    convert.convert,
    export.export,
    info.info,
):
    app.command()(command)
app.command("compile")(compile_kernels)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lineament {lineament.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find landmarks on faces, or on any object that you train a model for."""


class _ToStderr(logging.Handler):
    """The library logs what the user should know, and the command shows it."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            complain(record.getMessage())
        else:
            say(record.getMessage())


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A request to end, or a lost terminal, unwinds as Ctrl-C does, and leaves no litter."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    except SystemExit as end:
        if received and end.code:
            sys.exit(128 + received[0])
        raise
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def main(arguments: list[str] | None = None) -> None:
    """With no `arguments`, it reads the process's own, and takes that process to be its own."""
    if arguments is None:
        take_over_process()
    logging.getLogger("lineament").handlers = [_ToStderr()]
    # The decoders' remarks on large images and odd metadata are not the user's to act on.
    warnings.filterwarnings("ignore", module="PIL|pydicom")
    try:
        with _stopping_cleanly(), guarded_stdout():
            app(arguments, prog_name="lineament")
    except LineamentError as error:
        complain(error)
        sys.exit(1)
