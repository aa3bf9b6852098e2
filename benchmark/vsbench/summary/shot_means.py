"""Each shot's mean score, bit-identical to numpy's float32 mean over its frames.

The last bit affects both the truncation to thousandths and the knapsack's tie-breaking, so the
frames are added in the order of numpy's pairwise summation.
"""

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.kernels import kernel

MAX_BLOCK_SIZE = 128  # numpy splits a longer sum in two
MAX_SPLIT_DEPTH = 64


@kernel()
def average_over_shots(scores: Array, picks: Array, shots: Array, n_frames: int) -> Array:
    """Return the mean of float32 `scores`, which are per step or per frame, for each shot."""
    frame_scores = (
        _expand_to_frames(scores, picks, n_frames) if len(scores) == len(picks) else scores
    )
    pending_sizes = np.empty(MAX_SPLIT_DEPTH, np.int64)
    left_sums = np.empty(MAX_SPLIT_DEPTH, np.float32)
    means = np.empty(len(shots), np.float32)
    for shot in range(len(shots)):
        values = frame_scores[shots[shot, 0] : shots[shot, 1] + 1]
        total = _sum_pairwise(values, pending_sizes, left_sums)
        means[shot] = total / np.float32(max(len(values), 1))
    return means


@kernel()
def _expand_to_frames(scores: Array, picks: Array, n_frames: int) -> Array:
    """Give each frame the score of the last step at or before it, or 0 if there is none."""
    frame_scores = np.zeros(n_frames, np.float32)
    for step in range(len(picks)):
        stop = min(picks[step + 1], n_frames) if step + 1 < len(picks) else n_frames
        score = scores[step]
        for frame in range(max(picks[step], 0), stop):
            frame_scores[np.uint64(frame)] = score
    return frame_scores


@kernel()
def _sum_pairwise(values: Array, pending_sizes: Array, left_sums: Array) -> np.float32:
    """Return the sum of `values`. The other arguments are scratch space for a stack of splits.

    A split has the size of its right half in `pending_sizes` until its left half is summed.
    """
    depth, start, size = 0, 0, len(values)
    while True:
        while size > MAX_BLOCK_SIZE:
            left_size = size // 16 * 8
            pending_sizes[depth] = size - left_size
            depth, size = depth + 1, left_size
        total = _sum_block(values[start : start + size])
        start += size
        while depth and not pending_sizes[depth - 1]:
            depth -= 1
            total = left_sums[depth] + total
        if not depth:
            return total
        left_sums[depth - 1], size, pending_sizes[depth - 1] = total, pending_sizes[depth - 1], 0


@kernel()
def _sum_block(values: Array) -> np.float32:
    """Return the sum of `values`: in eight interleaved partial sums, then the remainder."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
    for group in range(len(values) // 8):
        i = 8 * group
        s0, s1, s2, s3 = s0 + values[i], s1 + values[i + 1], s2 + values[i + 2], s3 + values[i + 3]
        s4, s5 = s4 + values[i + 4], s5 + values[i + 5]
        s6, s7 = s6 + values[i + 6], s7 + values[i + 7]
    total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for index in range(len(values) // 8 * 8, len(values)):
        total += values[index]
    return total
