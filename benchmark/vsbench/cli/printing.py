"""Prints a command's report to stdout, in the format that the user selected."""

import logging
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Option

import vsbench
from vsbench.core.errors import TrialsFailed

if TYPE_CHECKING:
    from vsbench.reports.table_model import Report

log = logging.getLogger("vsbench")


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"

    @property
    def is_machine_readable(self) -> bool:
        return self in (OutputFormat.csv, OutputFormat.json)


FORMAT_HELP = "The format of stdout."
FormatOption = Annotated[
    OutputFormat, Option("--format", help=FORMAT_HELP, rich_help_panel="Output")
]
PerVideoOption = Annotated[
    bool,
    Option("--per-video", help="One row per video instead of the means.", rich_help_panel="Output"),
]


def print_report(report: "Report", output_format: OutputFormat) -> None:
    typer.echo(vsbench.render(report, output_format), nl=False)
    if output_format.is_machine_readable:
        for note in report.notes:
            log.info("%s", note)


def print_partial_report(build_report: Callable[[], "Report"], output_format: OutputFormat) -> None:
    """Print the result of `build_report`, or the partial report of its TrialsFailed, if any."""
    try:
        print_report(build_report(), output_format)
    except TrialsFailed as failure:
        if failure.result is not None:
            print_report(cast("Report", failure.result), output_format)
        raise
