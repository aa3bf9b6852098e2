"""Selecting the clips of a raw video that fit a time budget.

`times` has the start of each frame in seconds, followed by the end of the video. `budget` is a
fraction of the duration. Clips and shots are rows of a first and a last frame index, inclusive.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from vsbench.core.arrays import Array, find_selected_spans
from vsbench.core.errors import InputError
from vsbench.core.video import Video
from vsbench.summary.keyshots import build_shots_from_starts, compute_shot_means
from vsbench.summary.knapsack import solve_knapsack

TICKS_PER_SECOND = 100
"""The knapsack weighs shots in ticks, since frames measure time only at a constant frame rate."""
MIN_CLIP_SECONDS = 1.0  # a shorter clip is too brief to follow
TOLERANCE_SECONDS = 1e-6


def select_clips(video: Video, times: Array, scores: Array, budget: float) -> Array:
    """Return clips that fill `budget` to within one frame, ignoring shot boundaries.

    The selection is greedy. It repeatedly adds the candidate with the highest mean of `scores`:
    either a new clip of `MIN_CLIP_SECONDS`, or one step adjacent to a selected clip.
    """
    edges, durations = np.append(video.picks, video.n_frames), np.diff(times)
    remaining_seconds = (times[-1] - times[0]) * budget + TOLERANCE_SECONDS
    min_seconds = min(MIN_CLIP_SECONDS, remaining_seconds) - 2 * TOLERANCE_SECONDS
    is_selected = np.zeros(video.n_frames, bool)
    candidates = _list_initial_candidates(times[edges], scores, min_seconds)
    while candidates:
        _, first, stop, direction = heapq.heappop(candidates)
        frames = np.arange(edges[first], edges[stop])[:: direction or 1]
        if is_selected[frames].any() or (direction == 0 and remaining_seconds < min_seconds):
            continue
        frames_in_budget = frames[np.cumsum(durations[frames]) <= remaining_seconds]
        is_selected[frames_in_budget] = True
        remaining_seconds -= durations[frames_in_budget].sum()
        for step, step_direction in ((first - 1, -1), (stop, 1)):
            if len(frames_in_budget) == len(frames) and 0 <= step < video.n_steps:
                heapq.heappush(
                    candidates, _Candidate(-float(scores[step]), step, step + 1, step_direction)
                )
    if not is_selected.any():
        raise InputError(
            f"The budget of {remaining_seconds:.3f} s is less than a frame of {video.name}. "
            "Raise --budget."
        )
    return find_selected_spans(is_selected) - [0, 1]


class _Candidate(NamedTuple):
    """The steps `first:stop`, as a heap entry: highest score first, then the earliest."""

    negated_score: float
    first: int
    stop: int
    direction: int
    """0 starts a new clip, 1 extends the preceding clip, and -1 extends the following clip."""


def _list_initial_candidates(
    step_times: Array, scores: Array, min_seconds: float
) -> list[_Candidate]:
    """Return, as a heap, the shortest clip of at least `min_seconds` that starts at each step."""
    cumulative_scores = np.append(0, np.cumsum(np.diff(step_times) * scores))
    stops = np.searchsorted(step_times, step_times[:-1] + max(min_seconds, TOLERANCE_SECONDS))
    firsts = np.flatnonzero(stops < len(step_times))
    stops = stops[firsts]
    durations = step_times[stops] - step_times[firsts]
    means = (cumulative_scores[stops] - cumulative_scores[firsts]) / durations
    return sorted(
        _Candidate(-mean, first, stop, 0)
        for mean, first, stop in zip(
            means.astype(np.float32).tolist(), firsts.tolist(), stops.tolist(), strict=True
        )
    )


def split_long_shots(shots: Array, times: Array, max_seconds: float) -> Array:
    """Return `shots` with each one longer than `max_seconds` split into equal parts."""
    starts = []
    for first, last in shots:
        part_count = min(
            math.ceil((times[last + 1] - times[first]) / max_seconds), last + 1 - first
        )
        starts += (first + np.arange(part_count) * (last + 1 - first) // part_count).tolist()
    return build_shots_from_starts(np.array(starts[1:]), len(times) - 1)


def select_whole_shots(video: Video, times: Array, scores: Array, budget: float) -> Array:
    """Return the shots that the benchmark's knapsack selects, with durations as weights."""
    shot_seconds = times[video.shots[:, 1] + 1] - times[video.shots[:, 0]]
    duration = times[-1] - times[0]
    means = compute_shot_means(video, scores)
    shot_ticks = np.ceil(shot_seconds * TICKS_PER_SECOND - 1e-6)
    # Adding 1e-9 lets the knapsack select a shot whose score is exactly 0, if it fits.
    is_selected = solve_knapsack(
        means.astype(np.float64) + 1e-9,
        shot_ticks,
        int(duration * budget * TICKS_PER_SECOND + 1e-6),
    )
    if not is_selected.any():
        min_percent = min(
            math.ceil(100 * (shot_ticks.min() + 1) / TICKS_PER_SECOND / duration), 100
        )
        raise InputError(
            f"No shot of {video.name} fits the budget of {duration * budget:.2f} s: the "
            f"shortest takes {shot_seconds.min():.2f} s. Use --budget {min_percent}%, or split "
            f"the shots with --longest-shot {duration * budget / 2:.2g}."
        )
    return video.shots[is_selected]
