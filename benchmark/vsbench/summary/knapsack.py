"""The 0/1 knapsack, implemented here because tie-breaking changes F1: earlier shots win ties.

The result equals that of the full dynamic programming table, which the published evaluators use:
fill one row per item with the best float64 total for each capacity, then backtrack from the last
item, and select an item only if it increased the total.

Most cells cannot lie on the backtracking path, and are pruned. Given a price per unit of weight,
an item's *profit* is its value minus the price of its weight. No selection is worth more than the
price of the capacity plus all positive profits, which is the bound of the linear relaxation. A
selection's *gap* to that bound is the sum of the positive profits that it skips, the losses that
it includes, and the price of its unused capacity. A cell whose gap already exceeds the final gap
of the greedy selection is never on the path, so each row is filled only between the first and the
last cell that can be.

Cells on the path get the same sums as in the full table, added in the same order, and no other
cell gets a larger value than it has there. Ties and rounding are therefore identical.
"""

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.kernels import kernel
from vsbench.core.limits import MAX_KNAPSACK_CELLS, check_limit

RELATIVE_ROUNDING_ERROR = (
    2.0**-49
)  # of one addition, relative to the total, with a margin of 16 times


def solve_knapsack(values: Array, weights: Array, capacity: int) -> Array:
    """Return the boolean mask of the items with the greatest total value within `capacity`."""
    check_knapsack_size(len(values), capacity)
    return solve_pruned_table(np.array(values, np.float64), np.array(weights, np.int64), capacity)


def check_knapsack_size(item_count: int, capacity: int) -> None:
    check_limit(item_count * capacity, MAX_KNAPSACK_CELLS, "shots × budget frames", "Knapsack")


@kernel()
def solve_pruned_table(values: Array, weights: Array, capacity: int) -> Array:
    """`solve_knapsack` for other kernels: float64 `values`, int64 `weights`, and no size check."""
    n_items = len(values)
    price, max_gap = _solve_linear_relaxation(values, weights, capacity)
    best, next_row = np.zeros(capacity + 1), np.zeros(capacity + 1)
    # The rows are stored contiguously, so memory that no row needs is never touched.
    improved = np.empty(n_items * (capacity + 1), np.bool_)
    row_start = np.zeros(n_items, np.int64)
    row_low = np.full(n_items, capacity + 1, np.int64)

    low, high, filled, profit_sum, remaining_weight = 0, capacity, 0, 0.0, weights.sum()
    for item in range(n_items):
        weight, value = weights[item], values[item]
        low = max(low, capacity - remaining_weight)
        remaining_weight -= weight
        profit = value - price * weight
        if value <= 0 or weight > capacity or -profit > max_gap:
            continue
        while low < high and profit_sum + price * low - best[low] > max_gap:
            low += 1
        while low < high and profit_sum + price * high - best[high] > max_gap:
            high -= 1
        profit_sum += max(profit, 0.0)
        if low + weight > capacity:
            continue

        first, stop = low + weight, min(high + weight, capacity) + 1
        best[high + 1 : stop] = 0
        _update_row(best[low:], best[first:], next_row[first:stop], improved[filled:], value)
        row_start[item], row_low[item] = filled, first
        filled += stop - first
        if profit > max_gap:  # every selection within `max_gap` includes this item
            low = first
        else:
            _copy_cells(best[low:first], next_row[low:first])
        best, next_row, high = next_row, best, stop - 1

    selected = np.zeros(n_items, np.bool_)
    free_capacity = capacity
    for item in range(n_items - 1, -1, -1):
        column = free_capacity - row_low[item]
        if column >= 0 and improved[row_start[item] + column]:
            selected[item] = True
            free_capacity -= weights[item]
    return selected


@kernel(error_model="numpy")
def _solve_linear_relaxation(values: Array, weights: Array, capacity: int) -> tuple[float, float]:
    """Return the price per unit of weight, and the largest gap that the optimum can have.

    The price is the value per weight of the first item that does not fit in the greedy selection.
    """
    price = greedy_value = total = 0.0
    free_capacity = capacity
    for item in np.argsort(-values / np.maximum(weights, 0.5), kind="mergesort"):
        if values[item] > 0 and weights[item] <= capacity:
            total += values[item]
            if weights[item] <= free_capacity:
                greedy_value += values[item]
                free_capacity -= weights[item]
            elif price == 0:
                price = values[item] / weights[item]
    bound = price * capacity
    for item in range(len(values)):
        if weights[item] <= capacity:
            bound += max(values[item] - price * weights[item], 0.0)
    max_gap = bound - greedy_value + RELATIVE_ROUNDING_ERROR * (len(values) + 2) * (bound + total)
    if not np.isfinite(max_gap):  # the values overflowed: disable pruning
        return 0.0, np.inf
    return price, max_gap


# Separate functions on slices indexed from zero, so that the loops compile to vector instructions.


@kernel()
def _copy_cells(source: Array, output: Array) -> None:
    for index in range(len(output)):
        output[index] = source[index]


@kernel()
def _update_row(
    lighter_cells: Array, current_cells: Array, output: Array, improved: Array, value: float
) -> None:
    """Fill `output` with the better of selecting an item and skipping it, for each capacity.

    `improved` is set where selecting the item, which adds `value`, is better.
    """
    for index in range(len(output)):
        with_item, without_item = lighter_cells[index] + value, current_cells[index]
        output[index] = with_item if with_item > without_item else without_item
    for index in range(len(output)):
        improved[index] = output[index] != current_cells[index]
