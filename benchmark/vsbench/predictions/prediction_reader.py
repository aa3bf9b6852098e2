"""Flattens directories, files and nested Python containers into a list of prediction sets."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.predictions.prediction_formats import (
    MAX_NESTING_DEPTH,
    NON_TEST_SPLITS,
    OUTPUT_KEY_PATTERN,
    PREDICTION_SUFFIXES,
    STATED_F1_KEY,
    SUMMARY_KEYS,
    VALUE_KEYS_BY_KIND,
    VIDEO_KEYS,
    IndexedScores,
    Labels,
    NotPredictionsError,
    load_npy,
    load_prediction_file,
    reject_text_scores,
)
from vsbench.predictions.summary_formats import get_span_bounds

IGNORED_FILE_NAMES = ("rewards.json",)  # DR-DSN's, which has a list for each training video
NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
NUMBERED_LABEL_PATTERN = re.compile(r"(?:^|fold|split|seed|epoch)[ _=-]?\d", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class PredictionSet:
    """One model's predictions at one epoch."""

    location: str
    """The file and group, for messages."""
    labels: Labels
    """They may name a fold, a seed or an epoch."""
    videos: Mapping[str, Any] = field(default_factory=dict)
    """As read: unvalidated values by the user's names. After `match_videos`: arrays by key."""
    stated_f1: Mapping[str, float] = field(default_factory=dict)
    """The F1 that the file states for each video, with the keys of `videos`."""
    stated_summaries: Mapping[str, Array] = field(default_factory=dict)
    """The binary summaries that the file has beside the scores, with the keys of `videos`."""
    is_discovered: bool = False
    """Whether it was found in a directory or beside metadata, and may not be predictions."""
    is_named_by_file: bool = False
    """Whether its file holds one video's prediction without the video's name."""


def read_predictions(source: object, kind: str) -> list[PredictionSet]:
    """Read `source`: a path, a mapping of videos to scores, or a list or dict of those.

    `kind` decides which key is read from a video's object that has several.
    """
    root = PredictionSet("predictions", ())
    return list(_read_container(source, root, kind, follow_paths=True))


def list_directory_names(source: object) -> list[str]:
    """Return the names of the directories in `source` and below, including empty ones."""
    if isinstance(source, list | tuple):
        return [name for item in source for name in list_directory_names(item)]
    if not isinstance(source, str | os.PathLike):
        return []
    return [directory.name for directory, _ in _walk_directory(Path(source).expanduser())]


def merge_sets(sets: Sequence[PredictionSet], location: str, labels: Labels) -> PredictionSet:
    """Return one set with the videos of `sets`, which must be distinct."""
    return PredictionSet(
        sets[0].location if len(sets) == 1 else location,
        labels,
        {name: values for item in sets for name, values in item.videos.items()},
        {name: f1 for item in sets for name, f1 in item.stated_f1.items()},
        {name: mask for item in sets for name, mask in item.stated_summaries.items()},
    )


def is_array_like(value: object) -> bool:
    """Return whether `value` could be one video's prediction: numbers, quoted or not, or spans."""
    if isinstance(value, list | tuple) and value:
        first = value[0]
        if isinstance(first, Mapping):
            return get_span_bounds(first) is not None
        if isinstance(first, list | tuple) and first and isinstance(first[0], Mapping):
            return False
        if isinstance(first, str):
            return bool(NUMBER_PATTERN.fullmatch(first))
        return not isinstance(first, os.PathLike)
    return isinstance(value, list | tuple | IndexedScores) or getattr(value, "ndim", 0) > 0


def _find_value_key(record: object, value_keys: Sequence[str]) -> str | None:
    """Return the first of `value_keys` with an array, if `record` is one video's object."""
    if not isinstance(record, Mapping):
        return None
    return next((key for key in value_keys if is_array_like(record.get(key))), None)


def _find_video_name(record: object, name_keys: Sequence[str] = VIDEO_KEYS) -> str | None:
    if not isinstance(record, Mapping):
        return None
    names = (record.get(key) for key in name_keys)
    return next((str(name) for name in names if isinstance(name, str | int)), None)


def _read_container(
    content: object, parent: PredictionSet, kind: str, follow_paths: bool = False
) -> Iterator[PredictionSet]:
    """Yield the sets in `content`. `parent` is an empty set with the location of `content`."""
    value_keys = VALUE_KEYS_BY_KIND[kind]

    def is_prediction(value: object) -> bool:
        return is_array_like(value) or _find_value_key(value, value_keys) is not None

    def is_record(value: object) -> bool:
        return bool(_find_video_name(value) and _find_value_key(value, value_keys))

    def is_container(value: object) -> bool:
        """Return whether `value` may hold prediction sets."""
        if is_prediction(value):
            return False
        if isinstance(value, list | tuple):
            return is_record(value[0]) or is_container(value[0])
        return isinstance(value, Mapping) or (follow_paths and isinstance(value, str | os.PathLike))

    if follow_paths and isinstance(content, str | os.PathLike):
        path = Path(content).expanduser()
        read_path = _read_directory if path.is_dir() else _read_file
        for prediction_set in read_path(path, kind):
            yield replace(prediction_set, labels=(*parent.labels, *prediction_set.labels))
    elif is_record(content):
        yield from _read_records([content], parent, value_keys)
    elif isinstance(content, list | tuple) and any(map(is_record, content)):
        yield from _read_records(content, parent, value_keys)
    elif isinstance(content, list | tuple) and content and all(map(is_container, content)):
        reject_text_scores(content[0], f"{parent.location}, record 1")
        for index, item in enumerate(content):
            is_fold = len(content) > 1 and not isinstance(item, str | os.PathLike)
            child = _append_labels(parent, f"fold {index}") if is_fold else parent
            yield from _read_container(item, child, kind, follow_paths)
    elif not isinstance(content, Mapping):
        raise NotPredictionsError(
            f'{parent.location}: expected an object such as {{"video_1": [0.1, 0.7, ...]}}, or a '
            "list or object of those, one for each fold."
        )
    else:
        has_only_containers = bool(content) and all(map(is_container, content.values()))
        follow_paths &= has_only_containers  # any other string is metadata
        children = {key: item for key, item in content.items() if is_container(item)}
        if not has_only_containers:
            is_discovered = parent.is_discovered or bool(children)
            yield replace(_read_videos(content, parent, value_keys), is_discovered=is_discovered)
        # The outermost level of plain numbers counts folds.
        has_fold = any(label.startswith("fold ") for label in parent.labels)
        for key, item in children.items():
            label = f"fold {key}" if str(key).isdecimal() and not has_fold else str(key)
            child = _append_labels(parent, label)
            if NUMBERED_LABEL_PATTERN.search(label) or isinstance(item, str | os.PathLike):
                yield from _read_container(item, child, kind, follow_paths)
            elif item:  # without the number of a fold, seed or epoch, it may be metadata
                child = replace(child, is_discovered=True)
                with suppress(NotPredictionsError):
                    yield from _read_container(item, child, kind, follow_paths)


def _append_labels(parent: PredictionSet, *labels: str) -> PredictionSet:
    if len(parent.labels) > MAX_NESTING_DEPTH + len(Path(parent.location).absolute().parts):
        raise NotPredictionsError(f"{parent.location} is nested too deeply to hold predictions.")
    return replace(
        parent, location=", ".join([parent.location, *labels]), labels=(*parent.labels, *labels)
    )


def _read_records(
    records: Sequence[Any], parent: PredictionSet, value_keys: Sequence[str]
) -> Iterator[PredictionSet]:
    """Yield a set for each fold, seed and epoch of `records`, which each name their video."""
    groups: dict[Labels, dict[object, object]] = {}
    for number, record in enumerate(records, 1):
        name, location = _find_video_name(record), f"{parent.location}, record {number}"
        if name is None:
            if _find_value_key(record, value_keys):
                raise InputError(f'{location} names no video. Expected a "video" or "vid" key.')
            continue
        if str(record.get("split")).lower() in NON_TEST_SPLITS:
            continue
        labels = tuple(
            f"{key} {record[key]}" for key in ("fold", "split", "seed", "epoch") if key in record
        )
        videos = groups.setdefault(labels, {})
        if name in videos:
            raise InputError(
                f"{location}: {name} is given twice. Give one record for each video and model."
            )
        videos[name] = record
    for labels, videos in groups.items():
        yield _read_videos(videos, _append_labels(parent, *labels), value_keys)


def _read_videos(
    content: Mapping[object, object], parent: PredictionSet, value_keys: Sequence[str]
) -> PredictionSet:
    videos, stated_f1, stated_summaries = {}, {}, {}
    names_by_value_key = {}
    for name, value in content.items():
        if isinstance(value, Mapping) and (value_key := _find_value_key(value, value_keys)):
            with suppress(KeyError, TypeError, ValueError):
                stated_f1[str(name)] = float(np.asarray(value[STATED_F1_KEY]).item())
            if (summary_key := _find_value_key(value, SUMMARY_KEYS)) not in (None, value_key):
                with suppress(TypeError, ValueError, RuntimeError):
                    stated_summaries[str(name)] = np.asarray(value[summary_key], float).ravel() > 0
            _reject_ambiguous_keys(value, value_key, f"{parent.location}, {name}")
            names_by_value_key[value_key], value = name, value[value_key]
        if isinstance(value, list):
            with suppress(ValueError, TypeError, RuntimeError):  # `align_scores` reports it
                value = np.asarray(value)  # a list takes four times the memory
                value = value.astype(float) if value.dtype.kind == "U" else value
        videos[str(name)] = value
    if len(names_by_value_key) > 1 and any(map(OUTPUT_KEY_PATTERN.search, names_by_value_key)):
        examples = format_list(f"{name} has {key}" for key, name in names_by_value_key.items())
        raise InputError(f"{parent.location}: {examples}. Use one key for every prediction.")
    return replace(parent, videos=videos, stated_f1=stated_f1, stated_summaries=stated_summaries)


def _reject_ambiguous_keys(record: Mapping[str, Any], value_key: str, location: str) -> None:
    """Raise if `score` may hold labels, because an unknown key seems to hold the model's output."""
    if value_key not in ("score", "scores"):
        return
    for key, values in record.items():
        is_output = OUTPUT_KEY_PATTERN.search(str(key)) and "summary" not in str(key)
        if is_output and is_array_like(values) and len(values) == len(record[value_key]):
            raise InputError(
                f"{location}: {value_key} and {key} could each be the prediction. Name the "
                "prediction pred_score."
            )


def _walk_directory(directory: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield `directory` and each directory below it with its files, except hidden ones."""
    file_count = 0
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        file_count += len(files)
        check_limit(file_count, MAX_TRIALS, "files", directory)
        yield Path(parent), files


def _read_directory(directory: Path, kind: str) -> list[PredictionSet]:
    """Return the sets of all files below `directory`, except hidden files and `.txt` logs."""
    prediction_sets = []
    for parent, files in _walk_directory(directory):
        file_sets = []
        for file in files:
            if file.suffix.lower() in PREDICTION_SUFFIXES and file.name not in IGNORED_FILE_NAMES:
                with suppress(NotPredictionsError):
                    file_sets += _read_file(file, kind)
        # Merged here, so that a file named after an unknown video is reported and not skipped.
        sets_by_suffix = defaultdict(list)
        for item in file_sets:
            if item.is_named_by_file:
                sets_by_suffix[Path(item.location).suffix.lower()].append(item)
        for video_sets in sets_by_suffix.values():
            merged_set = merge_sets(video_sets, str(parent), parent.parts)
            is_distinct = len(merged_set.videos) == len(video_sets)
            prediction_sets += [merged_set] if is_distinct else video_sets
        prediction_sets += [item for item in file_sets if not item.is_named_by_file]
    return [replace(prediction_set, is_discovered=True) for prediction_set in prediction_sets]


def _read_file(path: Path, kind: str) -> list[PredictionSet]:
    value_keys = VALUE_KEYS_BY_KIND[kind]
    root = PredictionSet(str(path), (*path.parent.parts, path.stem))
    is_npy = path.suffix.lower() == ".npy"
    contents = {(): load_npy(path)} if is_npy else load_prediction_file(path, kind)
    if is_npy or _is_unnamed_prediction(contents.get(()), value_keys):
        # In video_1/scores.json, the directory names the video.
        name = path.absolute().parent.name if path.stem in value_keys else path.stem
        return [
            replace(_read_videos({name: contents[()]}, root, value_keys), is_named_by_file=True)
        ]
    return [
        prediction_set
        for labels, content in contents.items()
        for prediction_set in _read_container(content, _append_labels(root, *labels), kind)
    ]


def _is_unnamed_prediction(content: object, value_keys: Sequence[str]) -> bool:
    """Return whether a file's `content` is one video's prediction without the video's name."""
    if isinstance(content, list):
        has_rows = bool(content) and isinstance(content[0], list)
        return is_array_like(content) and (not has_rows or len(content[0]) == 2)
    name_keys = [key for key in VIDEO_KEYS if key.startswith("vid")]  # `name` may be the model's
    return bool(_find_value_key(content, value_keys)) and not _find_video_name(content, name_keys)
