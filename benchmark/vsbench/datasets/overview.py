"""The summary statistics that papers report for a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vsbench.core.video import Example
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.dataset_checks import describe_copy

DEFAULT_FPS = 30


@dataclass(frozen=True)
class MinMeanMax:
    min: float
    mean: float
    max: float

    @classmethod
    def from_values(cls, values: Sequence[float]) -> "MinMeanMax":
        return cls(min(values), fmean(values), max(values))


@dataclass(frozen=True)
class DatasetOverview:
    dataset: str
    file: Path
    copy: str
    videos: int
    width: int | None
    minutes: MinMeanMax
    estimated: bool
    """Whether `minutes` assumes DEFAULT_FPS for a video whose frame rate is unknown."""
    steps: MinMeanMax
    annotators: MinMeanMax


def compute_overview(dataset: Dataset) -> DatasetOverview:
    with dataset.open_files():
        examples = list(dataset.values())
        durations = [dataset.read_duration_seconds(example.video) for example in examples]
    minutes = [
        (seconds or example.video.n_frames / DEFAULT_FPS) / 60
        for seconds, example in zip(durations, examples, strict=True)
    ]
    return DatasetOverview(
        dataset.name,
        dataset.path,
        describe_copy(dataset.name, examples, dataset.synthetic),
        videos=len(examples),
        width=dataset.width,
        minutes=MinMeanMax.from_values(minutes),
        estimated=None in durations,
        steps=MinMeanMax.from_values([example.video.n_steps for example in examples]),
        annotators=MinMeanMax.from_values([_count_annotators(example) for example in examples]),
    )


def _count_annotators(example: Example) -> int:
    labels = example.user_scores if example.user_summary is None else example.user_summary
    return 0 if labels is None else len(labels)
