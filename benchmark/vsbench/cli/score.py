"""`vsbench score`, `references` and `compare`: evaluation of existing predictions."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from vsbench.cli.printing import (
    FormatOption,
    OutputFormat,
    PerVideoOption,
    print_report,
)
from vsbench.cli.registration import (
    Keywords,
    create_app,
    register_command,
)
from vsbench.options.commands import (
    CompareOptions,
    ReferencesOptions,
    ScoreOptions,
)

app = create_app()


@register_command(
    app, "score", ScoreOptions, "vsbench score scores.json --dataset tvsum=tvsum.h5 --save my-model"
)
def score_files(
    keywords: Keywords,
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            help="JSON, JSONL, NPZ, CSV or HDF5 files, or their directories.",
        ),
    ],
    output_format: FormatOption = OutputFormat.table,
    per_video: PerVideoOption = False,
) -> None:
    """Score prediction files.

    Several files form one experiment with folds, seeds and epochs.
    """
    from vsbench.api.score import score_and_report

    report = score_and_report(
        paths if len(paths) > 1 else paths[0],
        ScoreOptions.from_keywords(keywords),
        per_video,
        include_floors=not output_format.is_machine_readable and not per_video,
    )
    print_report(report, output_format)


@register_command(
    app, "references", ReferencesOptions, "vsbench references --target tvsum --claim 61.2 --demo"
)
def show_references(
    keywords: Keywords,
    output_format: FormatOption = OutputFormat.table,
    per_video: PerVideoOption = False,
) -> None:
    """Score chance, the annotators and the labels themselves."""
    from vsbench.api.references import build_references_report

    options = ReferencesOptions.from_keywords(keywords)
    print_report(build_references_report(options, per_video), output_format)


@register_command(
    app, "compare", CompareOptions, "vsbench compare ridge random --target tvsum --metric kendall"
)
def compare_runs(
    keywords: Keywords,
    runs: Annotated[
        list[str] | None,
        Argument(metavar="A B...", help="Stored runs, reference rows, or predictions."),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Test run A against each other run, or against the floors."""
    from vsbench.api.compare import build_comparison

    options = CompareOptions.from_keywords(keywords)
    print_report(build_comparison(runs or [], options), output_format)
