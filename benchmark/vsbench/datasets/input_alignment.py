"""Aligning a stored input with its video's steps."""

from typing import NamedTuple

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.named_inputs import Items, TimedInput
from vsbench.core.progress import warn_once
from vsbench.core.video import FRAME_COUNT_TOLERANCE, STEP_FRAMES, Video
from vsbench.datasets import catalog

START_TOLERANCE_SECONDS = 1.0  # an audio track can outlast the video


class StoredSpans(NamedTuple):
    """A timed input as its file holds it."""

    items: Items
    spans: Array
    """The start and end of each item, in seconds."""


StoredInput = Items | str | StoredSpans


def align_untimed_input(values: Items | str, video: Video, name: str, location: str) -> Items | str:
    """Return `values` with an item for each step, or as one item for `video`. Raise otherwise."""
    if isinstance(values, str):
        return values
    is_array = isinstance(values, np.ndarray)
    if isinstance(values, np.ndarray) and values.size and values.ndim == 1:
        return values
    if not isinstance(values, np.ndarray) or (values.size and values.ndim == 2):
        if len(values) == video.n_steps:
            return values
        if len(values) == 1:
            return values[0]
        if len(values) == _count_standard_steps(video):
            warn_once(
                f"The input {name} of {video.dataset} has an item for every {STEP_FRAMES}th frame, "
                "and the dataset has other steps. Each step gets the item nearest to its frame."
            )
            return _select_nearest_items(values, video.picks)
    actual = f"the shape {np.shape(values)}" if is_array else f"{len(values)} strings"
    item, single_item = ("row", "vector") if is_array else ("string", "string")
    raise InputError(
        f"{location}: the input {name} has {actual}. Expected a {item} for each of the video's "
        f"{video.n_steps} steps, or one {single_item}. A sequence of another length needs a start "
        "and an end in seconds for each item."
    )


def align_timed_input(
    stored: StoredSpans, video: Video, duration_seconds: float, location: str
) -> TimedInput:
    """Find the steps of each span. A step lasts from its frame until the next step's frame."""
    items, spans = stored.items, stored.spans.astype(np.float64)
    if spans.shape != (len(items), 2):
        raise InputError(
            f"{location}: spans has the shape {spans.shape}. Expected a start and an end for each "
            f"of the {len(items)} items."
        )
    if isinstance(items, np.ndarray) and (items.ndim != 2 or not items.shape[1]):
        raise InputError(f"{location}: timed vectors must be items × width, not {items.shape}.")
    starts, ends = spans.T
    is_valid = (starts >= 0) & (starts <= ends) & np.isfinite(ends)
    is_valid &= starts <= duration_seconds + START_TOLERANCE_SECONDS
    if not is_valid.all():
        start, end = spans[is_valid.argmin()]
        raise InputError(
            f"{location}: invalid span from {start:g} to {end:g}. Expected seconds with "
            f"0 <= start <= end, and a start within the video's {duration_seconds:g} seconds."
        )
    order = np.argsort(starts, kind="stable")
    frames = np.round(spans[order] * video.n_frames / duration_seconds)
    first_steps = np.maximum(np.searchsorted(video.picks, frames[:, 0], side="right") - 1, 0)
    last_steps = np.maximum(np.searchsorted(video.picks, frames[:, 1]) - 1, first_steps)
    step_ranges = np.column_stack([first_steps, last_steps])
    return TimedInput(_select_items(items, order), spans[order], step_ranges, video.n_steps)


def _count_standard_steps(video: Video) -> int | None:
    """Return the step count of `video` in the standard file, or None if it is not in one."""
    standard = catalog.load_standard_videos(video.dataset).get(video.key)
    if standard and abs(standard.frames - video.n_frames) <= FRAME_COUNT_TOLERANCE:
        return len(range(0, standard.frames, STEP_FRAMES))
    return None


def _select_nearest_items(items: Items, picks: Array) -> Items:
    indices = (picks + STEP_FRAMES // 2) // STEP_FRAMES
    return _select_items(items, np.minimum(indices, len(items) - 1))


def _select_items(items: Items, indices: Array) -> Items:
    return tuple(items[index] for index in indices) if isinstance(items, tuple) else items[indices]
