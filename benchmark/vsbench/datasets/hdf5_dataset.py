"""Datasets in HDF5 files with one group per video: the `eccv16` and Mr. HiSum layouts."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vsbench.core.arrays import Array, resize_frame_axis
from vsbench.core.errors import InputError
from vsbench.core.limits import translate_memory_error
from vsbench.core.named_inputs import InputValue, count_input_bytes
from vsbench.core.progress import log
from vsbench.core.video import FRAME_COUNT_TOLERANCE, Example, Video
from vsbench.datasets import catalog, video_record
from vsbench.datasets.dataset import (
    PROBE_VIDEO_COUNT,
    VIDEO_SUFFIX,
    Dataset,
    DatasetFiles,
    InputFile,
    LazyInputs,
    format_backbone_reference,
    normalize_video_name,
)
from vsbench.datasets.input_alignment import (
    StoredInput,
    StoredSpans,
    align_timed_input,
    align_untimed_input,
)
from vsbench.datasets.input_files import TextSource, is_text_source, read_hdf5_input
from vsbench.datasets.raw_labels import Annotation, read_annotator_scores
from vsbench.io.hdf5 import open_array, open_hdf5, read_array, read_string
from vsbench.summary.keyshots import build_shots_from_starts

FORMAT = 2  # of the files that vsbench writes; 2 adds optional settings to `extractor`
MAX_SMALL_DATASET_VIDEOS = 300  # a larger dataset keeps its files open: reopening is slow
FEATURE_CACHE_BYTES = 2**28  # features beyond this are read from the file on every access
FEATURES_KEY = "features"
MATLAB_GROUPS = ("#refs#", "#subsystem#")
TITLE_KEYS = ("title", "video_title")
RESERVED_KEYS = {
    *video_record.MAX_VALUES_BY_KEY,
    *TITLE_KEYS,
    FEATURES_KEY,
    "video_name",
    "n_frame_per_seg",
    "n_steps",
    "fps",
}
# The names that other projects give to the standard keys. They are reported and never read, since
# `label` can be a score or a summary, per step or per frame.
KEY_SYNONYMS = {
    FEATURES_KEY: ("features", "feature", "feat", "feats", "video_feature", "video_features"),
    "gtscore": ("gtscore", "gtscores", "gt_scores", "label", "labels", "score", "scores"),
    "user_summary": ("user_summary", "user_summaries", "usersummary"),
}
# Every float16 as a float32: a lookup is several times faster than numpy's conversion.
FLOAT16_LOOKUP_TABLE = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


class Hdf5Dataset(Dataset):
    """The `eccv16` layout of the standard files."""

    def __init__(self, files: DatasetFiles) -> None:
        self.files = files
        self._exit_stack: ExitStack | None = None
        self._handles: dict[Path, h5py.File] = {}
        self._cache: dict[tuple[str, str], Any] = {}
        self._text_sources = {
            file.name: TextSource(file.path, self)
            for file in files.inputs
            if is_text_source(file.path)
        }
        self._cached_bytes = 0
        self._has_warned = False
        with self._open_file(files.path) as label_file:
            keys = [key for key in label_file if key not in MATLAB_GROUPS]
            probe_keys = [
                key
                for key in keys[:PROBE_VIDEO_COUNT]
                if isinstance(label_file.get(key), h5py.Group)
            ]
            if not probe_keys:
                raise InputError(
                    f"{files.path} is not a dataset: it should have one group for each video, "
                    "with features, gtscore, user_summary, change_points, n_frames and picks. An "
                    "input file follows its dataset file, as in tvsum=A.h5,audio=B.h5."
                )
            super().__init__(files, keys)
            if label_file.attrs.get("vsbench_format", FORMAT) > FORMAT:
                raise InputError(f"{files.path} was built by a newer vsbench. Upgrade to read it.")
            self.synthetic = bool(label_file.attrs.get("synthetic", False))
            self.extractor = json.loads(label_file.attrs.get("extractor", "null"))
            self.width = self._infer_feature_width(probe_keys)
            self._group_keys = {name for key in probe_keys for name in label_file[key]}
            separate_inputs = {file.name for file in files.inputs}
            self.misnamed_keys = self._find_misnamed_keys()
            other_keys = self._group_keys - RESERVED_KEYS - set(self.misnamed_keys.values())
            self.input_names = sorted(separate_inputs | other_keys)
        if len(self) > MAX_SMALL_DATASET_VIDEOS:
            self._exit_stack = ExitStack()

    def _find_misnamed_keys(self) -> dict[str, str]:
        present_keys = self._group_keys | ({FEATURES_KEY} if self.width else set())
        if present_keys & {"gt_score", "gtsummary", "gt_summary"}:
            present_keys.add("gtscore")
        return {
            standard_key: key
            for standard_key, synonyms in KEY_SYNONYMS.items()
            for key in sorted(self._group_keys)
            if standard_key not in present_keys and key.lower() in synonyms
        }

    def has_one_step_per_second(self, arrays: Mapping[str, Array]) -> bool:
        """Return whether `arrays` are in Mr. HiSum's layout, which a user's file may follow too."""
        return "gt_summary" in arrays and "picks" not in arrays

    def read_record(self, key: str) -> video_record.VideoRecord:
        location = f"{self.path}, {key}"
        with self._open_file(self.path) as label_file:
            group = self._open_group(label_file, key)
            group_keys = {name.decode() for name in group.id}
            stored_arrays = {
                name: read_array(group, name, location, max_values)
                for name, max_values in video_record.MAX_VALUES_BY_KEY.items()
                if name in group_keys
            }
            strings = {
                name: read_string(group, name) for name in group_keys & {"video_name", *TITLE_KEYS}
            }
            shape = self._read_feature_shape(key)
        if shape and shape[1] != self.width:
            raise InputError(
                f"{location}: features have width {shape[1]}, but other videos have {self.width}."
            )
        arrays = {name: values for name, values in stored_arrays.items() if values is not None}
        feature_rows = shape[0] if shape else None
        with translate_memory_error(location):
            record = video_record.build_record(
                arrays, feature_rows, self.has_one_step_per_second(arrays), location
            )
        standard = catalog.find_standard_video(self.name, key, record.n_frames)
        record.name = strings.get("video_name") or (standard.name if standard else "")
        record.title = next((strings[name] for name in TITLE_KEYS if name in strings), "")
        return record

    def read_stored_array(self, key: str, name: str) -> Array | None:
        """Return the array `name` of the video `key` without normalizing it, or None if absent."""
        with self._open_file(self.path) as label_file:
            return read_array(label_file, f"{key}/{name}", f"{self.path}, {key}")

    def read_duration_seconds(self, video: Video) -> float | None:
        if seconds := super().read_duration_seconds(video):
            return seconds
        if self.has_one_step_per_second({}):
            return video.n_steps
        fps = self.read_stored_array(video.key, "fps")
        return None if fps is None else video.n_frames / fps.item()

    def read_frame_scores(self, key: str) -> Array | None:
        video = self[key].video
        scores = self.read_stored_array(key, "user_scores")
        if scores is None or abs(scores.shape[-1] - video.n_frames) > FRAME_COUNT_TOLERANCE:
            annotation = self._find_annotation(key, video)
            scores = annotation.frame_labels if annotation else None
        return None if scores is None else resize_frame_axis(np.atleast_2d(scores), video.n_frames)

    def read_video_names(self) -> Mapping[str, str]:
        if "video_name" not in self._group_keys and not catalog.load_standard_videos(self.name):
            return {}
        names = {}
        with self.open_files():
            for key in self:
                with suppress(InputError):  # a damaged video raises only when it is used
                    names[key] = self[key].video.name
        return {key: name for key, name in names.items() if name}

    def _read_example(self, key: str) -> Example:
        record = self.read_record(key)
        if record.warnings and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s, %s: %s. `vsbench data check` lists all.", self.path, key, record.warnings[0]
            )
        load_features = partial(self._load_features, key)
        if record.shots is None and self.width:
            from vsbench.summary.kts import segment

            record.shots = build_shots_from_starts(
                record.picks[segment(load_features())], record.n_frames
            )
            self.segmented_keys.add(key)
        if annotation := self._find_annotation(key, record):
            record.title = record.title or annotation.title
            if record.user_scores is None:
                record.user_scores = video_record.sample_annotator_scores(
                    annotation.frame_labels, record, key
                )
        if standard := catalog.find_standard_video(self.name, key, record.n_frames):
            record.title = record.title or standard.title
        video = Video(
            self.name,
            key,
            record.n_frames,
            record.picks,
            shots=np.zeros((0, 2), np.int64) if record.shots is None else record.shots,
            read_features=load_features if self.width else None,
            name=record.name,
            inputs=LazyInputs(self.input_names, partial(self._load_input, key)),
            title=record.title or record.name.replace("_", " "),
            path=self._video_files.get(normalize_video_name(record.name or key)),
            backbone=format_backbone_reference(self.extractor or {}),
        )
        return Example(
            video, record.gtscore, record.gtsummary, record.user_summary, record.user_scores
        )

    def _load_features(self, key: str) -> Array:
        if (key, FEATURES_KEY) in self._cache:
            return self._cache[key, FEATURES_KEY]
        path = self._get_stream_file(FEATURES_KEY)
        location = f"{path}, {key}"
        with self._open_file(path) as file:
            stored = read_array(file, self._find_hdf5_path(file, key, FEATURES_KEY), location)
        if stored is None:
            raise InputError(f"{location}: missing key {FEATURES_KEY}, which other videos have.")
        features = _convert_to_float32(stored, FEATURES_KEY, location)
        self._add_to_cache(key, FEATURES_KEY, features)
        return features

    def _load_input(self, key: str, name: str) -> InputValue:
        """Return the input `name` of the video `key`, aligned with the video's steps."""
        if (key, name) in self._cache:
            return self._cache[key, name]
        video, location = self[key].video, f"{self._get_stream_file(name)}, {key}"
        stored = self._read_stored_input(key, name, location)
        value: InputValue
        if isinstance(stored, StoredSpans):
            if not (duration_seconds := self.read_duration_seconds(video)):
                raise InputError(
                    f"{location}: the input {name} has time spans, which need the video's frame "
                    f"rate. Add the key fps to each video in {self.path}."
                )
            value = align_timed_input(stored, video, duration_seconds, location)
            if isinstance(value.items, np.ndarray):
                value = replace(value, items=_convert_to_float32(value.items, name, location))
        else:
            value = align_untimed_input(stored, video, name, location)
            if isinstance(value, np.ndarray):
                value = _convert_to_float32(value, name, location)
        self._add_to_cache(key, name, value)
        return value

    def _read_stored_input(self, key: str, name: str, location: str) -> StoredInput:
        if name in self._text_sources:
            return self._text_sources[name].read_input(key)
        with self._open_file(self._get_stream_file(name)) as file:
            stored = read_hdf5_input(file, self._find_hdf5_path(file, key, name), location)
        if stored is None:
            raise InputError(f"{location}: missing key {name}, which other videos have.")
        return stored

    def _add_to_cache(self, key: str, name: str, value: InputValue) -> None:
        # Where most videos will not fit anyway, a large cache saves little.
        is_small = len(self) <= MAX_SMALL_DATASET_VIDEOS
        max_bytes = FEATURE_CACHE_BYTES if is_small else FEATURE_CACHE_BYTES // 8
        if (total_bytes := self._cached_bytes + count_input_bytes(value)) <= max_bytes:
            self._cache[key, name], self._cached_bytes = value, total_bytes

    def _get_stream_file(self, name: str) -> Path:
        if name == FEATURES_KEY:
            return self.files.features or self.path
        return next((file.path for file in self.files.inputs if file.name == name), self.path)

    def _find_hdf5_path(self, file: h5py.File, key: str, name: str) -> str:
        """Return the array's path in `file`. A separate file has an array or a group per video."""
        has_separate_file = self._get_stream_file(name) != self.path
        if not has_separate_file and InputFile(name, self.path) not in self.files.inputs:
            return f"{key}/{name}"
        for hdf5_path in (key, f"{key}/{name}", f"{key}/{FEATURES_KEY}"):
            if open_array(file, hdf5_path) or open_array(file, f"{hdf5_path}/spans"):
                return hdf5_path
        return key

    def _read_feature_shape(self, key: str) -> tuple[int, ...] | None:
        with self._open_file(self._get_stream_file(FEATURES_KEY)) as file:
            handle = open_array(file, self._find_hdf5_path(file, key, FEATURES_KEY))
            shape = None if handle is None else handle.shape
        if shape is not None and (len(shape) != 2 or 0 in shape):
            raise InputError(f"{self.path}, {key}: features must be steps × width, not {shape}.")
        return shape

    def _infer_feature_width(self, keys: list[str]) -> int | None:
        widths, errors = [], []
        for key in keys:
            try:
                shape = self._read_feature_shape(key)
                widths.append(shape[1] if shape else None)
            except InputError as error:
                errors.append(error)
        if not widths:
            raise errors[0]
        return max(widths, key=widths.count)

    def _open_group(self, label_file: h5py.File, key: str) -> h5py.Group:
        try:
            return h5py.Group(h5py.h5g.open(label_file.id, key.encode()))
        except (KeyError, ValueError):
            raise InputError(f"{self.path}: {key} is not a group that holds a video.") from None

    @cached_property
    def _annotations(self) -> dict[str, Annotation]:
        """The contents of the annotator score file, by YouTube id and by `video_{row}`."""
        file = self.files.annotator_scores
        annotations = read_annotator_scores(file) if file else []
        by_row = {f"video_{row}": annotation for row, annotation in enumerate(annotations, 1)}
        return by_row | {annotation.name: annotation for annotation in annotations}

    def _find_annotation(
        self, key: str, record: video_record.VideoRecord | Video
    ) -> Annotation | None:
        """Return the annotation with the name or `key` of `record`, if the frame counts match."""
        annotation = self._annotations.get(record.name) or self._annotations.get(key)
        if annotation and abs(annotation.n_frames - record.n_frames) <= FRAME_COUNT_TOLERANCE:
            return annotation
        return None

    @cached_property
    def _video_files(self) -> dict[str, Path]:
        files = sorted(self.files.videos.iterdir()) if self.files.videos else []
        return {
            normalize_video_name(file.name): file
            for file in files
            if VIDEO_SUFFIX.search(file.name)
        }

    def close(self) -> None:
        """Close the files that a large dataset keeps open. A later read reopens them."""
        if self._exit_stack:
            self._exit_stack.close()

    @contextmanager
    def open_files(self) -> Iterator[ExitStack]:
        """Keep each file open from its first read until the outermost context exits."""
        is_outermost = self._exit_stack is None
        exit_stack = self._exit_stack = self._exit_stack or ExitStack()
        try:
            yield exit_stack
        finally:
            if is_outermost:
                self._exit_stack, self._handles = None, {}
                exit_stack.close()

    @contextmanager
    def _open_file(self, path: Path) -> Iterator[h5py.File]:
        with self.open_files() as exit_stack:
            if not self._handles.get(path):  # `open_hdf5` closes those of an overwritten file
                self._handles[path] = exit_stack.enter_context(open_hdf5(path))
            yield self._handles[path]


class MrHiSumDataset(Hdf5Dataset):
    """Mr. HiSum's layout: one step per second, and one reference summary."""

    def has_one_step_per_second(self, arrays: Mapping[str, Array]) -> bool:
        return True


def _convert_to_float32(stored: Array, name: str, location: str) -> Array:
    """Return `stored` as read-only float32. Raise if a value is not finite."""
    with translate_memory_error(f"{location}, {name}"):
        # `take` copies its indices to 64 bits, which triples the memory for a large array.
        if stored.dtype == np.float16 and stored.nbytes <= FEATURE_CACHE_BYTES:
            values = FLOAT16_LOOKUP_TABLE.take(stored.view(np.uint16))
        else:
            values = stored.astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{location}: {name} hold NaN or infinity. Extract them again.")
    values.flags.writeable = False
    return values


def write_video(file: h5py.File, example: Example, **extra_arrays: object) -> None:
    """Add `example` and `extra_arrays` to `file` as one group in the standard layout."""
    video, group = example.video, file.create_group(example.video.key)
    arrays = {
        "features": video.features,
        "gtscore": example.gtscore,
        "gtsummary": example.gtsummary,
        "user_summary": example.user_summary,
        "user_scores": example.user_scores,
        "change_points": video.shots,
        "n_frame_per_seg": video.shots[:, 1] - video.shots[:, 0] + 1,
        "n_frames": video.n_frames,
        "n_steps": video.n_steps,
        "picks": video.picks,
        "video_name": video.name or None,
    }
    for name, values in (arrays | extra_arrays).items():
        if isinstance(values, np.ndarray) and values.dtype == np.bool_:
            group.create_dataset(name, data=values.astype(np.float32), compression="gzip")
        elif values is not None:
            group[name] = values
