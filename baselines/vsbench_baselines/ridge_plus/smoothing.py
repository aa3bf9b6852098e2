"""Smoothing of a video's predictions: across steps with similar features, and then over time."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from vsbench import Video
from vsbench_baselines.ridge_plus.streams import (
    estimate_step_seconds,
    normalize_vectors,
    sample_rows,
)

SHARPNESS = 3  # a step's weight in `average_similar_steps` is exp(SHARPNESS × cosine)


@dataclass(frozen=True)
class Smoothing:
    sharing: float = 0.0
    """The fraction of a step's prediction that is replaced by the mean over similar steps."""
    seconds: float = 0.0
    """The standard deviation of a Gaussian over time."""

    def apply(self, values: np.ndarray, similar_means: np.ndarray, video: Video) -> np.ndarray:
        """Smooth `values`, a row per step. `similar_means` is their `average_similar_steps`."""
        mixed = (1 - self.sharing) * values + self.sharing * similar_means
        if self.seconds == 0:
            return mixed
        return gaussian_filter1d(
            mixed, self.seconds / estimate_step_seconds(video), axis=0, mode="nearest"
        )


def average_similar_steps(values: np.ndarray, video: Video) -> np.ndarray:
    """Return, for each step, the mean of `values` weighted by feature similarity to that step."""
    directions = normalize_vectors(video.features - video.features.mean(axis=0))
    weights = np.exp(SHARPNESS * (directions @ sample_rows(directions).T))
    return (weights / weights.sum(axis=1, keepdims=True)) @ sample_rows(values)
