"""Validating one video's stored arrays, and deriving those that the file omits."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vsbench.core.arrays import Array, resize_frame_axis
from vsbench.core.errors import InputError
from vsbench.core.limits import MAX_ARRAY_VALUES, MAX_FRAMES, MAX_SHOTS, MAX_STEPS, check_limit
from vsbench.core.video import FRAME_COUNT_TOLERANCE, STEP_FRAMES

# The keys of a video's label arrays, with the size limits that are checked before they are read.
MAX_VALUES_BY_KEY = {
    **dict.fromkeys(("user_summary", "user_scores"), MAX_ARRAY_VALUES),
    **dict.fromkeys(("gtscore", "gt_score", "gtsummary", "gt_summary"), MAX_FRAMES),
    **dict.fromkeys(("n_frames", "picks", "change_points"), MAX_FRAMES),
}
# SumMe's original summaries are not binary: they hold a weight on each selected frame.
MAX_WEIGHTED_SUMMARY_FRACTION = 1 / 3


@dataclass
class VideoRecord:
    """One video's arrays, in the shapes and types that the rest of vsbench relies on."""

    n_frames: int
    picks: Array
    name: str = ""
    title: str = ""
    shots: Array | None = None
    gtscore: Array | None = None
    gtsummary: Array | None = None
    user_summary: Array | None = None
    user_scores: Array | None = None
    warnings: list[str] = field(default_factory=list)
    """The irregularities that have an unambiguous interpretation."""


def build_record(
    arrays: dict[str, Array], feature_rows: int | None, one_step_per_second: bool, location: str
) -> VideoRecord:
    """Build a record from `arrays`. Raise an InputError at `location` if they are inconsistent."""
    for name, values in arrays.items():
        if not values.size or (values.dtype.kind == "f" and not np.isfinite(values).all()):
            raise InputError(f"{location}: {name} is empty or holds NaN or infinity.")
    gtscore = _get_vector(arrays, "gtscore", "gt_score")
    gtsummary = _get_vector(arrays, "gtsummary", "gt_summary")
    per_step = {"gtscore": gtscore, "gtsummary": gtsummary, "picks": arrays.get("picks")}
    n_steps = _determine_step_count(feature_rows, per_step, location)
    references = arrays.get("user_summary")
    if one_step_per_second:
        record = VideoRecord(n_steps, np.arange(n_steps))
        references = gtsummary if references is None else references
    else:
        record = _build_frame_record(arrays, n_steps, location)
    if gtscore is not None:
        record.gtscore = gtscore.astype(np.float32)
    if gtsummary is not None:
        record.gtsummary = _binarize_summary(gtsummary, "gtsummary", "gtscore", location)
    if references is not None:
        is_selected = _binarize_summary(references, "user_summary", "user_scores", location)
        record.user_summary = _align_to_frames(is_selected, record, "user_summary", location)
    if "user_scores" in arrays:
        record.user_scores = sample_annotator_scores(arrays["user_scores"], record, location)
    if "change_points" in arrays:
        record.shots = _normalize_shots(
            arrays["change_points"], record, one_step_per_second, location
        )
    return record


def sample_annotator_scores(scores: Array, record: VideoRecord, location: str) -> Array:
    """Return annotators × steps from `scores`, which are per step or per frame."""
    if scores.ndim != 2 or scores.shape[1] != len(record.picks):
        scores = _align_to_frames(scores, record, "user_scores", location)[:, record.picks]
    return scores.astype(np.float32)


def _binarize_summary(values: Array, name: str, scores_name: str, location: str) -> Array:
    """Return `values > 0`. Raise if they are scores, which belong under the key `scores_name`."""
    is_selected = values > 0
    fraction = np.count_nonzero(is_selected) / values.size
    if fraction > MAX_WEIGHTED_SUMMARY_FRACTION and values[is_selected].min() != values.max():
        raise InputError(
            f"{location}: {name} holds ratings from {values.min():.3g} to {values.max():.3g} "
            f"({fraction:.0%} are positive), not a summary of 0 and 1. Store ratings as "
            f"{scores_name}. `vsbench.keyshots` converts scores to a summary."
        )
    return is_selected


def _get_vector(arrays: dict[str, Array], name: str, alias: str) -> Array | None:
    values = arrays.get(name, arrays.get(alias))
    return None if values is None else values.ravel()


def _determine_step_count(
    feature_rows: int | None, arrays: dict[str, Array | None], location: str
) -> int:
    lengths = {name: values.size for name, values in arrays.items() if values is not None}
    if feature_rows is not None:
        lengths["features"] = feature_rows
    if not lengths:
        raise InputError(f"{location}: missing keys. It has none of features, gtscore and picks.")
    if len(set(lengths.values())) > 1:
        details = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"{location}: length mismatch in steps: {details}.")
    n_steps = next(iter(lengths.values()))
    check_limit(n_steps, MAX_STEPS, "steps", location)
    return n_steps


def _build_frame_record(arrays: dict[str, Array], n_steps: int, location: str) -> VideoRecord:
    picks = arrays.get("picks", np.arange(n_steps) * STEP_FRAMES).ravel().astype(np.int64)
    if "n_frames" in arrays:
        n_frames = int(arrays["n_frames"].ravel()[0])
    elif "user_summary" in arrays:
        n_frames = np.atleast_2d(arrays["user_summary"]).shape[-1]
    elif "change_points" in arrays:
        n_frames = int(arrays["change_points"].max()) + 1
    else:
        n_frames = int(picks[-1]) + STEP_FRAMES - 1  # as in DSNet's copies of OVP and YouTube
    check_limit(n_frames, MAX_FRAMES, "frames", location)
    if "picks" not in arrays and abs(n_frames - n_steps * STEP_FRAMES) > 2 * STEP_FRAMES:
        raise InputError(
            f"{location}: missing key picks, and {n_steps} steps in {n_frames} frames are not "
            f"every {STEP_FRAMES}th frame. Add picks: the frame of each step."
        )
    if picks[0] < 0 or (np.diff(picks) <= 0).any() or picks[-1] >= n_frames + FRAME_COUNT_TOLERANCE:
        raise InputError(f"{location}: picks must increase and be within the {n_frames} frames.")
    return VideoRecord(n_frames, np.minimum(picks, n_frames - 1))


def _align_to_frames(values: Array, record: VideoRecord, name: str, location: str) -> Array:
    rows = np.atleast_2d(values)
    if rows.ndim != 2 or abs(rows.shape[1] - record.n_frames) > FRAME_COUNT_TOLERANCE:
        raise InputError(
            f"{location}: length mismatch: {name} has the shape {values.shape}, and should be "
            f"annotators × {record.n_frames} frames."
        )
    if rows.shape[1] != record.n_frames:
        record.warnings.append(
            f"{name} has {rows.shape[1]} frames and n_frames is {record.n_frames}"
        )
    return resize_frame_axis(rows, record.n_frames)


def _normalize_shots(
    change_points: Array, record: VideoRecord, preserve_ends: bool, location: str
) -> Array:
    """Return validated shots. Ends are made inclusive and clipped, unless `preserve_ends`."""
    shots = np.atleast_2d(change_points).astype(np.int64)
    if shots.ndim != 2 or shots.shape[1] != 2:
        raise InputError(f"{location}: change_points must be shots × 2, not {change_points.shape}.")
    check_limit(len(shots), MAX_SHOTS, "shots", location)
    starts, ends, last_frame = shots[:, 0], shots[:, 1], record.n_frames - 1
    if starts.min() < 0 or (ends < starts).any() or ends.max() > last_frame + FRAME_COUNT_TOLERANCE:
        raise InputError(f"{location}: change_points must lie within the {record.n_frames} frames.")
    n_steps = len(record.picks)
    stops_early = ends.max() < last_frame - FRAME_COUNT_TOLERANCE
    if stops_early and abs(ends.max() - n_steps) <= 1 and 2 * n_steps <= record.n_frames:
        raise InputError(
            f"{location}: change_points count steps, not frames: they end at {ends.max()}, and the "
            f"video has {n_steps} steps in {record.n_frames} frames. Convert them with picks."
        )
    gap_sizes = starts[1:] - ends[:-1] - 1
    has_exclusive_ends = bool((gap_sizes == -1).all()) and (
        len(shots) > 1 or ends[-1] == last_frame + 1
    )
    if gap_sizes.min(initial=0) < (-1 if has_exclusive_ends or preserve_ends else 0):
        index = int(gap_sizes.argmin())
        raise InputError(
            f"{location}: the shots {shots[index].tolist()} and {shots[index + 1].tolist()} "
            "overlap. change_points must hold each shot's first and last frame, in order."
        )
    if preserve_ends:  # Mr. HiSum's evaluator interprets a shot's end differently
        return shots
    if has_exclusive_ends:
        record.warnings.append("change_points have exclusive ends, and were made inclusive")
        ends[:-1] -= 1
    np.minimum(ends, last_frame, out=ends)
    shots = shots[ends >= starts]
    if gaps := list(_iter_gaps(shots, last_frame)):
        record.warnings.append(f"gaps in the shots: frames {', '.join(gaps[:3])} are in none")
    return shots


def _iter_gaps(shots: Array, last_frame: int) -> Iterator[str]:
    firsts, stops = np.append(0, shots[:, 1] + 1), np.append(shots[:, 0], last_frame + 1)
    for index in np.flatnonzero(stops > firsts):
        yield f"{firsts[index]}–{stops[index] - 1}"
