"""Converts a summary that is given as time spans or frame indices to a boolean for each frame."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.video import FRAME_COUNT_TOLERANCE, Video
from vsbench.datasets.dataset import Dataset
from vsbench.predictions.alignment import is_valid_length

SPAN_FIELDS = (("start", "end"), ("start_time", "end_time"))
TIMESTAMP_PATTERN = re.compile(r"(\d+:){0,2}\d+(\.\d+)?")
END_TOLERANCE_SECONDS = 1  # a span may end at the video's duration rounded up


def get_span_bounds(span: object) -> Any:
    """Return the start and end of an object such as `{"start": 3, "end": 5}`, or else None."""
    if isinstance(span, Mapping):
        for start, end in SPAN_FIELDS:
            if start in span and end in span:
                return span[start], span[end]
    return None


def _parse_number(value: Any) -> float:
    """Parse a number, or a timestamp such as `01:02.5` as seconds."""
    if isinstance(value, str) and TIMESTAMP_PATTERN.fullmatch(value):
        return sum(float(part) * 60**power for power, part in enumerate(value.split(":")[::-1]))
    return float(value)


def _parse_pairs(values: Any) -> Array | None:
    """Return `values` as finite numbers of shape (n, 2), or None if they are not pairs."""
    try:
        rows = [get_span_bounds(row) or row for row in values]
        if isinstance(values, str | Mapping) or any(isinstance(row, str) for row in rows):
            return None
        pairs = np.array([(_parse_number(start), _parse_number(end)) for start, end in rows])
    except (TypeError, ValueError, OverflowError):
        return None
    return pairs.reshape(-1, 2) if np.isfinite(pairs).all() else None


def _parse_indices(values: Any) -> Array | None:
    """Return `values` as a vector of whole numbers, or None if they are not one."""
    try:
        indices = np.asarray(values, float)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None
    is_valid = indices.ndim == 1 and np.isfinite(indices).all() and (indices % 1 == 0).all()
    return indices if is_valid else None


def reject_spans_or_frames(values: Any, dataset: Dataset, key: str, location: str) -> None:
    """Raise if `values`, which should be scores, look like time spans or frame indices."""
    video = dataset[key].video
    is_sequence = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    if not is_sequence or not len(values) or is_valid_length(len(values), video):
        return
    pairs = _parse_pairs(values)
    if pairs is not None and (pairs[:, 0] <= pairs[:, 1]).all() and video.n_steps != 2:
        has_frame_rate = dataset.read_duration_seconds(video) is not None
        raise InputError(
            f"{location}: these look like time spans (start and end), not scores or a summary with "
            "a 0 or 1 for each frame. Add --kind spans for seconds, or --kind frames for first "
            "and last frames." + ("" if has_frame_rate else f" {_describe_missing_fps(dataset)}")
        )
    indices = _parse_indices(values)
    if indices is not None and indices.max() > 1 and len(np.unique(indices)) == len(indices):
        raise InputError(
            f"{location}: these look like frame indices, not scores. Add --kind frames, or give "
            f"{video.n_steps} scores, one for each step."
        )


def _describe_missing_fps(dataset: Dataset) -> str:
    return f"Time spans need each video's frame rate, and {dataset.path} has no fps."


def convert_spans(values: object, dataset: Dataset, key: str, location: str) -> Array:
    """Return the frame mask of `values`: spans in seconds, each without its end."""
    spans = _parse_pairs(values)
    if spans is None:
        raise InputError(
            f"{location}: --kind spans expects a list of [start, end] in seconds, such as "
            "[[3.0, 5.5], [11, 12]]."
        )
    duration = dataset.read_duration_seconds(dataset[key].video)
    if duration is None:
        raise InputError(
            f"{location} cannot be converted to frames. {_describe_missing_fps(dataset)} "
            "Add that key to each video, or give frame indices with --kind frames."
        )
    mask = np.zeros(dataset[key].video.n_frames, bool)
    for start, end in spans:
        if not 0 <= start < end <= duration + END_TOLERANCE_SECONDS:
            raise InputError(
                f"{location}: invalid span from {start:g} to {end:g}. Expected seconds with "
                f"0 <= start < end <= {duration:g}, the video's duration."
            )
        mask[round(start * len(mask) / duration) : round(end * len(mask) / duration)] = True
    return mask


def convert_frames(values: object, dataset: Dataset, key: str, location: str) -> Array:
    """Return the frame mask of `values`: frame indices from 0, or inclusive pairs of them."""
    n_frames = dataset[key].video.n_frames
    indices = _parse_indices(values)
    ranges = _parse_pairs(values) if indices is None else np.column_stack([indices, indices])
    if ranges is None or (ranges % 1).any() or (ranges[:, 0] > ranges[:, 1]).any():
        raise InputError(
            f"{location}: --kind frames expects a list of frame indices, or of [first, last] "
            "pairs of them. For seconds, use --kind spans."
        )
    if indices is not None and len(indices) > 2 and np.isin(indices, (0, 1)).all():
        raise InputError(f"{location}: these are 0 and 1, not frame indices. Use --kind summaries.")
    if (outside := ranges[(ranges < 0) | (ranges >= n_frames + FRAME_COUNT_TOLERANCE)]).size:
        raise InputError(
            f"{location}: frame index {outside[0]:.0f} is out of range. Expected 0 to "
            f"{n_frames - 1}."
        )
    mask = np.zeros(n_frames, bool)
    for first, last in ranges.astype(int):
        mask[first : last + 1] = True
    return mask


def has_only_picks(mask: Array, video: Video) -> bool:
    """Return whether every frame that `mask` selects is a sampled frame of `video`."""
    return bool(np.isin(np.flatnonzero(mask), video.picks).all())
