"""Converting the scores that a method or a user supplies to a validated vector."""

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError


def convert_to_score_vector(values: object, location: str) -> Array:
    """Return a list, array or tensor as a finite float32 vector. Axes of size 1 are dropped."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().float()
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError
        with np.errstate(over="ignore"):
            array = array.astype(np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{location}: expected a list of numbers, one for each step.") from None
    if array.size != max(array.shape, default=1):
        raise InputError(
            f"{location}: expected one score for each step, not the shape {array.shape}."
        )
    vector = array.ravel()
    if np.count_nonzero(is_finite := np.isfinite(vector)) < len(vector):
        index = int(np.argmin(is_finite))
        raise InputError(
            f"{location}: score {index + 1} is NaN, infinite or missing. Expected finite numbers."
        )
    return vector


def reject_negative_scores(scores: Array, location: str, remedy: str) -> None:
    if scores.min() < 0:
        raise InputError(
            f"{location}: negative scores, down to {scores.min():.4g}. The knapsack never picks a "
            f"negative shot, so F1 would be wrong. {remedy}"
        )
