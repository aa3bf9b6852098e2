"""Validates one external prediction against its video, and diagnoses a wrong length."""

from collections.abc import Iterator

import numpy as np

from vsbench.core.arrays import Array, resize_frame_axis
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.video import FRAME_COUNT_TOLERANCE, Video
from vsbench.datasets.dataset import Dataset
from vsbench.predictions.prediction_formats import IndexedScores
from vsbench.summary.score_validation import convert_to_score_vector

MAX_SEARCHED_VIDEOS = 1000  # among more videos, some other one has any length by chance


def count_scores(values: object) -> int:
    """Return the number of elements of `values`, which has not been validated."""
    if isinstance(values, IndexedScores):
        return len(values.scores)
    if hasattr(values, "shape"):
        return int(np.prod(values.shape))
    return np.size(np.array(values, object))


def is_valid_length(length: int, video: Video) -> bool:
    """Return whether `length` is the step count of `video`, or close to its frame count."""
    is_per_frame = length > 0 and abs(length - video.n_frames) <= FRAME_COUNT_TOLERANCE
    return length == video.n_steps or is_per_frame


def align_scores(values: object, dataset: Dataset, key: str, location: str) -> Array:
    """Return `values` as float32, one for each step or exactly one for each frame of `key`."""
    video = dataset[key].video
    raw_scores = values.scores if isinstance(values, IndexedScores) else values
    scores = convert_to_score_vector(raw_scores, location)
    if not is_valid_length(len(scores), video):
        hint = next(_iter_length_hints(len(scores), video, dataset), "")
        raise InputError(
            f"{location}: wrong length, {len(scores)} scores. {hint}Expected {video.n_steps}, one "
            f"for each step, or {video.n_frames}, one for each frame."
        )
    if isinstance(values, IndexedScores) and not _are_complete_indices(values.indices, video):
        raise InputError(
            f"{location}: its rows skip some steps or frames. Expected them numbered from 0 or 1 "
            "without gaps, or by the dataset's picks."
        )
    return scores if len(scores) == video.n_steps else resize_frame_axis(scores, video.n_frames)


def _are_complete_indices(indices: Array, video: Video) -> bool:
    valid_offsets = (np.arange(len(indices)), video.picks - video.picks[0])
    return indices[0] <= 1 and any(
        np.array_equal(indices - indices[0], offsets) for offsets in valid_offsets
    )


def _iter_length_hints(length: int, video: Video, dataset: Dataset) -> Iterator[str]:
    """Yield the common mistakes that result in `length` scores, the likeliest first."""
    if not length:
        return
    n_steps, n_frames = video.n_steps, video.n_frames
    stride = int(np.median(np.diff(video.picks))) if n_steps > 1 else n_frames
    if length == n_steps - 1:
        yield "The last, partial step is missing: keep the frames after the last whole one. "
    if length == len(video.shots):
        yield "That is a score for each shot: repeat each over its shot's frames. "
    if length == n_steps * stride:
        yield f"Each step was repeated {stride} times, which runs past the end: cut the rest off. "
    if len(dataset) <= MAX_SEARCHED_VIDEOS:
        examples = dataset.load_examples(dataset)
        if keys := [key for key in examples if is_valid_length(length, examples[key].video)]:
            yield (
                f"That is the length of another video, {format_list(keys, 3)}. Were the videos "
                "paired by position? HDF5 lists video_10 before video_2. "
            )
    implied_stride = round(n_frames / length)
    if (
        implied_stride > 1
        and implied_stride != stride
        and length in (n_frames // implied_stride, -(-n_frames // implied_stride))
    ):
        yield (
            f"That is another sampling rate, every {_format_ordinal(implied_stride)} frame, where "
            f"the dataset has every {_format_ordinal(stride)}: repeat each score over its frames. "
        )


def _format_ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def is_frame_mask(values: Array, video: Video) -> bool:
    """Return whether `values` has a 0 or a 1 for each frame of `video`."""
    return len(values) == video.n_frames and bool(((values == 0) | (values == 1)).all())


def to_frame_mask(values: Array, video: Video, location: str) -> Array:
    """Return a boolean for each frame, from a 0 or a 1 for each step or frame."""
    if ((values != 0) & (values != 1)).any():
        raise InputError(f"{location}: a finished summary holds only 0 and 1.")
    if len(values) != video.n_frames:
        steps = video.picks.searchsorted(np.arange(video.n_frames), "right") - 1
        values = values[np.maximum(steps, 0)]
    return values > 0
