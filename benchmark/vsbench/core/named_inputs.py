"""The values of a video's named inputs: vectors or strings, per video, per step or timed."""

from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np

from vsbench.core.arrays import Array

Items = Array | tuple[str, ...]
"""A sequence of vectors, as float32 items × width, or of strings."""


@dataclass(frozen=True, eq=False)
class TimedInput:
    """A sequence of its own length with a time span for each item, such as a transcript."""

    items: Items = field(repr=False)
    """Sorted by start time. It is empty for a video without any."""
    spans: Array = field(repr=False)
    """Items × 2: the start and end of each item, in seconds."""
    step_ranges: Array = field(repr=False)
    """Items × 2: the first and last step that each item overlaps, both inclusive."""
    n_steps: int

    def __getitem__(self, index: object) -> NoReturn:
        """Explain the error of a method that expects an item per step. Iteration calls this too."""
        raise TypeError(
            "This input has time spans, not an item for each step. Use its `resample_to_steps()`, "
            "or its `items` and `alignment`."
        )

    @property
    def alignment(self) -> Array:
        """Boolean, steps × items: whether the step overlaps the item."""
        steps = np.arange(self.n_steps)[:, None]
        return (self.step_ranges[:, 0] <= steps) & (steps <= self.step_ranges[:, 1])

    def resample_to_steps(self) -> Items:
        """Return each step's strings joined by spaces, or the mean of its vectors.

        A step that overlaps no item gets "" or zeros.
        """
        items, alignment = self.items, self.alignment
        if isinstance(items, tuple):
            return tuple(
                " ".join(items[index] for index in np.flatnonzero(row)) for row in alignment
            )
        weights = alignment / np.maximum(alignment.sum(axis=1, keepdims=True), 1)
        return weights.astype(np.float32) @ items


InputValue = Items | str | TimedInput


def copy_input(value: InputValue) -> InputValue:
    """Return `value` with a read-only copy of each of its arrays."""
    if isinstance(value, TimedInput):
        return replace(
            value,
            items=value.items if isinstance(value.items, tuple) else _copy_array(value.items),
            spans=_copy_array(value.spans),
            step_ranges=_copy_array(value.step_ranges),
        )
    return _copy_array(value) if isinstance(value, np.ndarray) else value


def count_input_bytes(value: InputValue) -> int:
    """Return the size of the arrays in `value`, and of its strings in UTF-8."""
    if isinstance(value, TimedInput):
        return count_input_bytes(value.items) + value.spans.nbytes + value.step_ranges.nbytes
    return value.nbytes if isinstance(value, np.ndarray) else len("".join(value).encode())


def _copy_array(values: Array) -> Array:
    values = values.copy()
    values.flags.writeable = False  # a write would be lost with the copy
    return values
