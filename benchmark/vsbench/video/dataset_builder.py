"""Building a dataset from raw videos. Each video's features are checkpointed until all succeed."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import ProgressCallback, log, track_progress
from vsbench.core.signature import compute_digest
from vsbench.core.video import Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.dataset import DatasetFiles, normalize_video_name
from vsbench.datasets.hdf5_dataset import FORMAT, Hdf5Dataset, write_video
from vsbench.io.atomic import write_atomically
from vsbench.io.cache import get_file_stamps
from vsbench.io.hdf5 import open_hdf5
from vsbench.io.text_files import validate_file
from vsbench.video.decode import Sampling
from vsbench.video.extract import Extraction, FeatureExtractor
from vsbench.video.frame_directory import list_frame_files
from vsbench.video.labels import VideoLabels, attach_labels, get_video_labels, require_same_length
from vsbench.video.sources import get_video_name
from vsbench.video.span_labels import FRAMES, SpanLabels
from vsbench.video.text_writer import TEXT_MODEL_ATTRIBUTE, TextWriter


def _load_standard_datasets() -> list[dict[str, catalog.StandardVideo]]:
    return [catalog.load_standard_videos(name) for name in catalog.list_dataset_names()]


def _index_keys_by_name(dataset: Hdf5Dataset) -> dict[str, str]:
    """Map the normalized key and name of each video in `dataset` to its key.

    An unnamed video takes the name of the standard video with the same key and frame count.
    """
    standard_datasets = _load_standard_datasets()
    keys = {normalize_video_name(key): key for key in dataset}
    for key, example in dataset.items():
        standard_names = (
            videos[key].name
            for videos in standard_datasets
            if key in videos and videos[key].frames == example.video.n_frames
        )
        keys[normalize_video_name(example.video.name or next(standard_names, key))] = key
    return keys


def _report_total_progress(
    update_progress: ProgressCallback, finished_count: int, fraction: float
) -> None:
    update_progress(finished_count + fraction)


def copy_dataset_with_text(original: Hdf5Dataset, output: Path, text_writer: TextWriter) -> None:
    """Write a copy of `original`, with its features, and add the text of `text_writer`."""
    with write_atomically(output) as temporary_path:
        with open_hdf5(original.path) as source, h5py.File(temporary_path, "w") as copy:
            copy.attrs.update({**source.attrs, "vsbench_format": FORMAT})
            for key in original:
                source.copy(key, copy, expand_external=True)
        text_writer.add_text(temporary_path)


@dataclass
class DatasetBuilder:
    """If a video fails, its error is appended to `failures` and the others are still written."""

    output: Path
    extractor: FeatureExtractor
    sampling: Sampling
    labels: VideoLabels | None = None
    like: Path | None = None
    """A dataset whose keys, picks, shots and labels are copied."""
    text_writer: TextWriter | None = None
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._checkpoint_directory = self.output.with_name(f"{self.output.name}.parts")
        self._original = Hdf5Dataset(DatasetFiles("like", self.like)) if self.like else None

    def build(self, sources: Sequence[Path]) -> int:
        """Write the dataset and return its video count. If every video fails, write nothing."""
        names = {source: normalize_video_name(get_video_name(source)) for source in sources}
        keys = self._assign_keys(names)
        if unused_names := sorted(set(self.labels or ()) - set(names.values())):
            log.warning("No video was given for the labels of %s.", format_list(unused_names))
        _ = self.extractor.width  # fail once if the backbone is unusable, not per video
        with write_atomically(self.output) as temporary_path:
            with h5py.File(temporary_path, "w") as dataset:
                self._write_attributes(dataset)
                self._add_videos(dataset, sources, keys)
                video_count = len(dataset)
            if not video_count:
                raise InputError(" ".join(self.failures[:3]))
            if self.text_writer:
                self.text_writer.add_text(temporary_path)
        if not self.failures:
            shutil.rmtree(self._checkpoint_directory)
        if self._original and video_count < len(self._original):
            log.warning(
                "The dataset has %d of the %d videos of %s.",
                video_count,
                len(self._original),
                self.like,
            )
        return video_count

    def _write_attributes(self, dataset: h5py.File) -> None:
        sampling = {name: value for name, value in asdict(self.sampling).items() if value}
        settings = json.dumps(self.extractor.description | sampling)
        dataset.attrs.update(vsbench_format=FORMAT, vsbench=version("vsbench"), extractor=settings)
        if self.like:
            with open_hdf5(self.like) as original_file:
                if TEXT_MODEL_ATTRIBUTE in original_file.attrs:
                    dataset.attrs[TEXT_MODEL_ATTRIBUTE] = original_file.attrs[TEXT_MODEL_ATTRIBUTE]

    def _add_videos(
        self, dataset: h5py.File, sources: Sequence[Path], keys: Mapping[Path, str]
    ) -> None:
        with track_progress("Extracting", len(sources)) as update_progress:
            for index, source in enumerate(sources):
                report_progress = partial(_report_total_progress, update_progress, index)
                try:
                    self._add_video(dataset, source, keys.get(source), report_progress)
                except (InputError, PermissionError) as error:
                    self.failures.append(str(error))

    def _assign_keys(self, names: Mapping[Path, str]) -> dict[Path, str]:
        """Return each source's key. Standard videos keep theirs, so that split files apply."""
        if self._original:
            keys = _index_keys_by_name(self._original)
            return {source: keys[name] for source, name in names.items() if name in keys}
        for videos in _load_standard_datasets():
            keys = {normalize_video_name(video.name): key for key, video in videos.items()}
            if all(name in keys for name in names.values()):
                return {source: keys[name] for source, name in names.items()}
        return {source: f"video_{number}" for number, source in enumerate(names, 1)}

    def _add_video(
        self, dataset: h5py.File, source: Path, key: str | None, report_progress: ProgressCallback
    ) -> None:
        if key is None:
            raise InputError(f"{source} matches no video of {self.like} by name or key.")
        if key in dataset:
            raise InputError(f"{source} matches {key} of {self.like}, and so does an earlier one.")
        if self._original:
            features = self._extract_like(source, self._original[key].video, report_progress)
            with open_hdf5(self._original.path) as original_file:
                for name in set(original_file[key]) - {"features"}:
                    original_file.copy(f"{key}/{name}", dataset.require_group(key))
            dataset[f"{key}/features"] = features
            return
        labels = get_video_labels(self.labels, source) if self.labels else None
        has_times = bool(self.sampling.fps) or not source.is_dir()
        if isinstance(labels, SpanLabels) and labels.unit != FRAMES and not has_times:
            raise InputError(
                f"{source} has no frame rate. Pass --fps for labels in seconds, or name their "
                "columns start_frame and end_frame."
            )
        extraction = self._load_or_extract(source, self.sampling, report_progress)
        video = extraction.to_video(key, get_video_name(source))
        example = attach_labels(video, extraction.times, labels) if labels else Example(video)
        fps = extraction.n_frames / extraction.seconds if has_times else None
        write_video(dataset, example, fps=fps)

    def _extract_like(
        self, source: Path, original: Video, report_progress: ProgressCallback
    ) -> Array:
        """Return the features at the steps of `original`."""
        if source.is_dir() and len(list_frame_files(source)) == original.n_steps:
            return self._load_or_extract(source, Sampling(every=1), report_progress).features
        sampling = Sampling(picks=tuple(original.picks.tolist()))
        extraction = self._load_or_extract(source, sampling, report_progress)
        require_same_length(str(source), extraction.n_frames, original.n_frames)
        return extraction.features

    def _get_checkpoint_path(self, source: Path, sampling: Sampling) -> Path:
        """Return the file that saves the features of `source`, so that a second run resumes."""
        files = list_frame_files(source) if source.is_dir() else [validate_file(source, None)]
        key = [get_file_stamps(files), self.extractor.description, asdict(sampling)]
        return self._checkpoint_directory / f"{compute_digest(key, 20)}.npz"

    def _load_or_extract(
        self, source: Path, sampling: Sampling, report_progress: ProgressCallback
    ) -> Extraction:
        checkpoint = self._get_checkpoint_path(source, sampling)
        if not checkpoint.exists():
            extraction = self.extractor.extract(source, sampling, report_progress)
            with write_atomically(checkpoint) as temporary_path:
                np.savez(temporary_path, **vars(extraction))
        with np.load(checkpoint) as arrays:
            return Extraction(**arrays)
