"""Agreement of binary summaries with each annotator's, per frame. Values are fractions.

A ratio whose denominator is zero counts as 0.
"""

from dataclasses import dataclass

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.kernels import kernel

BIT_COUNTS = np.bitwise_count(np.arange(256, dtype=np.uint8))


@dataclass(frozen=True)
class PackedReferences:
    bits: Array
    """Bytes × annotators, with eight frames per byte."""
    frame_counts: Array
    """The frames in each annotator's summary."""

    @classmethod
    def from_summaries(cls, summaries: Array) -> "PackedReferences":
        bits = np.packbits(summaries, axis=1)
        frame_counts = np.bitwise_count(bits).sum(axis=1, dtype=np.float64)
        return cls(np.ascontiguousarray(bits.T), frame_counts)

    def compute_overlap(self, summaries: Array) -> "Overlap":
        """Return the overlap with `summaries`: boolean, summaries × frames."""
        summary_bits = np.packbits(summaries, axis=1)
        shared, selected, f1 = _compare_frames(summary_bits, self.bits, self.frame_counts)
        return Overlap(shared, selected, self.frame_counts, summaries.shape[1], f1)


@kernel()
def _compare_frames(
    summary_bits: Array, reference_bits: Array, reference_counts: Array
) -> tuple[Array, Array, Array]:
    """Return the `shared`, `selected` and `f1` of an `Overlap`."""
    shape = row_count, annotator_count = len(summary_bits), len(reference_counts)
    shared, selected, f1 = np.zeros(shape), np.zeros((row_count, 1)), np.zeros(shape)
    for row in range(row_count):
        for index in range(len(reference_bits)):
            byte = summary_bits[row, index]
            if byte:
                selected[row, 0] += BIT_COUNTS[byte]
                for annotator in range(annotator_count):
                    shared[row, annotator] += BIT_COUNTS[byte & reference_bits[index, annotator]]
        for annotator in range(annotator_count):
            frame_count = reference_counts[annotator] + selected[row, 0]
            f1[row, annotator] = 2 * shared[row, annotator] / max(frame_count, 1.0)
    return shared, selected, f1


@dataclass(frozen=True)
class Overlap:
    """Counts of frames. Each property is an array of summaries × annotators."""

    shared: Array
    """Summaries × annotators: the frames in both."""
    selected: Array
    """Summaries × 1: the frames in each summary."""
    reference: Array
    """The frames in each annotator's summary."""
    n_frames: int
    f1: Array
    """Summaries × annotators. It is computed with the counts, which saves array operations."""

    @property
    def precision(self) -> Array:
        return _divide_or_zero(self.shared, self.selected)

    @property
    def recall(self) -> Array:
        return _divide_or_zero(self.shared, self.reference)

    @property
    def kappa(self) -> Array:
        n, a, b = self.n_frames, self.selected, self.reference
        return _divide_or_zero(2 * (n * self.shared - a * b), a * (n - b) + b * (n - a))

    @property
    def pearson(self) -> Array:
        n, a, b = self.n_frames, self.selected, self.reference
        return _divide_or_zero(n * self.shared - a * b, np.sqrt(a * (n - a) * b * (n - b)))


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Divide counts of frames. A `denominator` is at least 1, or else it and `numerator` are 0."""
    return numerator / np.maximum(denominator, 1.0)
