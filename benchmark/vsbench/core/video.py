"""`Video`, which is all that a method sees at prediction time, and `Example`, which adds labels.

A *frame* is a frame of the video, a *step* is a sampled frame, and a *shot* is a range of frames.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.arrays import Array, normalize_min_max
from vsbench.core.errors import InputError

STEP_FRAMES = 15  # the standard files sample every 15th frame
FRAME_COUNT_TOLERANCE = 2  # decoders disagree on a video's length by up to this many frames


@dataclass(frozen=True, eq=False)
class Video:
    """The argument of `Method.predict`. It holds no labels."""

    dataset: str
    key: str
    n_frames: int
    picks: Array = field(repr=False)
    """The frame index of each step."""
    shots: Array = field(repr=False)
    """The first and last frame of each shot, both inclusive."""
    read_features: Callable[[], Array] | None = field(default=None, repr=False)
    name: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The additional inputs that the method declared, by name, loaded on demand. Each has a float32
    vector or a string for the whole video, or one for each step, or is a `TimedInput`."""
    title: str = ""
    path: Path | None = None
    """The video file, if the dataset was opened with a video directory."""
    backbone: str = ""
    """The model that extracted the features, if it is recorded. `TextEncoder` takes this name."""

    @property
    def id(self) -> str:
        return f"{self.dataset}/{self.key}"

    @property
    def n_steps(self) -> int:
        return len(self.picks)

    @property
    def features(self) -> Array:
        """Float32, steps × width, read-only, loaded on demand."""
        if self.read_features is None:
            raise InputError(f"{self.id} has no features. Use a dataset file that has them.")
        return self.read_features()

    @property
    def step_shots(self) -> Array:
        """For each step, the index of the shot that contains its frame."""
        return np.maximum(np.searchsorted(self.shots[:, 0], self.picks, side="right") - 1, 0)


@dataclass(frozen=True, eq=False)
class Example:
    """A video with the labels that its dataset has. `Method.fit` receives a sequence of these."""

    video: Video
    gtscore: Array | None = field(default=None, repr=False)
    """Importance per step."""
    gtsummary: Array | None = field(default=None, repr=False)
    """One 0/1 summary per step."""
    user_summary: Array | None = field(default=None, repr=False)
    """Boolean, annotators × frames."""
    user_scores: Array | None = field(default=None, repr=False)
    """Each annotator's raw scores, annotators × steps."""

    @property
    def importance(self) -> Array:
        """`gtscore`, for methods that cannot train without it."""
        if self.gtscore is None:
            raise InputError(f"{self.video.id} has no gtscore to train on.")
        return self.gtscore

    @property
    def scaled_importance(self) -> Array:
        return normalize_min_max(self.importance)

    @cached_property
    def digest(self) -> str:
        """A hash of the shots and all labels but `user_scores`, for any file and stored dtype."""
        return self.compute_digest(self.video.shots)

    def compute_digest(self, shots: Array | None) -> str:
        """Return `digest` with `shots` in place of the video's shots. None omits them."""
        video = self.video
        hasher = hashlib.sha256(f"{video.key}:{video.n_frames}".encode())
        references = None if self.user_summary is None else np.packbits(self.user_summary)
        for array in (video.picks, shots, self.gtscore, self.gtsummary, references):
            hasher.update(b"|" if array is None else array.tobytes())
        return hasher.hexdigest()

    @cached_property
    def annotators_digest(self) -> str:
        """A hash of `user_scores`, or "" if there are none."""
        if self.user_scores is None:
            return ""
        return hashlib.sha256(self.user_scores.tobytes()).hexdigest()


def get_dataset_name(video_id: str) -> str:
    return video_id.partition("/")[0]


def get_video_key(video_id: str) -> str:
    return video_id.partition("/")[2]
