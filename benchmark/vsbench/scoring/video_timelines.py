"""A video's prediction, selected shots and mean annotation over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vsbench.core.arrays import Array, find_selected_spans, normalize_min_max
from vsbench.core.loaded_run import LoadedRun
from vsbench.core.video import Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.dataset import make_natural_sort_key
from vsbench.scoring.score_runs import ScoringConfig


class StepFunction(NamedTuple):
    """`values[i]` holds from frame `edges[i]` up to, but not including, frame `edges[i + 1]`."""

    values: Array
    edges: Array


@dataclass(frozen=True)
class Timeline:
    video: str
    n_frames: int
    picks: Array
    prediction: Array
    """Per step, scaled to 0..1."""
    selected: Array
    """Rows of a first frame and an exclusive end."""
    annotators: StepFunction | None
    """The fraction of annotators whose summary has each frame, or else `gtscore`."""
    fps: float | None = None
    """None if unknown."""


def lookup_frame_rate(video: Video) -> float | None:
    """Return the frame rate of a standard video from the catalog. Dataset files store none."""
    if "mr-hisum" in catalog.get_entry(video.dataset).layouts:
        return 1 if video.n_frames == video.n_steps else None
    if standard := catalog.find_standard_video(video.dataset, video.key, video.n_frames):
        return standard.frames / standard.seconds
    return None


def build_timeline(example: Example, prediction: Array, summary: Array) -> Timeline:
    video = example.video
    step_scores = prediction if len(prediction) == video.n_steps else prediction[video.picks]
    return Timeline(
        f"{video.key} ({video.name})" if video.name and video.name != video.key else video.key,
        video.n_frames,
        video.picks,
        normalize_min_max(step_scores.astype(np.float32)),
        find_selected_spans(summary),
        _compute_annotator_curve(example),
        lookup_frame_rate(video),
    )


def _compute_annotator_curve(example: Example) -> StepFunction | None:
    if example.user_summary is not None:
        fractions = example.user_summary.mean(axis=0)
        starts = np.flatnonzero(np.diff(fractions, prepend=-1))
        return StepFunction(fractions[starts], np.append(starts, len(fractions)))
    if example.gtscore is not None:
        return StepFunction(example.gtscore, np.append(example.video.picks, example.video.n_frames))
    return None


def build_run_timelines(
    run: LoadedRun, scoring: ScoringConfig, limit: int | None = None
) -> dict[str, Timeline]:
    """Return the first `limit` videos' timelines, each from the first trial that tests it."""
    evaluator = scoring.create_evaluator(run.key.dataset)
    predictions = {
        key: values for trial in reversed(run.trials) for key, values in trial.videos.items()
    }
    timelines = {}
    for key in sorted(predictions, key=make_natural_sort_key)[:limit]:
        example, prediction = run.examples[key], predictions[key]
        timelines[key] = build_timeline(
            example, prediction, evaluator.compute_summary(example, prediction)
        )
    return timelines
