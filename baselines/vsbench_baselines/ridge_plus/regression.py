"""Ridge regression that weights each training video by the similarity of its subject.

Training videos are grouped into *topics*. With C the covariance of a stream over all of them, and m
its covariance with the target within one topic, that topic's weights are (C + λ trace(C) I)⁻¹ m.
A new video gets the mean of the topics' weights, each weighted by its number of videos times
exp(focus × the cosine between the subjects). At a focus of 0 this is ordinary ridge regression.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from vsbench_baselines.ridge_plus.streams import normalize_vectors, sample_rows


@dataclass(frozen=True)
class Topics:
    centre: np.ndarray
    """The mean subject. Cosines are taken around it."""
    directions: np.ndarray
    """Topics × the width of a subject, of length 1."""

    @classmethod
    def from_subjects(cls, subjects: np.ndarray) -> "Topics":
        """Return one topic per row of `subjects`."""
        centre = subjects.mean(axis=0)
        return cls(centre, normalize_vectors(subjects - centre))

    def compute_cosines(self, subject: np.ndarray) -> np.ndarray:
        return self.directions @ normalize_vectors(subject - self.centre)


def compute_topic_weights(cosines: np.ndarray, sizes: np.ndarray, focus: float) -> np.ndarray:
    """Return each topic's weight for one video. The weights sum to 1."""
    weights = sizes * np.exp(focus * cosines)
    return (weights / weights.sum()).astype(np.float32)


@dataclass
class RegressionSums:
    """The sufficient statistics of one stream. Videos have equal weight at any length."""

    covariance: np.ndarray
    """Width × width, summed over the videos."""
    with_target: np.ndarray
    """Topics × width, summed over each topic's videos."""
    sizes: np.ndarray
    """The number of videos in each topic."""

    @classmethod
    def create_empty(cls, width: int, topics: int) -> "RegressionSums":
        shapes = (width, width), (topics, width), (topics,)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    def add_video(self, stream: np.ndarray, target: np.ndarray, topic: int) -> None:
        rows, target = sample_rows(stream), sample_rows(target)
        scaled = rows / np.float32(len(rows) ** 0.5)
        self.covariance += scaled.T @ scaled
        self.with_target[topic] += target @ rows / len(rows)
        self.sizes[topic] += 1

    def __add__(self, other: "RegressionSums") -> "RegressionSums":
        return RegressionSums(
            self.covariance + other.covariance,
            self.with_target + other.with_target,
            self.sizes + other.sizes,
        )

    def solve(self, penalty: float) -> np.ndarray:
        """Return the weights as topics × width. `penalty` is relative to the covariance's trace."""
        matrix = self.covariance / self.sizes.sum()
        # A stream that never varies within a video has a trace of 0, and gets weights of zero.
        matrix[np.diag_indices_from(matrix)] += penalty * (np.trace(matrix) or 1)
        means = self.with_target / np.maximum(self.sizes, 1)[:, None]
        return cho_solve(cho_factor(matrix.T, overwrite_a=True), means.T).T
