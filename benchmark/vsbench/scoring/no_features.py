"""The predictions of the `no-features` floor: a ridge regression on position and shot length.

Each video is predicted from the labels of the other videos. Cross-validation selects the penalty,
also without that video.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.video import Example, Video
from vsbench.metrics.rank_correlation import compute_fractional_ranks

ASSUMED_FPS = 30  # dataset files seldom hold a frame rate
EDGE_DECAY_SECONDS = np.array([2, 8, 32])
POSITION_FREQUENCIES = np.arange(1, 5)
SHOT_SMOOTHING_SECONDS = (0.5, 1, 2, 4)
SHOT_LENGTH_STD = 0.3  # about that of the position columns, which share its penalty
COLUMN_COUNT = (
    2 * len(EDGE_DECAY_SECONDS) + len(POSITION_FREQUENCIES) + len(SHOT_SMOOTHING_SECONDS) + 1
)
PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)
"""Each training video has a total weight of 1. A tie selects the first penalty."""
MAX_FOLDS = 25
PRIOR_WEIGHTS = np.append(np.zeros(COLUMN_COUNT - 1), -0.1)
"""The weights without any training video: shorter shots score higher."""


def predict_leave_one_out(examples: Mapping[str, Example]) -> Iterator[tuple[str, Array]]:
    """Yield each key of `examples` with step scores in (0, 1), fitted on the other examples."""
    keys = sorted(examples)
    moments = np.array([_compute_moments(examples[key]) for key in keys])
    fold_count = min(len(keys), MAX_FOLDS)
    fold_moments = np.array([moments[fold::fold_count].sum(axis=0) for fold in range(fold_count)])
    penalties = [_select_penalty(np.delete(fold_moments, fold, 0)) for fold in range(fold_count)]
    total_moments = moments.sum(axis=0)
    for index, key in enumerate(keys):
        weights = _solve_ridge(total_moments - moments[index], penalties[index % fold_count])
        # Unlike a matrix product, this sum gives equal rows exactly equal scores.
        centred_ranks = (_build_design_matrix(examples[key].video) * weights).sum(axis=1)
        # The knapsack needs positive scores, and clipping would create ties.
        yield key, (0.5 + 0.5 * np.tanh(2 * centred_ranks)).astype(np.float32)


def _select_penalty(fold_moments: Array) -> float:
    """Return the penalty with the least squared error on each fold when fitted on the others."""
    if len(fold_moments) < 2:
        return PENALTIES[0]

    def compute_error(penalty: float) -> float:
        weights = _solve_ridge(fold_moments.sum(axis=0) - fold_moments, penalty)
        # wᵀXᵀXw − 2wᵀXᵀy. The remaining term, yᵀy, does not depend on the penalty.
        coefficients = np.column_stack([weights, np.full(len(weights), -2)])
        return float(np.einsum("fi,fij,fj->", weights, fold_moments, coefficients))

    return min(PENALTIES, key=compute_error)


def _solve_ridge(moments: Array, penalty: float) -> Array:
    """Return the weights for `moments`, or for each of a stack, shrunk towards `PRIOR_WEIGHTS`."""
    gram = moments[..., :-1] + penalty * np.eye(COLUMN_COUNT)
    return np.linalg.solve(gram, moments[..., -1:] + penalty * PRIOR_WEIGHTS[:, None])[..., 0]


def _compute_moments(example: Example) -> Array:
    """Return [XᵀX, Xᵀy] / steps for the design matrix X and the centred label ranks y."""
    importance = _get_step_importance(example)
    if importance is None:
        return np.zeros((COLUMN_COUNT, COLUMN_COUNT + 1))
    design, targets = _build_design_matrix(example.video), compute_fractional_ranks(importance)
    return design.T @ np.column_stack([design, targets - 0.5]) / len(design)


def _get_step_importance(example: Example) -> Array | None:
    """Return `gtscore`, or else the annotators' mean score or summary at each step."""
    if example.gtscore is not None:
        return example.gtscore
    if example.user_scores is not None:
        return example.user_scores.mean(axis=0)
    if example.user_summary is not None:
        return example.user_summary[:, example.video.picks].mean(axis=0)
    return None


def _build_design_matrix(video: Video) -> Array:
    """Return steps × `COLUMN_COUNT`, with each column centred. The last is the shot length."""
    fps = ASSUMED_FPS if video.n_frames > video.n_steps else 1  # Mr. HiSum's frames are seconds
    frames, steps_per_second = video.picks + 0.5, fps * video.n_steps / video.n_frames
    shot_lengths = SHOT_LENGTH_STD * _standardize_shot_lengths(video)
    design = np.column_stack(
        [
            np.exp(-frames[:, None] / fps / EDGE_DECAY_SECONDS),
            np.exp(-(video.n_frames - frames[:, None]) / fps / EDGE_DECAY_SECONDS),
            np.cos(np.pi * np.outer(frames / video.n_frames, POSITION_FREQUENCIES)),
            *(
                _smooth_gaussian(shot_lengths, seconds * steps_per_second)
                for seconds in SHOT_SMOOTHING_SECONDS
            ),
            shot_lengths,
        ]
    )
    return design - design.mean(axis=0)


def _smooth_gaussian(values: Array, sigma_steps: float) -> Array:
    radius = round(4 * sigma_steps)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_steps) ** 2)
    return np.convolve(np.pad(values, radius, "edge"), kernel / kernel.sum(), "valid")


def _standardize_shot_lengths(video: Video) -> Array:
    """Return the z-score of the log length of each step's shot, or zeros if all are equal."""
    if len(video.shots):
        lengths = np.maximum(video.shots[:, 1] - video.shots[:, 0] + 1, 1)[video.step_shots]
        if np.ptp(lengths):
            log_lengths = np.log(lengths)
            return (log_lengths - log_lengths.mean()) / log_lengths.std()
    return np.zeros(video.n_steps)
