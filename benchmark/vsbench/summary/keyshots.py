"""Selecting shots by their scores, and expanding the selection to a summary of frames."""

import numpy as np
from numpy.typing import ArrayLike

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.kernels import kernel
from vsbench.core.video import Video
from vsbench.options.groups import DEFAULT_BUDGET
from vsbench.options.parsers import parse_budget
from vsbench.summary.conventions import DEFAULT_CONVENTION, Convention, get_convention
from vsbench.summary.knapsack import check_knapsack_size, solve_pruned_table
from vsbench.summary.score_validation import convert_to_score_vector, reject_negative_scores
from vsbench.summary.shot_means import average_over_shots


def keyshots(
    video: Video,
    scores: ArrayLike,
    budget: float | str = DEFAULT_BUDGET,
    convention: str = DEFAULT_CONVENTION,
) -> Array:
    """Return the summary of `video` that `scores` select, as one boolean per frame.

    `scores` are per step or per frame, and must be finite and non-negative. `budget` is a fraction
    of the video's frames, such as 0.15 or "15%". `convention` names a published evaluator.
    """
    budget_fraction, resolved_convention = parse_budget(budget), get_convention(convention)
    if not len(video.shots):
        raise InputError(f"{video.id} has no shots. Use a dataset file that has change_points.")
    location = f"The scores for {video.id}"
    vector = convert_to_score_vector(scores, location)
    if len(vector) not in (video.n_steps, video.n_frames):
        raise InputError(
            f"{location} have length {len(vector)}. Expected {video.n_steps} (one per step) or "
            f"{video.n_frames} (one per frame)."
        )
    reject_negative_scores(vector, location, "If they are logits, pass them through a sigmoid.")
    return build_summaries(video, vector[None], budget_fraction, resolved_convention)[0]


def count_budget_frames(video: Video, budget: float) -> int:
    return int(video.n_frames * budget)


def build_summaries(
    video: Video, predictions: Array, budget: float, convention: Convention
) -> Array:
    """Return predictions × frames of booleans. The caller must have validated the arguments."""
    budget_frames = count_budget_frames(video, budget)
    check_knapsack_size(len(video.shots), budget_frames)
    return _select_frames(
        np.array(predictions, np.float32, order="C"),
        video.picks,
        video.shots,
        video.n_frames,
        *get_shot_spans(video, convention),
        budget_frames,
        convention.truncates_to_thousandths,
    )


def get_shot_spans(video: Video, convention: Convention) -> tuple[Array, Array]:
    """Return each shot's first frame and frame count in a summary under `convention`."""
    starts = video.shots[:, 0].astype(np.int64)
    lengths = video.shots[:, 1] - starts
    if convention.drops_last_frame:
        return np.cumsum(lengths) - lengths, lengths
    return starts, lengths + 1


def compute_shot_means(video: Video, scores: Array) -> Array:
    """Return each shot's float32 mean of `scores`, which are per step or per frame."""
    scores = np.array(scores, np.float32)
    return average_over_shots(scores, video.picks, video.shots, video.n_frames)


def build_shots_from_starts(starts: Array, n_frames: int) -> Array:
    """Return each shot's first and last frame, given the `starts` of all shots but the first."""
    edges = np.concatenate([[0], starts, [n_frames]]).astype(np.int64)
    return np.column_stack([edges[:-1], edges[1:] - 1])


@kernel()
def _select_frames(
    predictions: Array,
    picks: Array,
    shots: Array,
    n_frames: int,
    starts: Array,
    lengths: Array,
    budget_frames: int,
    truncates_to_thousandths: bool,
) -> Array:
    summaries = np.zeros((len(predictions), n_frames), np.bool_)
    values = np.empty(len(shots))
    for row in range(len(predictions)):
        means = average_over_shots(predictions[row], picks, shots, n_frames)
        for shot in range(len(shots)):
            mean = means[shot]
            values[shot] = np.trunc(mean * np.float32(1000)) if truncates_to_thousandths else mean
        selected = solve_pruned_table(values, lengths, budget_frames)
        for shot in range(len(shots)):
            if selected[shot]:
                summaries[row, starts[shot] : starts[shot] + lengths[shot]] = True
    return summaries
