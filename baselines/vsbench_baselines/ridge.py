"""Ridge regression from a step's features to its importance."""

from collections.abc import Sequence

import numpy as np
from pydantic import PositiveFloat

from vsbench import Example, Method, Video


class Ridge(Method):
    fidelity = "Closed form, on gtscore centred per video."
    fine_tunes = False

    class Config(Method.Config):
        penalty: PositiveFloat = 10.0

    def fit(self, examples: Sequence[Example]) -> None:
        """Fit from running sums, so the features never have to fit in memory together."""
        from scipy.linalg.blas import ssyrk

        width = examples[0].video.features.shape[1]
        gram, moment, total = np.zeros((width, width)), np.zeros(width), np.zeros(width)
        for example in examples:
            features, score = example.video.features, example.importance
            # The upper half of `features.T @ features`. Mirroring it costs more than the product.
            gram += ssyrk(1, features.T, lower=True).T
            moment += (score - score.mean()) @ features
            total += features.sum(axis=0)
        gram += np.triu(gram, 1).T
        steps = sum(example.video.n_steps for example in examples)
        gram -= np.outer(total, total / steps)
        gram[np.diag_indices(width)] += self.config.penalty
        self.weights = np.linalg.solve(gram, moment).astype(np.float32)
        # The knapsack is not shift-invariant: restore the labels' mean.
        level = np.mean([example.importance.mean() for example in examples])
        self.offset = float(level - total @ self.weights / steps)

    def predict(self, video: Video) -> np.ndarray:
        return np.maximum(video.features @ self.weights + self.offset, 0)
