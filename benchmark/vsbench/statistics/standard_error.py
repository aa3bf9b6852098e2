"""The standard error of a mean score, or of a difference, over both videos and trained models.

A score is modelled as a video effect, plus an effect of the trained model (one for each fold and
seed), plus a residual. The variance over videos misses most of the model effect, because all
videos of a fold share it. The missing part is estimated by the method of moments: from the
variation between seeds, or with one seed from the variation between folds.

With few models, that estimate is often far too low. So a difference must also pass Student's test
on the models' means alone, whose level does not depend on the size of the model effect.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.object_cache import cache_per_object
from vsbench.core.scores import RunScores
from vsbench.scoring.score_runs import is_built_in_floor

MODEL_TEST_LEVEL_RATIO = 1.3
"""The level of the test on the models' means, relative to the nominal level: 6.5% at 5%.

It bounds the rate of false rejections. Requiring both tests at the nominal level would reject
only 2% to 4% of true null hypotheses for small model effects, and lose power.
"""


@dataclass(frozen=True)
class StandardError:
    value: float
    degrees_of_freedom: float
    over_models: tuple["StandardError", ...] = ()
    """The standard errors from the models' means alone. They bound the interval and the p-value."""

    @property
    def ci95(self) -> float:
        """The half-width of the 95% confidence interval."""
        model_level = 0.05 * MODEL_TEST_LEVEL_RATIO
        bounds = [error._compute_half_width(model_level) for error in self.over_models]
        return max([self._compute_half_width(0.05), *bounds])

    def compute_p_value(self, difference: float) -> float:
        """Return the two-sided p-value of the hypothesis that `difference` is 0."""
        from scipy.special import stdtr

        if not difference:
            return 1.0
        t = abs(difference) / self.value if self.value else np.inf
        bounds = [
            error.compute_p_value(difference) / MODEL_TEST_LEVEL_RATIO for error in self.over_models
        ]
        return max([float(2 * stdtr(self.degrees_of_freedom, -t)), *bounds])

    def _compute_half_width(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(self.value * stdtrit(self.degrees_of_freedom, 1 - level / 2))


class _ModelVariance(NamedTuple):
    """The variance that the trained models add to a mean. An estimate can be negative."""

    value: float
    over_models: StandardError


class _Rows(NamedTuple):
    """A run's scores on one metric. All arrays have an item for each seed, fold and video."""

    values: Array
    models: Array
    folds: Array
    videos: Array
    """`models`, `folds` and `videos` are consecutive indices from 0."""


class _TestIndices(NamedTuple):
    models: Array
    folds: Array
    videos: Array
    video_keys: Array
    """The sorted keys that `videos` indexes."""


def count_trained_models(scores: RunScores) -> int:
    """Return the number of (seed, fold) pairs in `scores`, or 0 for a floor or reference row."""
    if scores.run.is_reference or is_built_in_floor(scores.run):
        return 0
    return int(_index_tests(scores).models.max()) + 1


def estimate_standard_error(terms: Iterable[tuple[RunScores, float]], metric: str) -> StandardError:
    """Return the standard error of a weighted sum of means on `metric`. A term is (run, weight).

    The means are over the videos that all runs have. With fewer than two, the result is NaN.
    """
    weights: dict[RunScores, float] = defaultdict(float)
    for scores, weight in terms:
        if weight:
            weights[scores] += weight
    rows = _select_shared_rows(list(weights), metric)
    if not rows:
        return StandardError(np.nan, np.nan)
    by_video = np.sum(
        [weights[run] * _average_by(rows[run].videos, rows[run].values) for run in rows], axis=0
    )
    video_variance, video_df = by_video.var(ddof=1) / len(by_video), len(by_video) - 1

    trained = [run for run in rows if count_trained_models(run) and rows[run].models.any()]
    replicated = [run for run in trained if rows[run].models.max() > rows[run].folds.max()]
    estimates = []
    if replicated:
        estimates.append(_estimate_from_seeds([(rows[run], weights[run]) for run in replicated]))
    if unreplicated := [rows[run] for run in trained if run not in replicated]:
        layout = max(unreplicated, key=lambda run_rows: run_rows.folds.max())
        values = np.sum([weights[run] * _align_values(rows[run], layout) for run in rows], axis=0)
        estimates.append(_estimate_from_folds(layout._replace(values=values)))
    over_models = tuple(estimate.over_models for estimate in estimates)
    # The estimate from the folds includes the variance between seeds, so they are not added.
    largest = max(estimates, key=lambda estimate: estimate.value, default=None)
    if largest is None or largest.value <= 0:
        return StandardError(float(np.sqrt(video_variance)), video_df, over_models)

    variance, model_df = video_variance + largest.value, largest.over_models.degrees_of_freedom
    # Satterthwaite's formula rejects up to 9% of true null hypotheses with five models. Instead,
    # 1/df moves linearly to that of the models, and reaches it when they hold half the variance.
    model_weight = min(1, 2 * largest.value / variance)
    inverse_df = (1 - model_weight) / video_df + model_weight / model_df
    return StandardError(float(np.sqrt(variance)), float(1 / inverse_df), over_models)


def _estimate_from_seeds(weighted_runs: Sequence[tuple[_Rows, float]]) -> _ModelVariance:
    """Estimate from how each run's models differ within a fold. The runs are independent."""
    variance, mean_variances, degrees_of_freedom = 0.0, [], []
    for rows, weight in weighted_runs:
        cells = _index_pairs(rows.folds, rows.videos)
        deviations = rows.values - _average_by(cells, rows.values)[cells]
        model_effects = _average_by(rows.models, deviations)
        model_df = rows.models.max() - rows.folds.max()
        residual_variance = _compute_mean_square(
            deviations - model_effects[rows.models], len(cells) - (cells.max() + 1) - model_df
        )
        mean_square = _compute_mean_square(model_effects, model_df)
        expected_mean_square = residual_variance * np.mean(1 / np.bincount(rows.models))
        factor = weight**2 * _compute_model_factor(rows)
        variance += factor * (mean_square - expected_mean_square)
        mean_variances.append(weight**2 * mean_square / len(model_effects))
        degrees_of_freedom.append(model_df)
    if not (total := sum(mean_variances)):
        return _ModelVariance(0, StandardError(0, np.inf))
    shares = np.array(mean_variances) / total
    combined_df = 1 / np.sum(shares**2 / degrees_of_freedom)  # Satterthwaite
    return _ModelVariance(variance, StandardError(float(np.sqrt(total)), float(combined_df)))


def _estimate_from_folds(rows: _Rows) -> _ModelVariance:
    """Estimate from how much more the fold means differ than their videos explain."""
    fold_means, fold_sizes = _average_by(rows.folds, rows.values), np.bincount(rows.folds)
    fold_count = len(fold_means)
    within_variance = _compute_mean_square(
        rows.values - fold_means[rows.folds], len(rows.values) - fold_count
    )
    # Folds that share videos differ less. For disjoint folds this is `within_variance / size`.
    video_weights = np.bincount(rows.videos, 1 / fold_sizes[rows.folds])
    trace = np.sum(1 / fold_sizes) - np.sum(video_weights**2) / fold_count
    excess_variance = fold_means.var(ddof=1) - within_variance * trace / (fold_count - 1)
    over_folds = StandardError(float(fold_means.std(ddof=1) / np.sqrt(fold_count)), fold_count - 1)
    return _ModelVariance(excess_variance * _compute_model_factor(rows), over_folds)


def _compute_model_factor(rows: _Rows) -> float:
    """Return the share of one model's variance that is in the mean but not in the videos' variance.

    It is the mean, over pairs of different videos, of the weight that they give to the same model.
    """
    test_counts = np.bincount(rows.videos)
    row_weights, video_count = 1 / test_counts[rows.videos], len(test_counts)
    pair_sum = np.sum(np.bincount(rows.models, row_weights) ** 2) - np.sum(row_weights**2)
    return float(pair_sum / (video_count * (video_count - 1)))


def _align_values(rows: _Rows, layout: _Rows) -> Array:
    """Return the mean of `rows` for each fold and video of `layout`.

    If their folds differ, a video's mean over all folds is used in every fold.
    """
    video_count = layout.videos.max() + 1
    cells = np.unique_inverse(rows.folds * video_count + rows.videos)
    layout_cells = np.unique_inverse(layout.folds * video_count + layout.videos)
    if np.array_equal(cells.values, layout_cells.values):
        return _average_by(cells.inverse_indices, rows.values)[layout_cells.inverse_indices]
    return _average_by(rows.videos, rows.values)[layout.videos]


def _select_shared_rows(runs: Sequence[RunScores], metric: str) -> dict[RunScores, _Rows]:
    """Return each run's finite scores on the videos that all have, if there are at least two."""
    masks = {run: np.isfinite(run.values[metric]) for run in runs}
    indices = {run: _index_tests(run) for run in runs}
    first_keys = next(iter(indices.values())).video_keys
    if len(first_keys) > 1 and all(
        masks[run].all() and np.array_equal(indices[run].video_keys, first_keys) for run in runs
    ):
        return {run: _Rows(run.values[metric], *indices[run][:3]) for run in runs}
    shared_keys = set.intersection(
        *(set(indices[run].video_keys[indices[run].videos[masks[run]]]) for run in runs)
    )
    rows = {}
    for run, (models, folds, videos, video_keys) in indices.items():
        mask = masks[run] & np.array([key in shared_keys for key in video_keys])[videos]
        columns = (_reindex(column[mask]) for column in (models, folds, videos))
        rows[run] = _Rows(run.values[metric][mask], *columns)
    return rows if all(run_rows.videos.any() for run_rows in rows.values()) else {}


@cache_per_object
def _index_tests(scores: RunScores) -> _TestIndices:
    seeds, folds, videos = (
        np.unique_inverse(np.array(column)) for column in zip(*scores.tests, strict=True)
    )
    models = _index_pairs(seeds.inverse_indices, folds.inverse_indices)
    return _TestIndices(
        models, folds.inverse_indices, videos.inverse_indices, videos.values.astype(object)
    )


def _index_pairs(first: Array, second: Array) -> Array:
    return np.unique_inverse(first * (second.max() + 1) + second).inverse_indices


def _reindex(indices: Array) -> Array:
    """Return `indices` renumbered from 0 without gaps, in the same order."""
    return (np.cumsum(np.bincount(indices) > 0) - 1)[indices]


def _average_by(groups: Array, values: Array) -> Array:
    return np.bincount(groups, values) / np.bincount(groups)


def _compute_mean_square(deviations: Array, degrees_of_freedom: int) -> float:
    return float(np.sum(deviations**2) / degrees_of_freedom) if degrees_of_freedom > 0 else 0.0
