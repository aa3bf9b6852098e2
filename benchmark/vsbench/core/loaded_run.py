"""A run in memory, ready for scoring: the predictions of one method config on one task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.run_key import RunKey
from vsbench.core.video import Example


class FrameScores(Mapping[str, Array]):
    """Predictions by video key, with each step's score repeated over its frames on access."""

    def __init__(self, stored: Mapping[str, Array], frame_counts: Mapping[str, Array]) -> None:
        """`frame_counts` has the frame count of each step, for the videos to be expanded."""
        self.stored, self._frame_counts = stored, frame_counts

    def __getitem__(self, key: str) -> Array:
        scores, frame_counts = self.stored[key], self._frame_counts.get(key)
        if frame_counts is None or len(scores) != len(frame_counts):  # already per frame
            return scores
        return np.repeat(scores, frame_counts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


@dataclass(frozen=True)
class TrialPredictions:
    """The predictions of one fold and seed, by the key of the test video.

    Each has a value for every step of the run's example, or for every frame.
    """

    seed: int
    fold: int
    videos: Mapping[str, Array]

    @property
    def stored_videos(self) -> Mapping[str, Array]:
        """`videos` as the method returned them, before any expansion to frames."""
        return self.videos.stored if isinstance(self.videos, FrameScores) else self.videos


@dataclass(frozen=True, eq=False)
class LoadedRun:
    key: RunKey
    """Its signature has no budget and no convention yet."""
    examples: Mapping[str, Example]
    """The test videos with their labels, and with their features if those are available."""
    tests: Mapping[int, Sequence[str]]
    """The keys of each fold's test videos."""
    trials: Sequence[TrialPredictions] = ()
    """If empty, scoring returns only the reference rows for the test videos."""
    features: str = ""
    """A digest of the examples' features, or empty if it is unknown."""

    @property
    def has_binary_summaries(self) -> bool:
        return any(next(iter(trial.stored_videos.values())).dtype == bool for trial in self.trials)
