"""Timelines for the web page. Quotas bound their size and cost for a store of any size."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from vsbench.core.run_key import RunKey
from vsbench.results.rankings import Ranking
from vsbench.scoring.video_timelines import StepFunction, Timeline

MAX_RUNS, MAX_VIDEOS, MAX_CURVES = 100, 50, 1500
POINTS_PER_CURVE = 240
QUANTIZATION_LEVELS, FIRST_CHARACTER = 50, ord("A")
"""A curve is encoded as a string, with one character for each point."""
SPAN_RESOLUTION = 1000
"""The bounds of a selected shot are rounded to thousandths of its video."""
TIMELINE_ENCODING = {
    "levels": QUANTIZATION_LEVELS,
    "firstCharacter": FIRST_CHARACTER,
    "spanResolution": SPAN_RESOLUTION,
}


class EncodedTimeline(TypedDict):
    """A timeline as the page's script reads it."""

    video: dict[str, object]
    """The video's length and annotator curve, which all runs of a ranking share."""
    lane: dict[str, object]
    """The run's scores and selected shots."""


EncodedTimelines = Mapping[str, Mapping[str, EncodedTimeline]]
"""Keyed by the run's version, then by the video's key."""


@dataclass(frozen=True)
class TimelineQuota:
    """Which timelines the page includes."""

    runs: list[RunKey]
    videos_per_run: int


def allocate_timeline_quota(
    rankings: Sequence[Ranking], metric: str, stored_versions: Container[str]
) -> TimelineQuota:
    """Select runs in `stored_versions`: each ranking's best, then each second best, and so on."""
    ranked_runs: list[tuple[int, RunKey]] = []
    for ranking in rankings:
        runs = (scores.run for scores in ranking.sort_runs(metric))
        ranked_runs += enumerate(run for run in runs if run.version in stored_versions)
    selected_runs = [run for _, run in sorted(ranked_runs, key=lambda pair: pair[0])][:MAX_RUNS]
    return TimelineQuota(selected_runs, min(MAX_VIDEOS, MAX_CURVES // max(len(selected_runs), 1)))


def encode_timeline(timeline: Timeline) -> EncodedTimeline:
    annotators, fps = timeline.annotators, timeline.fps
    step_edges = np.append(timeline.picks, timeline.n_frames)
    return {
        "video": {
            "name": timeline.video,
            "frames": timeline.n_frames,
            "seconds": fps and round(timeline.n_frames / fps, 2),
            "annotators": "" if annotators is None else _encode_curve(annotators),
        },
        "lane": {
            "scores": _encode_curve(StepFunction(timeline.prediction, step_edges)),
            "selected": _encode_spans(timeline),
        },
    }


def serialize_videos(ranking: Ranking, timelines: EncodedTimelines) -> list[dict[str, object]]:
    videos = {
        key: timeline["video"]
        for scores in ranking.methods
        for key, timeline in timelines.get(scores.run.version, {}).items()
    }
    return [{"key": key} | video for key, video in videos.items()]


def serialize_lanes(run: RunKey, timelines: EncodedTimelines) -> dict[str, dict[str, object]]:
    return {key: timeline["lane"] for key, timeline in timelines.get(run.version, {}).items()}


def _encode_curve(curve: StepFunction) -> str:
    """Encode the means of `curve` over equal intervals, since its own can differ in length."""
    bounds = np.append(0, curve.edges[1:])
    area = np.concatenate([[0], np.cumsum(curve.values * np.diff(bounds))])
    edges = np.linspace(0, bounds[-1], POINTS_PER_CURVE + 1)
    means = np.diff(np.interp(edges, bounds, area)) / np.diff(edges)
    return (
        (means.clip(0, 1) * QUANTIZATION_LEVELS + FIRST_CHARACTER + 0.5)
        .astype(np.uint8)
        .tobytes()
        .decode()
    )


def _encode_spans(timeline: Timeline) -> list[tuple[int, ...]]:
    spans = np.rint(timeline.selected / timeline.n_frames * SPAN_RESOLUTION).astype(int)
    return list(dict.fromkeys(map(tuple, spans.tolist())))
