"""`vsbench score`, and the means of a table of scores."""

from dataclasses import replace
from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.errors import InputError
from vsbench.core.scores import Scores, from_frame, to_frame
from vsbench.datasets.dataset import Dataset
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.commands import ScoreOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.predictions.saving import reject_reserved_name, save_supplied_run
from vsbench.predictions.supplied_run import load_supplied_run
from vsbench.reports.score_reports import build_mean_records, build_single_run_report
from vsbench.reports.table_model import Report, to_dataframe
from vsbench.scoring.reference_rows import FLOOR_ROWS
from vsbench.scoring.score_runs import ScoringConfig, score_runs

if TYPE_CHECKING:
    import pandas as pd


@bind_options(ScoreOptions)
def score(
    predictions: object,
    dataset: Dataset | str | None = None,
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str = "canonical",
    splits: PathArg | None = None,
    budget: float | str = 0.15,
    convention: str | None = None,
    select: str | None = None,
    select_by: str | None = None,
    metrics: OneOrMany[str] | None = None,
    normalize: str | None = None,
    kind: str = "auto",
    out: PathArg = ".",
    save: str | None = None,
    model_id: str | None = None,
) -> "pd.DataFrame":
    """Score `predictions`, and return the long table of per-video scores. `means` averages it.

    `predictions` is a file, a directory, or a mapping of videos to lists, arrays or tensors. A
    list or dict of those holds the folds of one experiment. `dataset` is a shorthand for
    `datasets=[dataset]`.
    """
    if dataset is not None:
        datasets = [dataset]
    loaded_dataset = dataset if isinstance(dataset, Dataset) else None
    return to_frame(
        _score_predictions(predictions, ScoreOptions.from_arguments(locals()), loaded_dataset)
    )


def score_and_report(
    predictions: object, options: ScoreOptions, per_video: bool, include_floors: bool
) -> Report:
    """Score `predictions`, and return the report that the command prints."""
    scores, *floors = _score_predictions(predictions, options, include_floors=include_floors)
    return build_single_run_report(scores, floors, per_video)


def _score_predictions(
    predictions: object,
    options: ScoreOptions,
    dataset: Dataset | None = None,
    include_floors: bool = False,
) -> Scores:
    """Return the scores of `predictions`, followed by the floors' if `include_floors`."""
    if options.save:
        reject_reserved_name(options.save)
    elif options.model_id:
        raise InputError("--model-id applies only with --save.")
    default_scoring = ScoringConfig(options.budget, options.convention, LABEL_ONLY_METRICS)
    scoring = (
        replace(default_scoring, metrics=options.metrics, strict=True)
        if options.metrics
        else default_scoring
    )
    scoring.validate_names()
    supplied = load_supplied_run(predictions, options, dataset, options.save, bool(options.save))
    scores = score_runs(
        [supplied.run], replace(scoring, references=FLOOR_ROWS if include_floors else ())
    )
    if not scores:
        raise InputError(
            f"{supplied.run.key.method} holds finished summaries, and {supplied.run.key.dataset} "
            "has no reference summaries to compare them with. Give importance scores instead."
        )
    if options.save:
        save_supplied_run(supplied, default_scoring, options.results_directory, options.model_id)
    return scores


def means(scores: "pd.DataFrame") -> "pd.DataFrame":
    """Average the per-video `scores` over each fold's videos, then folds, then seeds.

    The result has a row per run and metric. `sd_folds` and `sd_seeds` are standard deviations.
    `sem` is the standard error over the videos and the trained models, and `ci95` is half the
    95% interval. For a run with one trained model, both are conditional on that model.
    """
    return to_dataframe(build_mean_records(from_frame(scores)))
