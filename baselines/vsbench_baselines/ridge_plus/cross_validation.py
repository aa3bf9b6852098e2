"""Selection of the hyperparameters of `ridge-plus` by cross-validation on the training videos.

Each stream gets its own penalty and focus. The streams' held-out predictions then decide the
smoothing and the blend. The criterion is the mean over videos of Pearson's correlation with the
ranks, which follows Kendall's τ and is less noisy.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add

import numpy as np
from scipy.optimize import nnls

from vsbench import Video
from vsbench_baselines.ridge_plus.regression import RegressionSums, compute_topic_weights
from vsbench_baselines.ridge_plus.smoothing import Smoothing, average_similar_steps
from vsbench_baselines.ridge_plus.streams import FEATURES, extract_streams, standardize_columns

PENALTIES = (4e-4, 2e-3, 1e-2, 5e-2, 0.25)
FOCUSES = (0.0, 2.0, 4.0, 8.0)
SHARINGS = (0.0, 0.35, 0.7)
SMOOTHING_SECONDS = (0.0, 0.5, 1.0, 2.0, 4.0)


@dataclass(frozen=True)
class HeldOutVideo:
    """A training video, to be predicted from the inner folds that it is not in."""

    video: Video
    target: np.ndarray
    cosines: np.ndarray
    """The cosine between its subject and each topic."""
    fold: int


@dataclass(frozen=True)
class StreamSettings:
    penalty: float = 1e-2
    focus: float = 0.0


@dataclass(frozen=True)
class Hyperparameters:
    streams: Mapping[str, StreamSettings]
    blend: Mapping[str, float]
    """The weight of each stream's prediction."""
    smoothing: Smoothing


CANDIDATES = [StreamSettings(*values) for values in product(PENALTIES, FOCUSES)]
SMOOTHINGS = [Smoothing(*values) for values in product(SHARINGS, SMOOTHING_SECONDS)]


def select_hyperparameters(
    sums: Mapping[str, Sequence[RegressionSums]], held_out: Sequence[HeldOutVideo]
) -> Hyperparameters:
    """Return the best hyperparameters on `held_out`. `sums` is by stream and inner fold."""
    features_only = {name: float(name == FEATURES) for name in sums}
    if len(sums[FEATURES]) == 1:  # one training video cannot be cross-validated
        return Hyperparameters(dict.fromkeys(sums, StreamSettings()), features_only, Smoothing())

    predictions = _predict_with_candidates(sums, held_out)
    best_index = {}
    for name in sums:
        best_index[name] = int(
            _compute_correlations([by_stream[name] for by_stream in predictions], held_out).argmax()
        )
    best_predictions = [
        np.column_stack([by_stream[name][:, best_index[name]] for name in sums])
        for by_stream in predictions
    ]

    blend = max(
        _fit_blends(best_predictions, held_out), key=lambda candidate: candidate.correlation
    )
    weights = dict(zip(sums, blend.weights.tolist(), strict=True))
    return Hyperparameters(
        {name: CANDIDATES[best_index[name]] for name in sums},
        weights if blend.weights.any() else features_only,  # constant scores have no ranking
        blend.smoothing,
    )


def _predict_with_candidates(
    sums: Mapping[str, Sequence[RegressionSums]], held_out: Sequence[HeldOutVideo]
) -> list[dict[str, np.ndarray]]:
    """Return a steps × candidates array for each video and stream."""
    predictions: list[dict[str, np.ndarray]] = [{} for _ in held_out]
    for fold in range(len(sums[FEATURES])):
        solved = {}
        for name, folds in sums.items():
            training_sums = reduce(add, [*folds[:fold], *folds[fold + 1 :]])
            solved[name] = {penalty: training_sums.solve(penalty) for penalty in PENALTIES}
        for item, by_stream in zip(held_out, predictions, strict=True):
            if item.fold != fold:
                continue
            topic_weights = {
                focus: compute_topic_weights(item.cosines, training_sums.sizes, focus)
                for focus in FOCUSES
            }
            for name, stream in extract_streams(item.video).items():
                weights = [topic_weights[c.focus] @ solved[name][c.penalty] for c in CANDIDATES]
                by_stream[name] = stream @ np.column_stack(weights)
    return predictions


@dataclass(frozen=True)
class _Blend:
    smoothing: Smoothing
    weights: np.ndarray
    correlation: float


def _fit_blends(
    predictions: Sequence[np.ndarray], held_out: Sequence[HeldOutVideo]
) -> Iterator[_Blend]:
    """Yield each smoothing's non-negative least-squares blend of steps × streams `predictions`."""
    videos = [item.video for item in held_out]
    # Dividing by the square root of its length gives each video the same weight.
    targets = np.concatenate([item.target / len(item.target) ** 0.5 for item in held_out])
    scaled = [values / len(values) ** 0.5 for values in predictions]
    similar_means = list(map(average_similar_steps, scaled, videos))
    for smoothing in SMOOTHINGS:
        smoothed = list(map(smoothing.apply, scaled, similar_means, videos))
        weights, _ = nnls(np.concatenate(smoothed), targets)
        blended = [values @ weights[:, None] for values in smoothed]
        yield _Blend(smoothing, weights, _compute_correlations(blended, held_out).item())


def _compute_correlations(
    predictions: Sequence[np.ndarray], held_out: Sequence[HeldOutVideo]
) -> np.ndarray:
    """Return the correlation of each column with the target, averaged over the videos."""
    per_video = [
        standardize_columns(item.target) @ standardize_columns(values) / len(values)
        for values, item in zip(predictions, held_out, strict=True)
    ]
    return np.mean(per_video, axis=0)
