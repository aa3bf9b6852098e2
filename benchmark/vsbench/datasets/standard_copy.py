"""Checking whether a SumMe or TVSum file has the standard videos, shots and labels.

Byte-different copies of the standard files exist, so the check compares each video's values.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.object_cache import cache_per_object
from vsbench.core.signature import STANDARD_COPY, UNSTATED, compute_digest
from vsbench.core.video import FRAME_COUNT_TOLERANCE, STEP_FRAMES, Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.catalog import StandardVideo
from vsbench.datasets.dataset import Dataset

PART_DESCRIPTIONS = {
    "videos": "videos",
    "shots": "shots",
    "references": "reference summaries",
    "scores": "importance scores",
    "steps": "steps",  # only for a run that cannot be moved to the standard steps
}
TREND_FREQUENCIES = (1, 2, 3, 5)
# Non-standard picks change a trend by up to 0.06 on TVSum.
TREND_TOLERANCE, RESAMPLED_TREND_TOLERANCE = 0.01, 0.15


def compute_copy_field(name: str, examples: Iterable[Example]) -> str:
    """Return the `copy` signature field: `standard`, or the nonstandard parts joined by `+`.

    It is UNSTATED if the dataset `name` has no standard copy.
    """
    if not catalog.load_standard_videos(name):
        return UNSTATED
    parts = {part for example in examples for part in _find_nonstandard_parts(example)}
    return "+".join(part for part in PART_DESCRIPTIONS if part in parts) or STANDARD_COPY


def describe_nonstandard_parts(parts: Sequence[str]) -> str:
    """Return `parts` as a phrase, such as `shots and reference summaries`."""
    *others, last = (PART_DESCRIPTIONS[part] for part in parts)
    return f"{', '.join(others)} and {last}" if others else last


@cache_per_object
def _find_nonstandard_parts(example: Example) -> list[str]:
    """Return the nonstandard parts of `example`. An absent part affects no score, and passes."""
    video = example.video
    standard = catalog.load_standard_videos(video.dataset).get(video.key)
    if standard is None or video.n_frames != standard.frames:
        return ["videos"]
    parts = []
    if len(video.shots) and compute_digest(video.shots.tolist()) != standard.shots:
        parts.append("shots")
    references = example.user_summary
    if references is not None and hash_references(references) != standard.references:
        parts.append("references")
    if not has_standard_scores(example, standard):
        parts.append("scores")
    return parts


def has_standard_scores(example: Example, standard: StandardVideo) -> bool:
    """Return whether the importance scores of `example` have the trend of `standard`."""
    video = example.video
    mean_scores = None if example.user_scores is None else example.user_scores.mean(axis=0)
    has_standard_picks = np.array_equal(video.picks, np.arange(0, video.n_frames, STEP_FRAMES))
    tolerance = TREND_TOLERANCE if has_standard_picks else RESAMPLED_TREND_TOLERANCE
    trends = [
        compute_trend(video, scores)
        for scores in (example.gtscore, mean_scores)
        if scores is not None
    ]
    return not any(np.abs(trend - standard.trend).max() > tolerance for trend in trends)


def hash_references(user_summary: Array, length: int = 8) -> str:
    """Hash `user_summary` to `length` hex digits, independently of the order of the annotators."""
    rows = sorted(row.tobytes() for row in np.packbits(user_summary, axis=1))
    return hashlib.sha256(b"".join(rows)).hexdigest()[:length]


def compute_trend(video: Video, scores: Array) -> Array:
    """Correlate `scores` with low-frequency cosines. The result is independent of their scale."""
    cosines = np.cos(np.pi * np.outer(TREND_FREQUENCIES, (video.picks + 0.5) / video.n_frames))
    cosines -= cosines.mean(axis=1, keepdims=True)
    centred = scores - scores.mean(dtype=np.float64)
    norms = np.linalg.norm(cosines, axis=1) * np.linalg.norm(centred)
    return cosines @ centred / np.where(norms > 0, norms, np.inf)


def find_misnumbered_key(dataset: Dataset, keys: Sequence[str], standard_name: str) -> str | None:
    """Return one of `keys` whose video differs from that key's video in `standard_name`, or None.

    This detects a renumbered copy, and a copy of the other standard dataset. Videos are identified
    by frame count, so a key is returned only if most of `keys` have a standard frame count.
    """
    standard = catalog.load_standard_videos(standard_name)
    if dataset.synthetic:
        return None
    all_standard_videos = (
        catalog.load_standard_videos(name).values() for name in catalog.list_dataset_names()
    )
    standard_lengths = np.array(
        [video.frames for videos in all_standard_videos for video in videos]
    )
    frames = {key: example.video.n_frames for key, example in dataset.load_examples(keys).items()}
    recognized_keys = [
        key for key in keys if np.abs(standard_lengths - frames[key]).min() <= FRAME_COUNT_TOLERANCE
    ]
    misnumbered_keys = [
        key
        for key in recognized_keys
        if key not in standard or abs(standard[key].frames - frames[key]) > FRAME_COUNT_TOLERANCE
    ]
    return (
        misnumbered_keys[0] if misnumbered_keys and 2 * len(recognized_keys) > len(keys) else None
    )
