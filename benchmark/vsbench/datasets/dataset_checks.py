"""`vsbench data check`: a dataset's errors and warnings, and whether it is the standard copy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import track_progress
from vsbench.core.signature import Signature
from vsbench.core.video import Example
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.hdf5_dataset import Hdf5Dataset
from vsbench.datasets.standard_copy import compute_copy_field, describe_nonstandard_parts
from vsbench.datasets.standard_steps import (
    describe_step_rate,
    has_nonstandard_steps,
    load_grid_examples,
)

ERROR, WARNING, INFO, NAME = "error", "warning", "info", "name"
NORM_TOLERANCE = 0.02


@dataclass(frozen=True)
class DatasetFinding:
    dataset: str
    video: str
    level: str
    finding: str


def check_dataset(dataset: Dataset) -> list[DatasetFinding]:
    findings, valid_examples = [], []
    with dataset.open_files(), track_progress(f"Checking {dataset.name}", len(dataset)) as update:
        for completed, key in enumerate(dataset, 1):
            try:
                video_messages = list(_check_video(dataset, key))
                valid_examples.append(dataset[key])
            except InputError as error:
                video_messages = [(ERROR, str(error).partition(f"{key}: ")[2] or str(error))]
            findings += [
                DatasetFinding(dataset.name, key, level, text) for level, text in video_messages
            ]
            update(completed)
    nonstandard_parts = not dataset.synthetic and _list_nonstandard_parts(
        dataset.name, valid_examples
    )
    dataset_messages = [
        (
            WARNING if nonstandard_parts else INFO,
            describe_copy(dataset.name, valid_examples, dataset.synthetic),
        ),
        *_check_missing_keys(dataset, valid_examples),
    ]
    return [
        DatasetFinding(dataset.name, "", level, text) for level, text in dataset_messages
    ] + findings


def describe_copy(name: str, examples: list[Example], synthetic: bool) -> str:
    standard = catalog.load_standard_videos(name)
    if synthetic:
        return "synthetic"
    if not standard:
        return f"{len(examples)} videos"
    nonstandard_parts = _list_nonstandard_parts(name, examples)
    coverage = f"{len(examples)} of {len(standard)} videos"
    if "videos" in nonstandard_parts:
        return f"not the standard {catalog.get_entry(name).title}: keys or frame counts differ"
    if nonstandard_parts:
        description = describe_nonstandard_parts(nonstandard_parts)
        return f"the {description} are not the standard ones, {coverage}"
    if any(len(example.video.shots) for example in examples):
        return f"standard frame counts and shots, and standard labels, {coverage}"
    return f"standard frame counts and labels but no shots, {coverage}"


def _list_nonstandard_parts(name: str, examples: list[Example]) -> list[str]:
    return Signature(copy=compute_copy_field(name, examples)).nonstandard_parts


def _check_video(dataset: Dataset, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(dataset, Hdf5Dataset):
        record = dataset.read_record(key)
        yield from ((WARNING, warning) for warning in record.warnings)
        sizes, shots = dataset.read_stored_array(key, "n_frame_per_seg"), record.shots
        if shots is None and record.user_summary is not None:
            yield WARNING, "missing key change_points: F1 will not be on the standard shots"
        lengths = None if shots is None else shots[:, 1] - shots[:, 0] + 1
        if sizes is not None and lengths is not None and not np.array_equal(sizes.ravel(), lengths):
            yield WARNING, "n_frame_per_seg disagrees with change_points, which take precedence"
    example = dataset[key]
    if example.video.name:
        yield NAME, example.video.name
    if example.gtscore is not None and np.ptp(example.gtscore) == 0:
        yield WARNING, "gtscore is constant"
    if example.user_summary is not None and not example.user_summary.any(axis=1).all():
        yield WARNING, "an annotator's summary is empty"
    for file in dataset.files.inputs:
        _ = example.video.inputs[file.name]  # raises if the input is missing or misaligned
    if example.video.read_features:
        features = example.video.features
        if len(features) > 1 and not np.ptp(features, axis=0).any():
            yield WARNING, "constant features: all steps are identical"
        norms = np.linalg.norm(features, axis=1)
        if np.abs(norms - 1).max() > NORM_TOLERANCE:
            yield (
                WARNING,
                f"unnormalised features, with norms of {norms.min():.3g} to {norms.max():.3g}",
            )


def _check_steps(dataset: Dataset, examples: list[Example]) -> Iterator[tuple[str, str]]:
    videos = [example.video for example in examples]
    if dataset.synthetic or not (step_rate := describe_step_rate(videos)):
        return
    grid_examples = load_grid_examples(dataset, [video.key for video in videos]).values()
    if any(has_nonstandard_steps(example.video) for example in grid_examples):
        yield (
            WARNING,
            f"a step every {step_rate}, and no standard frame-level labels: scores are not "
            "comparable with those at the standard steps",
        )
    else:
        yield INFO, f"a step every {step_rate}: predictions are scored at the standard steps"


def _check_missing_keys(dataset: Dataset, examples: list[Example]) -> Iterator[tuple[str, str]]:
    if dataset.misnamed_keys:
        yield WARNING, dataset.describe_misnamed_keys()
    if dataset.width is None and "features" not in dataset.misnamed_keys:
        yield INFO, "no features: enough to score predictions, not to train"
    if dataset.input_names:
        yield INFO, f"inputs beyond the features: {format_list(dataset.input_names)}"
    yield from _check_steps(dataset, examples)
    consequences = {"gtscore": "nothing to train on", "user_summary": "no F1, so only for training"}
    if dataset.rules.ranks == "annotators":
        consequences["user_scores"] = "no τ or ρ; put ydata-tvsum50.mat beside the file"
    for name, consequence in consequences.items():
        missing_count = sum(getattr(example, name) is None for example in examples)
        if missing_count and name not in dataset.misnamed_keys:
            is_expected = missing_count == len(examples) and dataset.name in ("ovp", "youtube")
            yield (
                INFO if is_expected else WARNING,
                f"missing key {name} in {missing_count} videos: {consequence}",
            )
