"""`vsbench compare`"""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.errors import InputError, validate_choice
from vsbench.core.scores import Scores
from vsbench.datasets import catalog
from vsbench.datasets.locate import list_requested_dataset_names, open_datasets
from vsbench.options.commands import CompareOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.predictions.prediction_formats import PREDICTION_SUFFIXES
from vsbench.predictions.supplied_run import load_supplied_run
from vsbench.reports.comparison_report import build_comparison_report
from vsbench.reports.table_model import Report
from vsbench.results.collection import ResultCollection
from vsbench.results.run_comparison import Comparison, apply_holm_correction, compare_runs
from vsbench.results.run_filter import RunFilter
from vsbench.results.run_selection import collect_named_scores
from vsbench.scoring.reference_rows import FLOOR_NAMES, STANDARD_ROW_NAMES, STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.statistics.hypothesis_tests import t_test_from_summary
from vsbench.statistics.significance import TEST_NAMES

if TYPE_CHECKING:
    import pandas as pd


@bind_options(CompareOptions)
def compare(
    *runs: PathArg,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str | None = None,
    splits: PathArg | None = None,
    budget: float | str = 0.15,
    convention: str | None = None,
    select: str | None = None,
    select_by: str | None = None,
    metrics: OneOrMany[str] | None = None,
    normalize: str | None = None,
    kind: str = "auto",
    out: PathArg = ".",
    test: str = "mixed-t",
    summary: OneOrMany[str] | None = None,
) -> "pd.DataFrame":
    """Test the first of `runs` against each of the others, or a single run against the floors.

    A run is a stored run, a reference row or a prediction file. In the result, `on` is the compared
    score (F1 unless `metrics` is set), and `metric` is one of difference, ci_low, ci_high,
    effect_size, statistic, p, p_holm and n.
    """
    return build_comparison(list(map(str, runs)), CompareOptions.from_arguments(locals())).data


def build_comparison(names: Sequence[str], options: CompareOptions) -> Report:
    if options.summary:
        return build_comparison_report(_compare_summary_statistics(options.summary, names))
    validate_choice(options.test, TEST_NAMES, "test")
    if len(names) == 1:
        names = [*names, *(floor for floor in FLOOR_NAMES if floor not in names)]
    if len(set(names)) < 2:
        raise InputError("Name a run to test against the floors, or two or more different ones.")
    references = [row for row in STANDARD_ROWS if row.name in names]
    scoring = ScoringConfig(
        options.budget, options.convention, options.metrics or ["f1"], references
    )
    scoring.validate_names()
    files = [name for name in dict.fromkeys(names) if _is_prediction_path(name)]
    stored_names = [name for name in names if name not in (*files, *STANDARD_ROW_NAMES)]
    scores = (
        _load_stored_scores(stored_names, scoring, options) if stored_names or not files else []
    )
    runs = [load_supplied_run(file, options, name=file).run for file in files]
    scores += score_runs(runs, replace(scoring, strict=True))
    return build_comparison_report(compare_runs(scores, names, scoring.metrics, options.test))


def _is_prediction_path(name: str) -> bool:
    """Return whether `name` is a prediction file, or a directory of them.

    A directory with Python files is not, because it may hold the code of the method `name`.
    """
    path = Path(name)
    if not path.is_dir():
        return path.suffix.lower() in PREDICTION_SUFFIXES
    has_files = any(file.suffix.lower() in PREDICTION_SUFFIXES for file in path.rglob("*"))
    return has_files and not any(path.glob("*.py"))


def _load_stored_scores(
    names: Sequence[str], scoring: ScoringConfig, options: CompareOptions
) -> Scores:
    """Score the stored runs on the datasets, protocol and selection rule that `options` specify."""
    run_filter = RunFilter(
        targets=options.targets or list_requested_dataset_names(options),
        protocols=[options.protocol] if "protocol" in options.explicit_names else [],
        rule=options.select if "select" in options.explicit_names else None,
        only_synthetic=options.demo,
    )
    collection = ResultCollection.from_paths([options.results_directory], options)
    feature_datasets = (
        open_datasets(options, catalog.TESTABLE_DATASETS) if scoring.needs_features else []
    )
    return collect_named_scores(collection, names, scoring, run_filter, feature_datasets)


def _compare_summary_statistics(summaries: Sequence[str], names: Sequence[str]) -> list[Comparison]:
    """Run the two-sample t-test on `summaries`, two strings of the form MEAN,SD,N."""
    try:
        first_sample, second_sample = map(_parse_summary_statistics, summaries)
    except ValueError:
        raise InputError(
            "Give --summary twice, as MEAN,SD,N with N of at least 2, such as 61.5,0.608,50."
        ) from None
    first_name, second_name = names if len(names) == 2 else ("A", "B")
    result = t_test_from_summary(first_sample, second_sample)
    return apply_holm_correction(
        [Comparison(first_name, second_name, "summary figures", "two-sample", result)]
    )


def _parse_summary_statistics(text: str) -> tuple[float, float, int]:
    mean_text, sd_text, count_text = text.split(",")
    mean, sd, count = float(mean_text), float(sd_text), int(count_text)
    if not (sd >= 0 and count >= 2 and isfinite(mean + sd)):
        raise ValueError(text)
    return mean, sd, count
