"""`vsbench run`, `folds`, `study` and `reproduce`: training, in the harness or outside it."""

from typing import Annotated

import typer
from typer import Argument

import vsbench
from vsbench.cli.printing import (
    FormatOption,
    OutputFormat,
    PerVideoOption,
    print_partial_report,
)
from vsbench.cli.registration import (
    Keywords,
    MethodsOption,
    create_app,
    register_command,
)
from vsbench.options.commands import (
    ReproduceOptions,
    RunOptions,
    SplitFileOptions,
    StudyOptions,
)

app = create_app()


@register_command(
    app, "run", RunOptions, "vsbench run --method ridge --target tvsum --seeds 2 --demo"
)
def run_methods(
    keywords: Keywords,
    methods: MethodsOption = None,
    output_format: FormatOption = OutputFormat.table,
    per_video: PerVideoOption = False,
) -> None:
    """Train and test methods under a protocol.

    The default methods are hybridhit-unet, savs-net, dsnet-af, dsnet-ab, ga and ridge. Finished
    trials are stored, so repeating the command resumes it.
    """
    from vsbench.api.run import run_and_report

    options = RunOptions.from_keywords(keywords)
    print_partial_report(lambda: run_and_report(methods, options, per_video), output_format)


@register_command(app, "folds", SplitFileOptions, "vsbench folds --target tvsum --folds 5 --demo")
def print_folds(keywords: Keywords) -> None:
    """Print a task's folds as a split file.

    It includes the validation videos.
    """
    from vsbench.api.folds import export_split_file

    typer.echo(export_split_file(SplitFileOptions.from_keywords(keywords)), nl=False)


@register_command(app, "study", StudyOptions, "vsbench study ablation --demo --dry-run")
def run_study(
    keywords: Keywords,
    name: Annotated[
        str,
        Argument(
            metavar="NAME|FILE.toml",
            help="ablation, synergy, budget, sensitivity, features, tuning, selection, or a file.",
        ),
    ],
    methods: MethodsOption = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Run a grid of trials and analyse it.

    The settings in the study's file replace the defaults shown here.
    """
    print_partial_report(lambda: vsbench.study(name, methods, **keywords), output_format)


@register_command(app, "reproduce", ReproduceOptions, "vsbench reproduce savs-net --demo --dry-run")
def reproduce_paper(
    keywords: Keywords,
    paper: Annotated[str, Argument(metavar="hybridhit-unet|savs-net")],
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Rerun a paper's experiments.

    The report has published and measured values. The paper's settings replace the defaults shown
    here.
    """
    print_partial_report(lambda: vsbench.reproduce(paper, **keywords), output_format)
