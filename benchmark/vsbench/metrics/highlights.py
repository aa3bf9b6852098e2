"""Average precision for retrieving a video's top clips, as a fraction from 0 to 1.

A clip is five steps. Mr. HiSum's evaluator averages a short last clip over its own length and
rounds the number of top clips down. TripleSumm's pads that clip with zeros and rounds up.
"""

import math

import numpy as np

from vsbench.core.arrays import Array
from vsbench.summary.conventions import Convention

CLIP_STEPS = 5
MAX_EXPONENT = 70  # well above this, the softmax overflows and Mr. HiSum's evaluator fails


def compute_clip_means(scores: Array, padded: bool = False) -> Array:
    """Return the mean of each clip along the last axis. If `padded`, the last is zero-padded."""
    *rows, n_steps = scores.shape
    n_clips = -(-n_steps // CLIP_STEPS)
    steps = np.zeros((*rows, n_clips * CLIP_STEPS), np.float32)
    steps[..., :n_steps] = scores
    lengths = np.full(n_clips, CLIP_STEPS)
    if not padded:
        lengths[-1] = n_steps - CLIP_STEPS * (n_clips - 1)
    # In float64 the sum is exact, so clips with the same values in another order tie.
    sums = steps.reshape(*rows, n_clips, CLIP_STEPS).sum(axis=-1, dtype=np.float64)
    return (sums / lengths).astype(np.float32)


def compute_clip_scores(scores: Array, convention: Convention) -> Array:
    """Return predictions × clips. Mr. HiSum's float32 softmax rounds close scores to ties."""
    clips = compute_clip_means(scores, convention.pads_clips)
    if convention.pads_clips:
        return clips
    if not convention.truncates_to_thousandths:  # makes those ties independent of the scale
        clips = np.ldexp(clips, -_compute_ceil_log2(scores.max(axis=1, keepdims=True)))
    exponentials = np.exp(np.minimum(clips, MAX_EXPONENT), dtype=np.float64).astype(np.float32)
    softmax = exponentials / (exponentials.sum(axis=1, keepdims=True) + np.float32(1e-7))
    return np.where(clips.max(axis=1, keepdims=True) > MAX_EXPONENT, clips, softmax)


def _compute_ceil_log2(values: Array) -> Array:
    """Return the exponent of two that, divided out, brings each of `values` into (0.5, 1]."""
    fraction, exponent = np.frexp(values)
    return exponent - (fraction == 0.5)


def select_top_clips(gtscore: Array, top_fraction: float, convention: Convention) -> Array:
    """Return the indices of the `top_fraction` of clips by `gtscore`. Earlier clips win ties."""
    order = np.argsort(-compute_clip_means(gtscore, convention.pads_clips), kind="stable")
    rounding = math.ceil if convention.pads_clips else math.floor
    return order[: rounding(top_fraction * len(order))]


def compute_average_precision(clip_scores: Array, top_indices: Array) -> float:
    """Return the average precision, or 0 without `top_indices`. Tied clips share one threshold."""
    positives = np.sort(clip_scores[top_indices])
    if not len(positives):
        return 0.0
    hits = len(positives) - positives.searchsorted(positives)
    retrieved = len(clip_scores) - np.sort(clip_scores).searchsorted(positives)
    return float((hits / retrieved).sum() / len(positives))
