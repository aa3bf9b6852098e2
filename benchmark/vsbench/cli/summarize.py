"""`vsbench summarize`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from vsbench.cli.printing import (
    FormatOption,
    OutputFormat,
    print_report,
)
from vsbench.cli.registration import (
    METHOD_HELP,
    Keywords,
    create_app,
    register_command,
)
from vsbench.options.video_commands import SummarizeOptions

app = create_app()


@register_command(
    app,
    "summarize",
    SummarizeOptions,
    "vsbench summarize talk.mp4 --output summary.mp4 --budget 10%",
)
def write_summary(
    keywords: Keywords,
    video: Path,
    output: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="The MP4 to write. The other files go in its directory.",
            rich_help_panel="Output",
        ),
    ],
    method: Annotated[
        str | None,
        Option(metavar="M", help=f"{METHOD_HELP} Default: ridge-plus.", rich_help_panel="Method"),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Summarize a video.

    It writes an MP4, the list of its shots, a timeline and a storyboard.
    """
    from vsbench.api.summarize import summarize_video

    options = SummarizeOptions.from_keywords(keywords)
    print_report(summarize_video(video, method, output, options), output_format)
