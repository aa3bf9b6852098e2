"""A trial's archive of its test videos' labels, so that a store is scored without the datasets."""

import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from vsbench.core.video import Example, Video

OPTIONAL_LABELS = ("gtscore", "gtsummary", "user_summary", "user_scores")


@lru_cache(maxsize=16)  # all seeds and methods of a fold share the labels
def serialize_labels(examples: tuple[Example, ...]) -> bytes:
    """Return an npz archive with arrays concatenated over `examples`: small members are slow."""
    videos = [example.video for example in examples]
    arrays: dict[str, Any] = {
        "keys": [video.key for video in videos],
        "names": [video.name for video in videos],
        "titles": [video.title for video in videos],
        "n_frames": [video.n_frames for video in videos],
    }
    parts: dict[str, list[Any]] = {
        "picks": [video.picks for video in videos],
        "shots": [video.shots for video in videos],
        **{name: [getattr(example, name) for example in examples] for name in OPTIONAL_LABELS},
    }
    for name, values in parts.items():
        if flattened := [array.ravel() for array in values if array is not None]:
            arrays[name] = np.concatenate(flattened)
            arrays[f"{name}_sizes"] = [0 if array is None else array.size for array in values]
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


@lru_cache(maxsize=64)
def deserialize_labels(archive: bytes, dataset: str) -> Mapping[str, Example]:
    with np.load(io.BytesIO(archive), allow_pickle=False) as file:
        keys, names, frame_counts = (file[name].tolist() for name in ("keys", "names", "n_frames"))
        titles = file["titles"].tolist() if "titles" in file else [""] * len(keys)
        parts = {
            name: np.split(file[name], np.cumsum(file[f"{name}_sizes"])[:-1])
            for name in ("picks", "shots", *OPTIONAL_LABELS)
            if name in file
        }
    examples = {}
    for index, key in enumerate(keys):
        picks, shots = parts["picks"][index], parts["shots"][index].reshape(-1, 2)
        labels = {
            name: parts[name][index]
            for name in OPTIONAL_LABELS
            if name in parts and parts[name][index].size
        }
        for name, column_count in (
            ("user_summary", frame_counts[index]),
            ("user_scores", len(picks)),
        ):
            if name in labels:
                labels[name] = labels[name].reshape(-1, column_count)
        video = Video(
            dataset, key, frame_counts[index], picks, shots, None, names[index], title=titles[index]
        )
        examples[key] = Example(video, **labels)
    return examples
