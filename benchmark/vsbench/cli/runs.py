"""`vsbench runs list`, `show`, `export` and `remove`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import vsbench
from vsbench.cli.printing import (
    FORMAT_HELP,
    FormatOption,
    OutputFormat,
    print_report,
)
from vsbench.cli.registration import (
    Keywords,
    create_app,
    register_command,
)
from vsbench.options.commands import (
    ExportOptions,
    RunsOptions,
)

if TYPE_CHECKING:
    from vsbench.reports.table_model import Report

app = create_app("List, show, export and remove stored runs.")
RunArgument = Annotated[
    str, Argument(metavar="RUN", help="A run's name or id, as `runs list` shows them.")
]


@register_command(app, "list", RunsOptions, "vsbench runs list --target tvsum")
def list_runs(keywords: Keywords, output_format: FormatOption = OutputFormat.table) -> None:
    """List every run, with its state."""
    from vsbench.api.runs import build_run_listing

    print_report(build_run_listing(RunsOptions.from_keywords(keywords)), output_format)


@register_command(app, "show", RunsOptions, "vsbench runs show ridge --target tvsum")
def show_run(
    keywords: Keywords, run: RunArgument, output_format: FormatOption = OutputFormat.table
) -> None:
    """Show each fold's training curves and selected epoch, or its error."""
    print_report(vsbench.show_run(run, **keywords), output_format)


@register_command(
    app, "export", ExportOptions, "vsbench runs export ridge --target tvsum --output ridge.json"
)
def export_run(
    keywords: Keywords,
    run: RunArgument,
    output_format: Annotated[
        str, Option("--format", metavar="json|csv", help=FORMAT_HELP, rich_help_panel="Output")
    ] = "json",
) -> None:
    """Print or write a run's predictions, in a format that `score` reads."""
    from vsbench.api.runs import format_run_export

    if "output" in keywords:
        vsbench.export_run(run, **keywords)
    else:
        typer.echo(format_run_export(run, output_format, **keywords), nl=False)


@register_command(app, "remove", RunsOptions, "vsbench runs remove ridge --target tvsum")
def remove_run(
    keywords: Keywords,
    run: RunArgument,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Delete a run from the store, the bundles and the score files.

    It first lists what will be deleted, and in a terminal asks for confirmation.
    """
    from vsbench.api.runs import remove_with_confirmation

    def confirm_removal(report: "Report") -> None:
        print_report(report, output_format)
        if sys.stdin.isatty() and not yes:
            typer.confirm("Remove?", abort=True, err=True)

    remove_with_confirmation(run, RunsOptions.from_keywords(keywords), confirm_removal)
