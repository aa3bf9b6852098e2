"""The command line. A command parses its options, calls one `api` function and prints the result.

Each command imports its `api` module when it runs, so that `--help` is fast.
"""

import errno
import gc
import io
import logging
import os
import sys

import typer

from vsbench.cli import bundles, data, methods, profile, run, runs, score, summarize, table
from vsbench.cli.printing import log
from vsbench.cli.registration import create_app
from vsbench.core.errors import InputError, TrialsFailed, TrialsPending

app = create_app("Benchmark and evaluation harness for video summarization.")
for module in (run, score, table, bundles, profile, summarize):
    app.add_typer(module.app)
app.add_typer(runs.app, name="runs")
app.add_typer(data.app, name="data")
app.add_typer(methods.app, name="methods")


@app.callback(invoke_without_command=True)
def _handle_version(
    version: bool = typer.Option(False, "--version", help="Show the version."),
) -> None:
    if version:
        from importlib.metadata import version as get_version

        typer.echo(f"vsbench {get_version('vsbench')}")
        raise typer.Exit


class _StderrHandler(logging.Handler):
    """Prints each message once to the current `sys.stderr`, which a progress bar replaces."""

    def __init__(self) -> None:
        super().__init__()
        self.printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.printed_messages:
            self.printed_messages.add(text)
            print(f"Note: {text}" if record.levelno == logging.WARNING else text, file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. The exit code is 2 for bad input, and 1 if some of the work failed."""
    if arguments is None:  # as a standalone process: garbage collection during imports costs 0.3 s
        gc.set_threshold(200_000)
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="vsbench")
    except TrialsPending as pending:
        log.info("%s", pending)
    except (InputError, TrialsFailed) as error:
        log.error("Error: %s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError as error:
        log.error("Error: Not enough memory (%s).", str(error) or "an allocation failed")
        sys.exit(1)
    except OSError as error:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        log.error("Error: %s%s.", prefix, error.strerror or error)
        sys.exit(1 if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO) else 2)
