"""`vsbench references`"""

from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.formatting import format_list
from vsbench.core.limits import check_limit
from vsbench.core.loaded_run import LoadedRun
from vsbench.core.progress import log
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import Scores, to_frame
from vsbench.datasets.catalog import TESTABLE_DATASETS
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.locate import open_datasets, select_target_datasets
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.commands import ReferencesOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.protocols.evaluation_grid import build_grid, move_to_grid
from vsbench.protocols.fold_builder import filter_targets_by_split_file, list_test_keys
from vsbench.protocols.signature_fields import compute_test_signature
from vsbench.reports.claims import describe_claim, validate_claim
from vsbench.reports.score_reports import build_scores_report
from vsbench.reports.table_model import Report
from vsbench.results.score_saving import save_scores
from vsbench.scoring.chance_rows import build_chance_rows
from vsbench.scoring.reference_rows import HUMAN_RANK_ROWS, STANDARD_ROW_NAMES, STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig, score_runs

if TYPE_CHECKING:
    import pandas as pd

MAX_TRIES = 100_000


@bind_options(ReferencesOptions)
def references(
    dataset: Dataset | str | None = None,
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str = "canonical",
    splits: PathArg | None = None,
    folds: int | None = None,
    budget: float | str = 0.15,
    convention: str | None = None,
    out: PathArg = ".",
    claim: float | None = None,
    tries: int = 300,
    save: bool = False,
) -> "pd.DataFrame":
    """Return the per-video scores of the floors, `human`, `oracle`, `ceiling` and the chance rows.

    `dataset` is a shorthand for `datasets=[dataset]`. The notes on a `claim` are logged, and are
    in the result's `attrs["notes"]`.
    """
    if dataset is not None:
        datasets = [dataset]
    options = ReferencesOptions.from_arguments(locals())
    scores = _score_reference_rows(options)
    frame = to_frame(scores)
    if options.claim is not None:
        frame.attrs["notes"] = describe_claim(options.claim, scores)
        for note in frame.attrs["notes"]:
            log.warning("%s", note)
    return frame


def build_references_report(options: ReferencesOptions, per_video: bool) -> Report:
    """Score the reference rows, and return the report that the command prints."""
    scores = _score_reference_rows(options)
    report = build_scores_report("Reference rows", scores, per_video)
    if options.claim is not None:
        report.notes += describe_claim(options.claim, scores)
    return report


def _score_reference_rows(options: ReferencesOptions) -> Scores:
    validate_claim(options.claim)
    check_limit(options.tries, MAX_TRIES, "tries", "--tries")
    datasets = open_datasets(options, TESTABLE_DATASETS)
    targets = filter_targets_by_split_file(options, select_target_datasets(options, datasets))
    rows = [*STANDARD_ROWS, *HUMAN_RANK_ROWS, *build_chance_rows(options.tries)]
    scoring = ScoringConfig(options.budget, options.convention, LABEL_ONLY_METRICS, rows)
    runs = [_create_run_without_predictions(target, options) for target in targets]
    scores = score_runs(runs, scoring)
    if options.save:
        standard_scores = [
            row_scores for row_scores in scores if row_scores.run.method in STANDARD_ROW_NAMES
        ]
        log.info("Wrote %s.", format_list(save_scores(standard_scores, options.results_directory)))
    return scores


def _create_run_without_predictions(target: Dataset, options: ReferencesOptions) -> LoadedRun:
    keys_by_fold = list_test_keys(options, target)
    examples = target.load_examples(key for fold_keys in keys_by_fold for key in fold_keys)
    signature = compute_test_signature(examples, keys_by_fold, target.synthetic)
    key = RunKey("", Origin.REFERENCE, target.name, options.protocol, signature)
    run = LoadedRun(key, examples, dict(enumerate(keys_by_fold, 1)))
    return move_to_grid(run, build_grid(signature, target, examples))
