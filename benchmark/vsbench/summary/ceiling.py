"""The highest F1 that any selection of complete shots within a budget can reach.

F1 is twice the number of frames shared with a reference, divided by the sum of both summaries'
lengths. A table of the maximum shared frames for each summary length therefore gives the maximum.
"""

from dataclasses import dataclass

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.kernels import kernel


@dataclass(frozen=True)
class F1Ceiling:
    """The highest reachable F1 under each aggregation rule, in percent."""

    f1_mean: float
    """An upper bound, with the shortest reference's length in every denominator."""
    f1_max: float
    """The exact maximum."""


def compute_f1_ceiling(
    references: Array, starts: Array, lengths: Array, budget_frames: int
) -> F1Ceiling:
    """Return the F1 ceiling for summaries of at most `budget_frames` frames.

    `references` is boolean, annotators × frames. `starts` and `lengths` give each shot's first
    frame and frame count.
    """
    shared = _count_shared_frames(references, starts, lengths)
    reference_lengths = np.count_nonzero(references, axis=1)
    per_annotator = np.array(
        [
            _compute_best_f1(frames, lengths, budget_frames, reference_length)
            for frames, reference_length in zip(shared, reference_lengths, strict=True)
        ]
    )
    # An empty reference contributes an F1 of 0 for every selection.
    shortest = min(reference_lengths[reference_lengths > 0], default=0)
    mean_bound = _compute_best_f1(shared.mean(axis=0), lengths, budget_frames, shortest)
    return F1Ceiling(min(mean_bound, float(per_annotator.mean())), float(per_annotator.max()))


def _count_shared_frames(references: Array, starts: Array, lengths: Array) -> Array:
    """Return the number of each reference's frames in each shot, as annotators × shots."""
    n_frames = references.shape[1]
    firsts, stops = np.minimum(starts, n_frames), np.minimum(starts + lengths, n_frames)
    shared = np.empty((len(references), len(starts)), np.int32)
    for row, reference in zip(shared, references, strict=True):
        frames = np.flatnonzero(reference)
        row[:] = np.searchsorted(frames, stops) - np.searchsorted(frames, firsts)
    return shared


def _compute_best_f1(
    shared: Array, lengths: Array, budget_frames: int, reference_frames: int
) -> float:
    is_candidate = (shared > 0) & (lengths <= budget_frames)
    capacity = min(budget_frames, int(lengths[is_candidate].sum()))
    max_shared = _compute_max_shared_frames(
        shared[is_candidate], lengths[is_candidate].astype(np.int64), capacity
    )
    length_sums = np.maximum(np.arange(capacity + 1) + reference_frames, 1)
    return 200 * float((max_shared / length_sums).max())


@kernel()
def _compute_max_shared_frames(shared: Array, lengths: Array, capacity: int) -> Array:
    """Return, for each summary length up to `capacity`, the maximum number of shared frames."""
    max_shared = np.zeros(capacity + 1, shared.dtype)
    next_row = np.zeros(capacity + 1, shared.dtype)
    for shot in range(len(shared)):
        length = lengths[shot]
        for index in range(length):
            next_row[index] = max_shared[index]
        _update_row(max_shared, max_shared[length:], next_row[length:], shared[shot])
        max_shared, next_row = next_row, max_shared
    return max_shared


@kernel()
def _update_row(shorter_cells: Array, current_cells: Array, output: Array, gain: float) -> None:
    """Fill `output` with the better of selecting a shot, which adds `gain`, and skipping it.

    The arguments are slices indexed from zero, so that the loop compiles to vector instructions.
    """
    for length in range(len(output)):
        with_shot = output.dtype.type(shorter_cells[length] + gain)
        without_shot = current_cells[length]
        output[length] = with_shot if with_shot > without_shot else without_shot
