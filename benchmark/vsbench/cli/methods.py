"""`vsbench methods` and `vsbench methods check`"""

from typing import Annotated

import typer
from typer import Argument

from vsbench.cli.printing import FormatOption, OutputFormat, print_partial_report, print_report
from vsbench.cli.registration import METHOD_HELP, Keywords, create_app, register_command
from vsbench.options.commands import CheckMethodOptions

app = create_app("List the methods, or check one.")
app.info.no_args_is_help = False


@app.callback(invoke_without_command=True)
def list_methods(context: typer.Context, output_format: FormatOption = OutputFormat.table) -> None:
    if not context.invoked_subcommand:
        from vsbench.api.methods import build_method_listing

        print_report(build_method_listing(), output_format)


@register_command(app, "check", CheckMethodOptions, "vsbench methods check model.py:MyModel")
def check_method(
    keywords: Keywords,
    method: Annotated[str, Argument(metavar="M", help=METHOD_HELP)],
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Run the conformance suite on synthetic data."""
    from vsbench.api.methods import run_conformance_suite

    options = CheckMethodOptions.from_keywords(keywords)
    print_partial_report(lambda: run_conformance_suite(method, options), output_format)
