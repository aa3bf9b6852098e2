"""Matches prediction sets to a dataset and its videos, and converts their values to arrays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from vsbench.core.arrays import Array, normalize_min_max
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.locate import open_datasets, select_target_datasets
from vsbench.datasets.video_lookup import find_candidate_keys, resolve_video_keys
from vsbench.options.commands import PredictionFileOptions
from vsbench.options.groups import PredictionOptions
from vsbench.predictions.alignment import (
    align_scores,
    count_scores,
    is_frame_mask,
    is_valid_length,
    to_frame_mask,
)
from vsbench.predictions.model_grouping import merge_single_video_sets
from vsbench.predictions.prediction_reader import PredictionSet, is_array_like
from vsbench.predictions.summary_formats import (
    convert_frames,
    convert_spans,
    has_only_picks,
    reject_spans_or_frames,
)
from vsbench.summary.score_validation import reject_negative_scores

NORMALIZERS = {"sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)), "minmax": normalize_min_max}
MAX_METADATA_LENGTH = 10  # of a list such as "betas": [0.9, 0.999]
SUMMARY_CONVERTERS = {"spans": convert_spans, "frames": convert_frames}


def detect_dataset(
    sets: Sequence[PredictionSet], options: PredictionFileOptions, source_name: str
) -> Dataset:
    """Return the only target dataset, or the one that has the names and lengths of `sets`."""
    candidates = select_target_datasets(options, open_datasets(options, catalog.TESTABLE_DATASETS))
    if len(candidates) == 1:
        return candidates[0]
    matches = []
    for dataset in candidates:
        with suppress(InputError):
            if all(
                _matches_any_video(dataset, name, values, options.kind)
                for prediction_set in _filter_by_dataset(sets, dataset, options.kind, source_name)
                for name, values in prediction_set.videos.items()
            ):
                matches.append(dataset)
    if len(matches) != 1:
        titles = format_list(catalog.get_entry(dataset.name).title for dataset in candidates)
        raise InputError(
            f"Say with --target which of {titles} the videos in {source_name} belong to."
        )
    return matches[0]


def _matches_any_video(dataset: Dataset, name: str, values: object, kind: str) -> bool:
    return any(
        kind in SUMMARY_CONVERTERS or is_valid_length(count_scores(values), dataset[key].video)
        for key in find_candidate_keys(dataset, name)
    )


def match_videos(
    sets: Sequence[PredictionSet], dataset: Dataset, options: PredictionOptions, source_name: str
) -> list[PredictionSet]:
    """Return the sets that belong to `dataset`, with validated arrays under the dataset's keys.

    The arrays are all float32 scores per step or per frame, or all boolean summaries per frame.
    """
    with dataset.open_files():
        sets = merge_single_video_sets(_filter_by_dataset(sets, dataset, options.kind, source_name))
        keys = _resolve_names(sets, dataset)
        sets = [_align_set(prediction_set, keys, dataset, options.kind) for prediction_set in sets]
        if options.kind in SUMMARY_CONVERTERS:
            return _expand_picks(sets, dataset) if options.kind == "frames" else sets
        are_summaries = _are_summaries(sets, dataset, options)
        return [
            _convert_values(prediction_set, dataset, are_summaries, options.normalize)
            for prediction_set in sets
        ]


def _filter_by_dataset(
    sets: Sequence[PredictionSet], dataset: Dataset, kind: str, source_name: str
) -> list[PredictionSet]:
    """Drop the sets whose labels name another dataset, unrelated files, and metadata."""
    dataset_names = {
        prediction_set: catalog.infer_dataset_name("/".join(prediction_set.labels[-2:]))
        for prediction_set in sets
    }
    if dataset.name in dataset_names.values():
        sets = [item for item, name in dataset_names.items() if name in (None, dataset.name)]
    for prediction_set in sets:
        if not prediction_set.videos:
            raise InputError(f"{prediction_set.location} holds no predictions.")
    matches = [
        _drop_metadata(prediction_set, dataset, kind)
        for prediction_set in sets
        if not prediction_set.is_discovered or _contains_predictions(prediction_set, dataset, kind)
    ]
    matches = [prediction_set for prediction_set in matches if prediction_set.videos]
    if not matches:
        raise InputError(
            f"{source_name} holds no predictions for the videos of {dataset.name}, such as "
            f"{next(iter(dataset))}."
        )
    return matches


def _drop_metadata(prediction_set: PredictionSet, dataset: Dataset, kind: str) -> PredictionSet:
    """Drop entries such as `"step": 1`. An unknown video with a prediction stays, as an error."""

    def is_metadata(name: str, values: object) -> bool:
        if find_candidate_keys(dataset, name):
            return False
        if not is_array_like(values):
            return True
        max_length = 0 if kind in SUMMARY_CONVERTERS else MAX_METADATA_LENGTH
        return not any(map(str.isdecimal, name)) and count_scores(values) <= max_length

    videos = {
        name: values
        for name, values in prediction_set.videos.items()
        if not is_metadata(name, values)
    }
    return replace(prediction_set, videos=videos)


def _contains_predictions(prediction_set: PredictionSet, dataset: Dataset, kind: str) -> bool:
    """Return False for a config, which names no video, and for results, with a number for each."""
    return any(
        is_array_like(values)
        and (kind in SUMMARY_CONVERTERS or count_scores(values) > 1)
        and find_candidate_keys(dataset, name)
        for name, values in prediction_set.videos.items()
    )


def _resolve_names(sets: Sequence[PredictionSet], dataset: Dataset) -> Mapping[str, str]:
    """Return the dataset's key for each video name in `sets`."""
    first_sets = {name: item for item in reversed(sets) for name in item.videos}
    for name, prediction_set in first_sets.items():
        if not find_candidate_keys(dataset, name):  # raise with the location that has the name
            resolve_video_keys(dataset, [name], prediction_set.location)

    def has_valid_length(name: str, key: str) -> bool:
        return is_valid_length(count_scores(first_sets[name].videos[name]), dataset[key].video)

    return resolve_video_keys(dataset, first_sets, sets[0].location, has_valid_length)


def _align_set(
    prediction_set: PredictionSet, keys: Mapping[str, str], dataset: Dataset, kind: str
) -> PredictionSet:
    videos, location = {}, prediction_set.location
    for name, values in prediction_set.videos.items():
        if (key := keys[name]) in videos:
            raise InputError(f"{location}: {key} is given twice, the second time as {name!r}.")
        if kind not in SUMMARY_CONVERTERS:
            reject_spans_or_frames(values, dataset, key, f"{location}, {name}")
        convert = SUMMARY_CONVERTERS.get(kind, align_scores)
        videos[key] = convert(values, dataset, key, f"{location}, {name}")
    return replace(
        prediction_set,
        videos=videos,
        stated_f1={keys[name]: f1 for name, f1 in prediction_set.stated_f1.items()},
        stated_summaries={
            keys[name]: mask for name, mask in prediction_set.stated_summaries.items()
        },
    )


def _expand_picks(sets: list[PredictionSet], dataset: Dataset) -> list[PredictionSet]:
    """If `sets` select only sampled frames, extend each of those frames over its step."""
    if not all(
        has_only_picks(mask, dataset[key].video)
        for prediction_set in sets
        for key, mask in prediction_set.videos.items()
    ):
        return sets
    log.warning("Every index is a sampled frame, so each selects all the frames of its step.")

    def expand_mask(key: str, mask: Array) -> Array:
        video = dataset[key].video
        return to_frame_mask(mask[np.minimum(video.picks, len(mask) - 1)], video, key)

    return [
        replace(item, videos={key: expand_mask(key, mask) for key, mask in item.videos.items()})
        for item in sets
    ]


def _are_summaries(
    sets: Sequence[PredictionSet], dataset: Dataset, options: PredictionOptions
) -> bool:
    if options.kind != "auto" or options.normalize:
        return options.kind == "summaries"
    return all(
        is_frame_mask(values, dataset[key].video)
        for prediction_set in sets
        for key, values in prediction_set.videos.items()
    )


def _convert_values(
    prediction_set: PredictionSet, dataset: Dataset, are_summaries: bool, normalize: str | None
) -> PredictionSet:
    videos = {}
    for key, values in prediction_set.videos.items():
        location = f"{prediction_set.location}, {key}"
        if are_summaries:
            videos[key] = to_frame_mask(values, dataset[key].video, location)
        else:
            videos[key] = NORMALIZERS[normalize](values) if normalize else values
            reject_negative_scores(
                videos[key], location, "If they are logits, add --normalize sigmoid|minmax."
            )
    return replace(prediction_set, videos=videos)
