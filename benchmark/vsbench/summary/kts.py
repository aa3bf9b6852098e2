"""Exact kernel temporal segmentation (Potapov et al., ECCV 2014) with a linear kernel.

J(m) is the least within-shot scatter with m change points, and KTS minimises J(m) + g(m) with
g(m) = m (ln(T/m) + 1) / 2. Since g is concave, the optimum is a vertex of J's lower convex hull,
and each vertex is the answer for some linear penalty per change point. So we branch and bound
over the hull, and solve each linear penalty with a pruned dynamic programme (PELT, Killick et al.
2012), instead of filling the usual table in O(T³).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.kernels import kernel
from vsbench.core.limits import MAX_STEPS, check_limit

BLOCK_STEPS = 128  # steps whose inner products are computed in one matrix product
CACHE_BYTES = 2**30
TOLERANCE = 1e-9


def segment(features: ArrayLike) -> Array:
    """Return the first step of each shot but the first, for unit-norm steps × width `features`."""
    values = np.asarray(features)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"KTS needs features of steps × width, not of shape {values.shape}.")
    check_limit(len(values), MAX_STEPS, "steps", "KTS")
    if not np.isfinite(values).all():
        raise InputError("KTS cannot segment features that hold NaN or infinity.")
    return _search_hull(_ScatterSolver(values)).starts


@dataclass(frozen=True)
class _HullVertex:
    starts: Array
    scatter: float
    slope: float
    """No segmentation lies below the line through the vertex with the negative of this slope."""

    @property
    def change_point_count(self) -> int:
        return len(self.starts)


class _ScatterSolver:
    """Computes the scatter of any range of steps from inner products of the cumulative features."""

    def __init__(self, features: Array) -> None:
        self.n_steps = len(features)
        self.sums = np.zeros((self.n_steps + 1, features.shape[1]))
        centred = self.sums[1:]
        centred[:] = features
        centred -= centred.mean(axis=0)  # preserves the scatter and keeps the sums small
        self.total = float(np.einsum("ij,ij->", centred, centred))
        for step in range(self.n_steps):  # several times faster than np.cumsum on axis 0
            self.sums[step + 1] += self.sums[step]
        self.norms = np.einsum("ij,ij->i", self.sums, self.sums)
        self.blocks: dict[int, Array] = {}

    def compute_inner_products(self, first: int, stop: int, earliest: int) -> Array:
        """Return the products of `sums[first:stop]` with at least `sums[earliest:stop]`."""
        block = self.blocks.pop(first, np.empty((stop - first, 0)))
        cached_start = stop - block.shape[1]
        if earliest < cached_start:
            block = np.hstack([self.sums[first:stop] @ self.sums[earliest:cached_start].T, block])
        if block.nbytes + sum(cached.nbytes for cached in self.blocks.values()) <= CACHE_BYTES:
            self.blocks[first] = block
        return block

    def solve(self, penalty: float) -> _HullVertex:
        """Return the segmentation that minimises scatter plus `penalty` per change point."""
        cost, previous = np.zeros(self.n_steps + 1), np.zeros(self.n_steps + 1, np.int64)
        candidate_starts, candidate_count = np.zeros(self.n_steps + 1, np.int64), 1
        for first in range(1, self.n_steps + 1, BLOCK_STEPS):
            block = self.compute_inner_products(
                first, min(first + BLOCK_STEPS, self.n_steps + 1), int(candidate_starts[0])
            )
            candidate_count = _advance_pelt(
                block, self.norms, first, penalty, cost, previous, candidate_starts, candidate_count
            )
        starts, step = [], previous[self.n_steps]
        while step:
            starts.append(step)
            step = previous[step]
        scatter = self.total + cost[self.n_steps] - penalty * (len(starts) + 1)
        return _HullVertex(np.array(starts[::-1], np.int64), scatter, penalty)


@kernel()
def _advance_pelt(
    block: Array,
    norms: Array,
    first: int,
    penalty: float,
    cost: Array,
    previous: Array,
    candidate_starts: Array,
    candidate_count: int,
) -> int:
    """Advance PELT over one `block` of shot ends, and return the new `candidate_count`.

    `cost` excludes the total scatter, which is constant.
    """
    offset = first + block.shape[0] - block.shape[1]
    costs = np.empty(candidate_count + len(block))
    for end in range(first, first + len(block)):
        min_cost = np.inf
        for index in range(candidate_count):
            start = candidate_starts[index]
            squared = norms[end] + norms[start] - 2 * block[end - first, start - offset]
            costs[index] = cost[start] - squared / (end - start)
            if costs[index] < min_cost:
                min_cost, previous[end] = costs[index], start
        cost[end] = min_cost + penalty
        kept_count = 0
        for index in range(candidate_count):  # prune the starts that can never be optimal again
            if costs[index] <= cost[end] + TOLERANCE:
                candidate_starts[kept_count] = candidate_starts[index]
                kept_count += 1
        candidate_starts[kept_count] = end
        candidate_count = kept_count + 1
    return candidate_count


def _search_hull(solver: _ScatterSolver) -> _HullVertex:
    n_steps = solver.n_steps

    def compute_penalty(count: float) -> float:
        return count * (math.log(n_steps / count) + 1) / 2 if count > 0 else 0.0

    def compute_objective(vertex: _HullVertex) -> tuple[float, int]:
        return vertex.scatter + compute_penalty(
            vertex.change_point_count
        ), vertex.change_point_count

    # One change point removes at most the total scatter, which makes that a supporting slope.
    single_shot = _HullVertex(np.zeros(0, np.int64), solver.total, solver.total)
    single_steps = _HullVertex(np.arange(1, n_steps), 0.0, 0.0)
    best = min(single_shot, single_steps, key=compute_objective)
    intervals = [(single_shot, single_steps)]
    while intervals:
        left, right = intervals.pop()
        if (
            right.change_point_count - left.change_point_count < 2
            or left.slope - right.slope <= TOLERANCE
        ):
            continue
        # Between the two, J stays above both supporting lines: the bound is least where they cross.
        drop = left.scatter - right.scatter
        crossing = (drop - right.slope * (right.change_point_count - left.change_point_count)) / (
            left.slope - right.slope
        )
        if (
            left.scatter
            - left.slope * crossing
            + compute_penalty(left.change_point_count + crossing)
            >= compute_objective(best)[0]
        ):
            continue
        # The optimum m is optimal under the linear penalty g'(m), so only those slopes can find it.
        steepest = min(left.slope, math.log(n_steps / (left.change_point_count + 1)) / 2)
        flattest = max(right.slope, math.log(n_steps / (right.change_point_count - 1)) / 2)
        if steepest < flattest:
            continue
        middle = solver.solve(
            min(
                max(drop / (right.change_point_count - left.change_point_count), flattest), steepest
            )
        )
        best = min(best, middle, key=compute_objective)
        if (
            left.change_point_count < middle.change_point_count < right.change_point_count
        ):  # otherwise no allowed slope has a vertex in this interval
            intervals += [(middle, right), (left, middle)]
    return best
