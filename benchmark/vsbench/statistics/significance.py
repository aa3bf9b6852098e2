"""Deciding whether two runs differ significantly. Every mark and verdict comes from here.

A difference is significant if its p-value, after Holm's correction, is below `SIGNIFICANCE_LEVEL`.
The default test pairs the videos, counts each once, and adds the variance of the trained models.
The tests in `PER_VIDEO_TESTS` omit that variance, so they are conditional on those models.
"""

from collections.abc import Sequence

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.scores import RunScores
from vsbench.statistics.hypothesis_tests import (
    HypothesisTestResult,
    run_corrected_t_test,
    run_mixed_t_test,
    run_paired_t_test,
    run_permutation_test,
    run_two_sample_t_test,
    run_wilcoxon_test,
)
from vsbench.statistics.means import compute_averages
from vsbench.statistics.standard_error import estimate_standard_error

SIGNIFICANCE_LEVEL = 0.05
DEFAULT_TEST = "mixed-t"
PER_VIDEO_TESTS = {
    "paired-t": run_paired_t_test,
    "wilcoxon": run_wilcoxon_test,
    "permutation": run_permutation_test,
    "two-sample": run_two_sample_t_test,
}
TEST_NAMES = (DEFAULT_TEST, *PER_VIDEO_TESTS, "corrected")


def is_significant(adjusted_p: float) -> bool:
    return adjusted_p < SIGNIFICANCE_LEVEL


def adjust_p_values(p_values: Array) -> Array:
    """Apply Holm's step-down correction to `p_values`, which are one family of tests."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def find_runs_above_floors(
    runs: Sequence[RunScores], floors: Sequence[RunScores], metric: str
) -> set[RunScores]:
    """Return the `runs` that are significantly above every one of `floors` on `metric`."""
    differences = np.array(
        [_compute_significant_differences(runs, floor, metric) for floor in floors]
    )
    return {run for run, column in zip(runs, differences.T, strict=True) if (column > 0).all()}


def find_runs_tied_with_best(
    best: RunScores, runs: Sequence[RunScores], metric: str
) -> set[RunScores]:
    """Return `best` and the `runs` that are not significantly below it on `metric`."""
    others = [run for run in runs if run is not best]
    differences = _compute_significant_differences(others, best, metric)
    return {best, *(run for run, value in zip(others, differences, strict=True) if value >= 0)}


def run_hypothesis_test(
    first: RunScores, second: RunScores, metric: str, test_name: str
) -> HypothesisTestResult:
    """Test `first` minus `second` on `metric`. `test_name` is one of `TEST_NAMES`."""
    if test_name == DEFAULT_TEST:
        standard_error = estimate_standard_error([(first, 1), (second, -1)], metric)
        return run_mixed_t_test(*pair_video_scores(first, second, metric), standard_error)
    if test_name in PER_VIDEO_TESTS:
        return PER_VIDEO_TESTS[test_name](*pair_video_scores(first, second, metric))
    return _test_fold_means(first, second, metric)


def _compute_significant_differences(
    runs: Sequence[RunScores], baseline: RunScores, metric: str
) -> list[float]:
    """Return each run's mean difference from `baseline`, or 0 where it is not significant."""
    pairs = [pair_video_scores(run, baseline, metric) for run in runs]
    if any(len(scores) < 2 for scores, _ in pairs):
        return [0] * len(runs)
    results = [run_hypothesis_test(run, baseline, metric, DEFAULT_TEST) for run in runs]
    p_values = adjust_p_values(np.array([result.p for result in results]))
    return [
        result.difference if is_significant(p) else 0
        for result, p in zip(results, p_values, strict=True)
    ]


def pair_video_scores(first: RunScores, second: RunScores, metric: str) -> tuple[Array, Array]:
    """Return the scores of `first` and of `second` on the videos that both have."""
    first_scores = compute_averages(first)[metric].by_video
    second_scores = compute_averages(second)[metric].by_video
    keys = [key for key in first_scores if key in second_scores]
    return (
        np.array([first_scores[key] for key in keys]),
        np.array([second_scores[key] for key in keys]),
    )


def _test_fold_means(first: RunScores, second: RunScores, metric: str) -> HypothesisTestResult:
    """Run Nadeau and Bengio's corrected t-test on the two runs' per-fold means."""
    folds = max(first.folds, second.folds, key=len)

    def compute_fold_means(scores: RunScores) -> Array:
        averages = compute_averages(scores)[metric]
        if scores.folds.keys() == folds.keys():
            return np.array(list(averages.by_fold.values()))
        # A run without these folds has one prediction per video, which is used in every fold.
        return np.array(
            [np.mean([averages.by_video[key] for key in keys]) for keys in folds.values()]
        )

    test_size = np.mean([len(keys) for keys in folds.values()])
    train_size = max(
        scores.run.lineage.train_videos
        for scores in (first, second)
        if len(scores.folds) == len(folds)
    )
    # If no training size is recorded, assume k-fold cross-validation.
    ratio = test_size / train_size if train_size else 1 / max(len(folds) - 1, 1)
    return run_corrected_t_test(compute_fold_means(first), compute_fold_means(second), float(ratio))
