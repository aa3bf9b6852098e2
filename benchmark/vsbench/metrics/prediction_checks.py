"""Validating a method's prediction, and detecting constant predictions."""

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.kernels import kernel
from vsbench.core.video import Video
from vsbench.summary.score_validation import convert_to_score_vector, reject_negative_scores


def validate_method_scores(values: object, video: Video) -> Array:
    """Return `values` as a validated copy, so that the method cannot modify it later."""
    location = f"The prediction for {video.id}"
    scores = convert_to_score_vector(values, location)
    if len(scores) != video.n_steps:
        raise InputError(
            f"{location} has {len(scores)} scores. Expected {video.n_steps}, one per step."
        )
    reject_negative_scores(scores, location, "If they are logits, pass them through a sigmoid.")
    return scores


@kernel()
def are_constant(predictions: Array) -> Array:
    """Return, for each non-negative row, whether its range is at most 0.001 times its maximum."""
    is_constant = np.ones(len(predictions), np.bool_)
    for row in range(len(predictions)):
        largest, smallest = 0.0, np.inf
        for score in predictions[row]:
            largest, smallest = max(largest, np.float64(score)), min(smallest, np.float64(score))
            if largest - smallest > 1e-3 * largest:
                is_constant[row] = False
                break
    return is_constant
