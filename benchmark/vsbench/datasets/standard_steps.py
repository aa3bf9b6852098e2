"""The labels that SumMe and TVSum are scored against, which are equal for all copies of a file.

They are at the standard steps, sampled from the frame-level labels as those of the standard files
are. They omit `gtsummary`, which only some copies have, and which no metric reads.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.object_cache import cache_per_object
from vsbench.core.video import FRAME_COUNT_TOLERANCE, STEP_FRAMES, Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.standard_copy import has_standard_scores


@cache_per_object
def has_nonstandard_steps(video: Video) -> bool:
    """Return whether `video` is a SumMe or TVSum video whose picks are not every 15th frame."""
    standard = catalog.load_standard_videos(video.dataset).get(video.key)
    return (
        standard is not None
        and abs(standard.frames - video.n_frames) <= FRAME_COUNT_TOLERANCE
        and not np.array_equal(video.picks, np.arange(0, video.n_frames, STEP_FRAMES))
    )


def is_on_grid(example: Example) -> bool:
    """Return whether `example`, from a real dataset, is scored with its labels as they are."""
    has_standard_copy = bool(catalog.load_standard_videos(example.video.dataset))
    return not has_standard_copy or (
        example.gtsummary is None and not has_nonstandard_steps(example.video)
    )


def count_frames_per_step(video: Video) -> Array:
    """Return how many frames each step covers. The first also covers any frames before it."""
    return np.diff(video.picks[1:], prepend=0, append=video.n_frames)


def describe_step_rate(videos: Iterable[Video]) -> str:
    """Return the median step duration, such as `2 s`, or "" if `videos` have the standard steps."""
    durations = [
        catalog.load_standard_videos(video.dataset)[video.key].seconds / video.n_steps
        for video in videos
        if has_nonstandard_steps(video)
    ]
    return f"{float(f'{np.median(durations):.2g}'):g} s" if durations else ""


def load_grid_examples(dataset: Dataset, keys: Iterable[str]) -> dict[str, Example]:
    """Return the examples `keys` at the standard steps, without `gtsummary`.

    An example keeps its steps if the dataset lacks its frame-level labels, or if its importance
    scores are not the standard ones, since the frame-level labels would then replace them.
    """
    with dataset.open_files():
        examples = dataset.load_examples(keys)
        for key, example in examples.items():
            if not dataset.synthetic and not is_on_grid(example):
                if key not in dataset.grid_examples:
                    dataset.grid_examples[key] = _move_to_grid(dataset, example)
                examples[key] = dataset.grid_examples[key]
    return examples


def _move_to_grid(dataset: Dataset, example: Example) -> Example:
    example = replace(example, gtsummary=None)
    return _resample_example(dataset, example) if has_nonstandard_steps(example.video) else example


def _resample_example(dataset: Dataset, example: Example) -> Example:
    video = example.video
    has_ratings = dataset.rules.ranks == "annotators"
    frame_labels = dataset.read_frame_scores(video.key) if has_ratings else example.user_summary
    standard = catalog.load_standard_videos(dataset.name)[video.key]
    if frame_labels is None or not has_standard_scores(example, standard):
        return example
    picks = np.arange(0, video.n_frames, STEP_FRAMES)
    step_labels = frame_labels[:, picks]
    mean = step_labels.mean(axis=0, dtype=np.float64)
    gtscore = (mean - 1) / 4 if has_ratings else mean  # ratings are from 1 to 5
    source_steps = np.repeat(np.arange(video.n_steps), count_frames_per_step(video))[picks]
    read_features = (lambda: video.features[source_steps]) if video.read_features else None
    return Example(
        replace(video, picks=picks, read_features=read_features, inputs={}),
        gtscore=None if example.gtscore is None else gtscore.astype(np.float32),
        user_summary=example.user_summary,
        user_scores=step_labels.astype(np.float32) if has_ratings else None,
    )
