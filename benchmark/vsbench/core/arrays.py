"""The array type, and array functions that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def normalize_min_max(values: Array) -> Array:
    """Scale `values` to the range 0 to 1. A constant array becomes zeros."""
    shifted = values - values.min()
    return shifted / (shifted.max() or 1)


def resize_frame_axis(values: Array, n_frames: int) -> Array:
    """Truncate the last axis of `values` to `n_frames`, or pad it by repeating its last value."""
    if values.shape[-1] == n_frames:
        return values
    return values[..., np.minimum(np.arange(n_frames), values.shape[-1] - 1)]


def find_selected_spans(summary: Array) -> Array:
    """Return a row of a start index and an exclusive end for each run of True in `summary`."""
    return np.flatnonzero(np.diff(summary, prepend=False, append=False)).reshape(-1, 2)
