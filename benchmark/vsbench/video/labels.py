"""Labels for raw videos, found by the video's name and aligned with its decoded frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vsbench.core.arrays import Array, resize_frame_axis
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.video import FRAME_COUNT_TOLERANCE, Example, Video
from vsbench.datasets.dataset import normalize_video_name
from vsbench.datasets.raw_labels import Annotation, read_raw_labels
from vsbench.io.text_files import read_json
from vsbench.summary.keyshots import keyshots
from vsbench.video.sources import get_video_name
from vsbench.video.span_labels import SpanLabels, read_span_labels

VideoLabels = dict[str, Annotation | SpanLabels]
"""Keyed by the video's normalized name, which ignores case and punctuation."""


def read_labels(*paths: Path) -> VideoLabels:
    """Read `paths`, which are files or directories. Each video's labels must be in one file."""
    labels: VideoLabels = {}
    files_by_name: dict[str, Path] = {}
    files = {file.resolve(): file for path in paths for file in _list_label_files(path)}
    for file in files.values():
        for video_labels in _read_label_file(file):
            name = normalize_video_name(video_labels.name)
            if name in labels:
                location = (
                    f"in {file}"
                    if files_by_name[name] == file
                    else f"in {files_by_name[name]} and {file}"
                )
                raise InputError(
                    f"{video_labels.name} is labelled twice, {location}. Keep one of the two."
                )
            labels[name], files_by_name[name] = video_labels, file
    return labels


def _list_label_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible_files = [file for file in sorted(path.iterdir()) if not file.name.startswith(".")]
    files = [file for file in visible_files if file.suffix.lower() in (".mat", ".json")]
    if not files:
        raise InputError(f"{path} has no .mat or .json files of labels.")
    return files


def _read_label_file(path: Path) -> Sequence[Annotation | SpanLabels]:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return read_span_labels(path)
    if suffix == ".json":
        return [_read_dsnet_json(path)]
    return read_raw_labels(path)


def get_video_labels(labels: VideoLabels, source: Path) -> Annotation | SpanLabels:
    name = normalize_video_name(get_video_name(source))
    if name not in labels:
        names = format_list(entry.name for entry in labels.values())
        raise InputError(f"{source} has no labels: they are matched by name, and are for {names}.")
    return labels[name]


def attach_labels(video: Video, times: Array, labels: Annotation | SpanLabels) -> Example:
    """Return `video` with `labels`. `times` has the frames' starts, then the video's end."""
    if isinstance(labels, SpanLabels):
        labels = labels.to_annotation(times)
    require_same_length(video.name, video.n_frames, labels.n_frames)
    frame_labels = resize_frame_axis(labels.frame_labels, video.n_frames)
    if labels.scores is None:
        gtscore = replace(labels, summaries=frame_labels).compute_gtscore(video.picks)
        return Example(video, gtscore, user_summary=frame_labels)
    gtscore = replace(labels, scores=frame_labels).compute_gtscore(video.picks)
    # The same budget and convention as TVSum's standard reference summaries.
    summaries = np.stack([keyshots(video, scores, 0.15, "pgl-sum") for scores in frame_labels])
    return Example(video, gtscore, user_summary=summaries, user_scores=frame_labels[:, video.picks])


def require_same_length(name: str, decoded_count: int, label_count: int) -> None:
    description = f"{name} has {decoded_count} frames and its labels {label_count}"
    if abs(decoded_count - label_count) > FRAME_COUNT_TOLERANCE:
        raise InputError(f"{description}. They are for another video, or another frame rate.")
    if decoded_count != label_count:
        log.warning("%s; they were aligned at the end.", description)


def _read_dsnet_json(path: Path) -> Annotation:
    content = read_json(path)
    try:
        rows = content["user_summary"] if isinstance(content, dict) else ()
        summaries: Array = np.atleast_2d(np.array(rows, np.float64))
        if summaries.ndim != 2 or not summaries.size or not np.isin(summaries, (0, 1)).all():
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f'{path}: expected {{"user_summary": [[0, 1, ...], ...]}}, with one row of the same '
            "length for each annotator and a 0 or 1 for each frame."
        ) from None
    return Annotation(path.stem, summaries=summaries > 0)
