"""Kendall's τ-b and Spearman's ρ of predictions against several references, with ties.

The correlation with a constant is undefined, and counts as 0.
"""

from dataclasses import dataclass

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.kernels import kernel


@dataclass(frozen=True)
class RankedReferences:
    """References, ranked once so that each prediction costs one sort."""

    levels: Array
    """References × values: the dense rank of each value within its row."""
    counts: Array
    """References × levels: how many values each level has."""

    def drop_reference(self, reference: int) -> "RankedReferences":
        return RankedReferences(
            np.delete(self.levels, reference, 0), np.delete(self.counts, reference, 0)
        )


def rank_references(references: Array) -> RankedReferences:
    rows = np.ascontiguousarray(np.atleast_2d(references), np.float64)
    levels, counts = _compute_dense_ranks(rows, np.argsort(rows, axis=1))
    return RankedReferences(levels, np.ascontiguousarray(counts[:, : levels.max() + 1]))


@dataclass(frozen=True)
class Correlations:
    """For each prediction, the mean over the references."""

    kendall: Array
    spearman: Array


def compute_correlations(predictions: Array, references: RankedReferences) -> Correlations:
    rows = np.ascontiguousarray(predictions, np.float64)
    pairs = np.array(
        [
            _compute_tau_and_rho(row, order, references.levels, references.counts)
            for row, order in zip(rows, np.argsort(rows, axis=1), strict=True)
        ]
    )
    return Correlations(kendall=pairs[:, 0], spearman=pairs[:, 1])


@kernel()
def _compute_dense_ranks(rows: Array, orders: Array) -> tuple[Array, Array]:
    levels, counts = np.zeros(rows.shape, np.int32), np.zeros(rows.shape, np.int32)
    for row in range(len(rows)):
        values, order, level = rows[row], orders[row], 0
        for index in range(len(order)):
            if index and values[order[index]] != values[order[index - 1]]:
                level += 1
            levels[row, order[index]] = level
            counts[row, level] += 1
    return levels, counts


@kernel()
def _compute_tau_and_rho(
    values: Array, order: Array, levels: Array, counts: Array
) -> tuple[float, float]:
    sizes = np.zeros(len(values), np.int32)  # of the groups of tied values, in ascending order
    last = 0
    for index in range(len(order)):
        if index and values[order[index]] != values[order[index - 1]]:
            last += 1
        sizes[last] += 1
    sizes = sizes[: last + 1]
    ranks, untied_pairs, sum_of_squares = _compute_tie_sums(sizes, len(values))

    tau = rho = 0.0
    for row in range(len(levels)):
        row_ranks, row_untied_pairs, row_sum_of_squares = _compute_tie_sums(
            counts[row], len(values)
        )
        if untied_pairs and row_untied_pairs:
            concordance, covariance = _compute_pair_sums(
                order, sizes, ranks, levels[row], row_ranks
            )
            tau += concordance / np.sqrt(untied_pairs * row_untied_pairs)
            rho += covariance / np.sqrt(sum_of_squares * row_sum_of_squares)
    return tau / len(levels), rho / len(levels)


@kernel()
def _compute_tie_sums(sizes: Array, value_count: int) -> tuple[Array, float, float]:
    """Return the tie groups' centred ranks, the untied pair count and the ranks' sum of squares."""
    ranks = np.empty(len(sizes))
    below = untied_pairs = sum_of_squares = 0.0
    for group in range(len(sizes)):
        ranks[group] = below + (sizes[group] - value_count) / 2
        untied_pairs += sizes[group] * below
        sum_of_squares += sizes[group] * ranks[group] * ranks[group]
        below += sizes[group]
    return ranks, untied_pairs, sum_of_squares


@kernel()
def _compute_pair_sums(
    order: Array, sizes: Array, ranks: Array, levels: Array, level_ranks: Array
) -> tuple[int, float]:
    """Return concordant minus discordant pairs, and the sum of the products of the ranks."""
    # A binary tree over the levels counts the values seen so far. Every path from a leaf to the
    # root has the same length, which avoids branch mispredictions.
    depth = 1
    while 1 << depth < len(level_ranks):
        depth += 1
    tree = np.zeros(2 << depth, np.int64)
    concordance, covariance, start = 0, 0.0, 0
    for group in range(len(sizes)):
        stop = start + sizes[group]
        for index in range(start, stop):
            level = levels[order[index]]
            covariance += ranks[group] * level_ranks[level]
            node = level + (1 << depth)
            for _ in range(depth):
                concordance += tree[np.uint64(node ^ 1)] * (2 * (node & 1) - 1)
                node >>= 1
        for index in range(start, stop):
            node = levels[order[index]] + (1 << depth)
            for _ in range(depth):
                tree[np.uint64(node)] += 1
                node >>= 1
        start = stop
    return concordance, covariance


def compute_fractional_ranks(values: Array) -> Array:
    """Return the fraction of `values` below each value, with ties counting half."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2 / len(values)
