"""Two-sided tests of the difference between two arrays of scores.

They return p-values and decide nothing: `significance.py` does that.
"""

from dataclasses import dataclass, replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.statistics.standard_error import StandardError

PERMUTATION_COUNT = 9999


@dataclass(frozen=True)
class HypothesisTestResult:
    """The field names are the values of the `metric` column in the output of `vsbench compare`."""

    difference: float
    ci_low: float
    ci_high: float
    effect_size: float
    """Cohen's d: of the differences for a paired test, and pooled for the two-sample test."""
    statistic: float
    p: float
    n: float


def run_paired_t_test(first: Array, second: Array) -> HypothesisTestResult:
    return _test_differences(first - second, 1 / len(first))


def run_mixed_t_test(
    first: Array, second: Array, standard_error: StandardError
) -> HypothesisTestResult:
    """Run the paired t-test with a `standard_error` that also covers the trained models."""
    differences = first - second
    _require_two_samples(len(differences))
    return _compute_t_test(differences.mean(), differences.std(ddof=1), standard_error, len(first))


def run_corrected_t_test(
    first: Array, second: Array, test_train_ratio: float
) -> HypothesisTestResult:
    """Run Nadeau and Bengio's corrected t-test on `first` and `second`, one mean per split.

    `test_train_ratio` is a split's number of test videos divided by that of its training videos.
    """
    return _test_differences(first - second, 1 / len(first) + test_train_ratio)


def run_wilcoxon_test(first: Array, second: Array) -> HypothesisTestResult:
    """Run Wilcoxon's signed-rank test. The interval and effect size are the paired t-test's."""
    from scipy import stats

    t_test = run_paired_t_test(first, second)
    if (first == second).all():
        return t_test
    result = stats.wilcoxon(first, second)
    return replace(t_test, statistic=float(result.statistic), p=float(result.pvalue))


def run_permutation_test(first: Array, second: Array) -> HypothesisTestResult:
    """Run a paired permutation test. The interval and effect size are the paired t-test's."""
    from scipy import stats

    t_test = run_paired_t_test(first, second)
    result = stats.permutation_test(
        (first - second,),
        np.mean,
        permutation_type="samples",
        n_resamples=PERMUTATION_COUNT,
        batch=500,
        rng=0,
    )
    return replace(t_test, statistic=float(result.statistic), p=float(result.pvalue))


def run_two_sample_t_test(first: Array, second: Array) -> HypothesisTestResult:
    _require_two_samples(len(first))
    return t_test_from_summary(
        (first.mean(), first.std(ddof=1), len(first)),
        (second.mean(), second.std(ddof=1), len(second)),
    )


def t_test_from_summary(
    a: tuple[float, float, int], b: tuple[float, float, int]
) -> HypothesisTestResult:
    """Run the pooled two-sample t-test. `a` and `b` are each (mean, standard deviation, count)."""
    (mean_a, sd_a, count_a), (mean_b, sd_b, count_b) = a, b
    degrees_of_freedom = count_a + count_b - 2
    pooled_sd = np.sqrt(((count_a - 1) * sd_a**2 + (count_b - 1) * sd_b**2) / degrees_of_freedom)
    standard_error = StandardError(
        pooled_sd * np.sqrt(1 / count_a + 1 / count_b), degrees_of_freedom
    )
    return _compute_t_test(mean_a - mean_b, pooled_sd, standard_error, count_a + count_b)


def _test_differences(differences: Array, variance_factor: float) -> HypothesisTestResult:
    count = len(differences)
    _require_two_samples(count)
    sd = differences.std(ddof=1)
    standard_error = StandardError(sd * np.sqrt(variance_factor), count - 1)
    return _compute_t_test(differences.mean(), sd, standard_error, count)


def _compute_t_test(
    difference: float, sd: float, standard_error: StandardError, count: int
) -> HypothesisTestResult:
    """Test whether `difference` is zero. The effect size is `difference / sd`."""
    with np.errstate(divide="ignore"):  # if sd is 0, t is infinite unless the difference is 0 too
        t, effect_size = (
            np.float64(difference) / scale if difference else 0.0
            for scale in (standard_error.value, sd)
        )
    half_width = standard_error.ci95
    return HypothesisTestResult(
        difference=float(difference),
        ci_low=float(difference - half_width),
        ci_high=float(difference + half_width),
        effect_size=float(effect_size),
        statistic=float(t),
        p=standard_error.compute_p_value(float(difference)),
        n=float(count),
    )


def _require_two_samples(count: int) -> None:
    if count < 2:
        raise InputError(
            f"A test needs at least two videos, or two folds if corrected; there is {count}."
        )
