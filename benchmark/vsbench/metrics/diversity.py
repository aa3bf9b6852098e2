"""The visual similarity of the selected steps."""

import numpy as np

from vsbench.core.arrays import Array

UNIT_NORM_TOLERANCE = 5e-3  # covers the rounding error of low-precision storage


def compute_mean_cosine(features: Array) -> float:
    """Return the mean cosine over all pairs of distinct rows in O(rows). NaN without a pair."""
    row_count = len(features)
    if row_count < 2:
        return np.nan
    norms = np.sqrt(np.einsum("ij,ij->i", features, features))
    # Features that were stored with unit norm are not rescaled, as in DSNet's evaluator.
    scales = 1 / np.where(
        np.abs(norms - 1) < UNIT_NORM_TOLERANCE, 1, np.where(norms > 0, norms, np.inf)
    )
    vector_sum = (scales @ features).astype(np.float64)
    scaled_norms = (scales * norms).astype(np.float64)
    return float(
        (vector_sum @ vector_sum - scaled_norms @ scaled_norms) / (row_count * (row_count - 1))
    )
