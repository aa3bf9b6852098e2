"""`vsbench leaderboard`, `table`, `timeline` and `analyze`: reports on finished runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import vsbench
from vsbench.cli.printing import FormatOption, OutputFormat, print_report
from vsbench.cli.registration import Keywords, create_app, register_command
from vsbench.options.commands import LeaderboardOptions
from vsbench.options.report_commands import AnalyzeOptions, TableOptions, TimelineOptions

app = create_app()


@register_command(
    app, "leaderboard", LeaderboardOptions, "vsbench leaderboard --target tvsum --metric kendall"
)
def build_leaderboard(
    keywords: Keywords,
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SOURCES]...", help="Stores, bundles or score files. Default: results/."),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Rank all stored runs, as CSV, Markdown, LaTeX and a web page."""
    from vsbench.api.leaderboard import build_terminal_leaderboard

    build = (
        build_terminal_leaderboard if output_format is OutputFormat.table else vsbench.leaderboard
    )
    print_report(build(sources, **keywords), output_format)


@register_command(
    app,
    "table",
    TableOptions,
    "vsbench table --method ridge --metric f1 --intervals --format latex",
)
def build_table(
    keywords: Keywords,
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE.toml]", help="Adds display names, row groups and citations."),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Build a results table for a paper.

    Rows are methods. Columns are datasets, protocols and metrics.
    """
    print_report(vsbench.table(file, **keywords), output_format)


@register_command(
    app, "timeline", TimelineOptions, "vsbench timeline video_7 --method ridge --target tvsum"
)
def draw_timeline(
    keywords: Keywords,
    video: Annotated[str, Argument(metavar="VIDEO", help="Its key, such as video_7, or its name.")],
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Draw one video's scores and summaries.

    The figure compares the methods with the annotators.
    """
    print_report(vsbench.timeline(video, **keywords), output_format)


@register_command(
    app, "analyze", AnalyzeOptions, "vsbench analyze ridge-plus --baseline ridge --by category"
)
def analyze_runs(
    keywords: Keywords,
    runs: Annotated[
        list[str] | None, Argument(metavar="RUN...", help="Runs, as the leaderboard names them.")
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Show on which videos a run wins and loses.

    Several runs also get a matrix of their pairwise differences.
    """
    print_report(vsbench.analyze(*runs or [], **keywords), output_format)
