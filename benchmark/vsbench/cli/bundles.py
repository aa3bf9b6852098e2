"""`vsbench submit` and `verify`: result bundles."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import vsbench
from vsbench.cli.printing import FormatOption, OutputFormat, print_report
from vsbench.cli.registration import Keywords, create_app, register_command
from vsbench.options.bundle_commands import SubmitOptions, VerifyOptions

app = create_app()


@register_command(
    app, "submit", SubmitOptions, 'vsbench submit ridge --target tvsum --features "I3D RGB"'
)
def submit_runs(
    keywords: Keywords,
    runs: Annotated[
        list[str] | None,
        Argument(metavar="RUN...", help="A run's name or id, as `runs list` shows them."),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Write a run as a result bundle, which anyone can verify.

    A bundle holds predictions, scores and provenance, but no labels. Nothing is uploaded.
    """
    print_report(vsbench.submit(runs, **keywords), output_format)


@register_command(app, "verify", VerifyOptions, "vsbench verify results --dataset tvsum=tvsum.h5")
def verify_bundles(
    keywords: Keywords,
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="Bundles, or directories of them. Default: results/."),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Recompute the scores of bundles from their predictions.

    The exit code is 1 if a bundle fails, and 2 if its labels are not available.
    """
    from vsbench.api.bundles import verify_and_report

    options = VerifyOptions.from_keywords(keywords)
    verify_and_report(paths or [], options, lambda report: print_report(report, output_format))
