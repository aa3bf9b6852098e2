"""`vsbench data list`, `fetch`, `check` and `build`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vsbench
from vsbench.cli.printing import (
    FormatOption,
    OutputFormat,
    PerVideoOption,
    print_partial_report,
    print_report,
)
from vsbench.cli.registration import (
    Keywords,
    create_app,
    register_command,
)
from vsbench.options.commands import (
    CheckDataOptions,
    FetchOptions,
    ListDataOptions,
)
from vsbench.options.video_commands import BuildOptions

app = create_app("List, fetch, check and build datasets.")


@register_command(app, "list", ListDataOptions, "vsbench data list --demo")
def list_datasets(keywords: Keywords, output_format: FormatOption = OutputFormat.table) -> None:
    """List the available datasets: videos, durations and annotators."""
    from vsbench.api.data import build_dataset_listing

    print_report(build_dataset_listing(ListDataOptions.from_keywords(keywords)), output_format)


@register_command(app, "fetch", FetchOptions, "vsbench data fetch standard splits --data data")
def fetch_files(
    keywords: Keywords,
    downloads: Annotated[
        list[str] | None,
        Argument(metavar="[WHAT]...", help="standard, tvsum-scores or splits. Default: all three."),
    ] = None,
) -> None:
    """Download the standard files, TVSum's scores and the published splits."""
    vsbench.fetch_data(downloads, **keywords)


@register_command(
    app,
    "check",
    CheckDataOptions,
    "vsbench data check --dataset tvsum=tvsum.h5 --splits splits.json",
)
def check_datasets(
    keywords: Keywords,
    output_format: FormatOption = OutputFormat.table,
    per_video: PerVideoOption = False,
) -> None:
    """Check datasets and split files for errors."""
    from vsbench.api.data import validate_datasets

    options = CheckDataOptions.from_keywords(keywords)
    print_partial_report(lambda: validate_datasets(options, per_video), output_format)


@register_command(
    app, "build", BuildOptions, "vsbench data build videos --labels labels.csv --output mine.h5"
)
def build_dataset(
    keywords: Keywords,
    output: Annotated[
        Path, Option(metavar="FILE", help="The HDF5 file to write.", rich_help_panel="Output")
    ],
    videos: Annotated[
        list[Path] | None,
        Argument(help="Video files, directories of frames, or directories of either."),
    ] = None,
) -> None:
    """Build a dataset from raw videos.

    By default, googlenet extracts the features of every 15th frame.
    """
    vsbench.build_dataset(videos or [], output, **keywords)
