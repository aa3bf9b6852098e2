"""Digests of the content of a dataset's videos, independent of file paths and stored dtypes.

They are cached until a file changes, so only the first use reads every video.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError, MissingData
from vsbench.core.formatting import format_list
from vsbench.core.method import InputShape
from vsbench.core.named_inputs import InputValue, TimedInput
from vsbench.core.progress import track_progress
from vsbench.core.signature import compute_digest
from vsbench.core.video import Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset, normalize_video_name
from vsbench.datasets.standard_copy import hash_references
from vsbench.datasets.standard_steps import load_grid_examples
from vsbench.io.cache import CacheEntry, get_or_compute

SKETCH_STEPS, SKETCH_DIRECTIONS = 16, 4
# Distinct videos can share simpler labels by chance, such as a ramp or one selected span.
MIN_DISTINCT_SCORES = 8
MIN_LABEL_TRANSITIONS = 6
VIDEO_PREFIX_BYTES = 2**16


@dataclass(frozen=True)
class VideoFingerprints:
    """Per-video values that identify a duplicate. Empty strings never match."""

    keys: Array
    names: Array
    n_frames: Array
    references: Array
    has_distinctive_references: Array
    """Whether the reference summaries have too many transitions to be equal by chance."""
    rankings: Array
    """Digests of the order of the steps by `gtscore`, since copies scale the scores differently."""
    n_steps: Array
    sketches: Array
    """Unit-norm random projections of the features' change over time, which are robust to rounding.
    Zeros for constant features."""


@dataclass(frozen=True)
class ContentDigests:
    features: str
    details: str
    """The digest of the other data that methods and metrics read: annotator scores and titles."""
    fingerprints: VideoFingerprints


def _get_or_compute_for_dataset[Value](
    dataset: Dataset, namespace: str, key: object, compute: Callable[[], Value]
) -> Value:
    """Return `compute()`, cached for the version of the files that `dataset` was opened on.

    If the files have changed since, `dataset` may hold parts of two versions, so nothing is cached.
    The same holds if its labels were modified in memory.
    """
    if dataset.is_edited:
        return compute()
    return get_or_compute(
        CacheEntry(namespace, [dataset.stamp.main, key]),
        compute,
        should_store=lambda: dataset.files.read_stamp() == dataset.stamp,
    )


def hash_labels(dataset: Dataset, keys: Sequence[str], on_grid: bool = False) -> str:
    """Hash the labels and shots of `keys`. KTS shots are omitted: the features determine them.

    If `on_grid`, the labels of SumMe and TVSum are those of `load_grid_examples`.
    """
    on_grid = on_grid and bool(catalog.load_standard_videos(dataset.name))

    def compute() -> str:
        hasher = hashlib.sha256()
        examples = load_grid_examples(dataset, keys) if on_grid else dataset.load_examples(keys)
        for key, example in examples.items():
            has_kts_shots = key in dataset.segmented_keys
            digest = example.compute_digest(None) if has_kts_shots else example.digest
            hasher.update(digest.encode())
        return hasher.hexdigest()

    namespace = "grid-labels-2" if on_grid else "labels-2"
    return _get_or_compute_for_dataset(dataset, namespace, keys, compute)


def hash_content(dataset: Dataset, keys: Sequence[str]) -> ContentDigests:
    features, details, arrays = _get_or_compute_for_dataset(
        dataset, "content-6", keys, partial(_scan_content, dataset, keys)
    )
    return ContentDigests(features, details, VideoFingerprints(keys=np.array(keys), **arrays))


def _scan_content(dataset: Dataset, keys: Sequence[str]) -> tuple[str, str, dict[str, Array]]:
    features_hasher, details_hasher = hashlib.sha256(), hashlib.sha256()
    rows = []
    directions = np.random.default_rng(0).standard_normal((dataset.width or 0, SKETCH_DIRECTIONS))
    with dataset.open_files(), track_progress(f"Reading {dataset.name}", len(keys)) as update:
        for completed, key in enumerate(keys, 1):
            example = dataset[key]
            video = example.video
            details_hasher.update(f"{example.annotators_digest}|{video.title}|".encode())
            sketch = np.zeros(SKETCH_STEPS * SKETCH_DIRECTIONS, np.float32)
            if video.read_features:
                features = video.features
                features_hasher.update(features.data)
                sketch = _compute_feature_sketch(features, directions)
            labels = (
                _compute_ranking_fingerprint(example),
                *_compute_references_fingerprint(example),
            )
            rows.append(
                (normalize_video_name(video.name), video.n_frames, *labels, video.n_steps, sketch)
            )
            update(completed)
    columns = (
        "names",
        "n_frames",
        "rankings",
        "references",
        "has_distinctive_references",
        "n_steps",
        "sketches",
    )
    arrays = dict(zip(columns, map(np.array, zip(*rows, strict=True)), strict=True))
    return features_hasher.hexdigest(), details_hasher.hexdigest(), arrays


def _compute_feature_sketch(features: Array, directions: Array) -> Array:
    steps = features[np.linspace(0, len(features) - 1, SKETCH_STEPS).astype(int)]
    change = ((steps - steps[0]) @ directions).ravel()
    if len(features) < SKETCH_STEPS // 4:  # too few steps to identify a video
        change[:] = 0
    return (change / (np.linalg.norm(change) or 1)).astype(np.float32)


def _compute_references_fingerprint(example: Example) -> tuple[str, bool]:
    """Return the digest of `user_summary`, and whether it is distinctive."""
    references = example.user_summary
    if references is None or not references.any():
        return "", False
    is_distinctive = bool(np.diff(references).any(axis=0).sum() >= MIN_LABEL_TRANSITIONS)
    digest = hash_references(references, 16) if is_distinctive or len(references) > 1 else ""
    return digest, is_distinctive


def _compute_ranking_fingerprint(example: Example) -> str:
    """Return the digest of the steps' order by `gtscore`, or "" if it could be equal by chance."""
    scores = example.gtscore
    if scores is None:
        return ""
    slopes = np.sign(np.diff(scores))
    monotonic_run_count = 1 + np.count_nonzero(np.diff(slopes[slopes != 0]))
    has_many_levels = len(np.unique(scores)) >= MIN_DISTINCT_SCORES
    if monotonic_run_count < (3 if has_many_levels else MIN_LABEL_TRANSITIONS):
        return ""
    return hashlib.sha256(np.argsort(scores, kind="stable").tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class InputDigest:
    digest: str
    shape: str
    """A description of the shape, for comparison between datasets."""


def hash_input(dataset: Dataset, keys: Sequence[str], name: str) -> InputDigest:
    """Hash the input `name` of the videos `keys`. Raise if it is missing or misaligned for one."""
    if name not in dataset.input_names:
        available = format_list(dataset.input_names) or "none"
        raise MissingData(
            f"{dataset.name} has no input {name}; it has {available}. "
            f"Specify its file with --dataset {dataset.name}={dataset.path},{name}=FILE."
        )

    def compute() -> list[str]:
        hasher = hashlib.sha256()
        shapes: dict[str, str] = {}
        with dataset.open_files(), track_progress(f"Reading {name}", len(keys)) as update:
            for completed, key in enumerate(keys, 1):
                values = dataset[key].video.inputs[name]
                hasher.update(_serialize_input(values))
                shapes.setdefault(str(InputShape.from_value(values)), key)
                update(completed)
        if len(shapes) > 1:
            details = format_list(f"{key} has {shape}" for shape, key in shapes.items())
            raise InputError(f"The input {name} of {dataset.name} differs in shape: {details}.")
        return [hasher.hexdigest(), *shapes]

    key = [dict(dataset.stamp.inputs).get(name), name, keys]
    return InputDigest(*_get_or_compute_for_dataset(dataset, "input-2", key, compute))


def _serialize_input(value: InputValue) -> bytes | memoryview:
    if isinstance(value, TimedInput):
        timing = [value.spans.tolist(), value.step_ranges.tolist()]
        return json.dumps(timing).encode() + _serialize_input(value.items)
    return value.data if isinstance(value, np.ndarray) else json.dumps(value).encode()


def hash_video_files(dataset: Dataset, keys: Sequence[str]) -> str:
    """Hash the size and first bytes of the video file of each of `keys`. Raise if one has none."""
    hasher = hashlib.sha256()
    for key, example in dataset.load_examples(keys).items():
        video = example.video
        if video.path is None:
            raise InputError(f"{dataset.files.videos} has no video file named {video.name or key}.")
        hasher.update(_read_video_prefix(video.path))
    return hasher.hexdigest()


def _read_video_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"{path.stat().st_size}|".encode() + file.read(VIDEO_PREFIX_BYTES)


def hash_video(video: Video) -> str:
    """Hash all that `Method.predict` can read from `video`."""
    inputs = {name: video.inputs[name] for name in sorted(video.inputs)}
    plain_fields = {
        name: np.asarray(value).tolist()
        for name, value in vars(video).items()
        if name not in ("read_features", "inputs", "path")
    }
    shapes = {name: str(InputShape.from_value(value)) for name, value in inputs.items()}
    contents = [
        _serialize_input(video.features) if video.read_features else b"",
        _read_video_prefix(video.path) if video.path else b"",
        *map(_serialize_input, inputs.values()),
    ]
    digests = [hashlib.sha256(content).hexdigest() for content in contents]
    return compute_digest([plain_fields, shapes, digests], 32)
