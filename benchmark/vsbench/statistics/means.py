"""Means and spreads of a run's scores."""

from dataclasses import dataclass

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.object_cache import cache_per_object
from vsbench.core.scores import RunScores
from vsbench.statistics.standard_error import StandardError, estimate_standard_error


@dataclass(frozen=True)
class Mean:
    value: float
    """The mean over each fold's videos, then over folds, then over seeds."""
    standard_error: StandardError
    """Over the videos, each counted once, and the trained models."""
    sd_folds: float
    sd_seeds: float
    videos: int
    folds: int
    seeds: int

    @property
    def sem(self) -> float:
        return self.standard_error.value

    @property
    def ci95(self) -> float:
        return self.standard_error.ci95


@dataclass(frozen=True)
class Averages:
    """A run's scores on one metric, averaged in each of the ways that tables and tests need."""

    mean: Mean
    by_video: dict[str, float]
    """Each video's score, averaged over seeds and over the folds that test it."""
    by_fold: dict[int, float]
    """Each fold's mean, averaged over seeds."""


@cache_per_object
def compute_averages(scores: RunScores) -> dict[str, Averages]:
    """Return the averages of `scores` for each metric that has a finite value."""
    seeds, folds, videos = (
        np.unique_inverse(np.array(column)) for column in zip(*scores.tests, strict=True)
    )
    seed_count, fold_count = len(seeds.values), len(folds.values)
    trials = seeds.inverse_indices * fold_count + folds.inverse_indices
    averages = {}
    for metric, values in scores.values.items():
        by_trial = _compute_group_means(values, trials, seed_count * fold_count)
        by_seed = _compute_group_means(by_trial, np.arange(by_trial.size) // fold_count, seed_count)
        by_fold = _compute_group_means(by_trial, np.arange(by_trial.size) % fold_count, fold_count)
        by_video = _compute_group_means(values, videos.inverse_indices, len(videos.values))
        seed_means, fold_means = (
            _map_finite_values(seeds.values, by_seed),
            _map_finite_values(folds.values, by_fold),
        )
        if video_means := _map_finite_values(videos.values, by_video):
            mean = Mean(
                value=float(np.mean(list(seed_means.values()))),
                standard_error=estimate_standard_error([(scores, 1)], metric),
                sd_folds=_compute_standard_deviation(by_fold),
                sd_seeds=_compute_standard_deviation(by_seed),
                videos=len(video_means),
                folds=len(fold_means),
                seeds=len(seed_means),
            )
            averages[metric] = Averages(mean, video_means, fold_means)
    return averages


def compute_means(scores: RunScores) -> dict[str, Mean]:
    """Return the mean of `scores` for each metric that has a finite value."""
    return {metric: averages.mean for metric, averages in compute_averages(scores).items()}


def _compute_group_means(values: Array, groups: Array, group_count: int) -> Array:
    """Return the mean of the finite `values` in each group, or NaN for a group with none."""
    is_finite = np.isfinite(values)
    counts = np.bincount(groups[is_finite], minlength=group_count)
    return np.bincount(groups[is_finite], values[is_finite], group_count) / np.where(
        counts, counts, np.nan
    )


def _map_finite_values(keys: Array, values: Array) -> dict:
    is_finite = np.isfinite(values)
    return dict(zip(keys[is_finite].tolist(), values[is_finite].tolist(), strict=True))


def _compute_standard_deviation(values: Array) -> float:
    finite_values = values[np.isfinite(values)]
    return float(finite_values.std(ddof=1)) if len(finite_values) > 1 else np.nan
