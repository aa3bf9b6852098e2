"""`vsbench profile`"""

from vsbench.cli.printing import FormatOption, OutputFormat, print_report
from vsbench.cli.registration import Keywords, MethodsOption, create_app, register_command
from vsbench.options.commands import ProfileOptions

app = create_app()


@register_command(app, "profile", ProfileOptions, "vsbench profile --method vasnet --frames 300")
def profile_methods(
    keywords: Keywords,
    methods: MethodsOption = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Measure parameters, operations, latency and memory."""
    from vsbench.api.profile import run_profiling

    print_report(run_profiling(methods, ProfileOptions.from_keywords(keywords)), output_format)
