"""Writes a video's summary: the MP4, the list of its clips, a timeline and a storyboard."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.progress import track_progress
from vsbench.core.video import Example
from vsbench.io.atomic import write_atomically, write_text
from vsbench.reports.figures import plots
from vsbench.reports.figures.timeline_figures import plot_timelines
from vsbench.reports.listings import build_shots_report
from vsbench.reports.renderers.formats import render
from vsbench.reports.table_model import Report, ReportRecord
from vsbench.scoring.video_timelines import StepFunction, build_timeline
from vsbench.summary.keyshots import compute_shot_means
from vsbench.video.summary_writer import write_summary

SIDECAR_SUFFIXES = (
    ".json",
    ".csv",
    "-timeline.png",
    "-timeline.pdf",
    "-storyboard.png",
    "-storyboard.pdf",
)
STORYBOARD_FRAME_COUNT = 20


@dataclass(frozen=True)
class VideoSummary:
    source: Path
    example: Example
    times: Array
    """The time in seconds of each frame, followed by that of the video's end."""
    scores: Array
    """One per step."""
    clips: Array
    """Rows of a first and a last frame."""

    @property
    def source_seconds(self) -> float:
        return float(self.times[-1] - self.times[0])

    @property
    def summary_seconds(self) -> float:
        return float((self.times[self.clips[:, 1] + 1] - self.times[self.clips[:, 0]]).sum())


def list_output_paths(output: Path) -> list[Path]:
    """Return the paths that `write_summary_files` writes for the MP4 path `output`."""
    return [output, *(output.with_name(output.stem + suffix) for suffix in SIDECAR_SUFFIXES)]


def write_summary_files(summary: VideoSummary, output: Path, title: str) -> Report:
    """Write the MP4 to `output` and the other files to its directory. Return the list of clips."""
    report = build_shots_report(_build_clip_records(summary))
    _write_video_and_figures(summary, output, title)
    for output_format in ("json", "csv"):
        write_text(output.with_suffix(f".{output_format}"), render(report, output_format))
    return report


def _build_clip_records(summary: VideoSummary) -> list[ReportRecord]:
    times = summary.times - summary.times[0]
    means = compute_shot_means(replace(summary.example.video, shots=summary.clips), summary.scores)
    records: list[ReportRecord] = []
    for (first, last), mean in zip(summary.clips.tolist(), means.tolist(), strict=True):
        start, end = float(times[first]), float(times[last + 1])
        records.append(
            {
                "start": _format_timecode(start),
                "end": _format_timecode(end),
                "start_seconds": round(start, 3),
                "end_seconds": round(end, 3),
                "seconds": round(end - start, 3),
                "first_frame": first,
                "last_frame": last,
                "score": mean,
            }
        )
    return records


def _format_timecode(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"


def _write_video_and_figures(summary: VideoSummary, output: Path, title: str) -> None:
    video, times = summary.example.video, summary.times
    frame_mask = np.zeros(video.n_frames, bool)
    for first, last in summary.clips:
        frame_mask[first : last + 1] = True
    timeline = build_timeline(summary.example, summary.scores, frame_mask)
    top_frames = _select_spaced_frames(video.picks, summary.scores, frame_mask[video.picks])
    panels = {"Top frames of the summary": top_frames or [int(summary.clips[0, 0])]}
    if timeline.annotators is not None and timeline.annotators.values.any():
        panels["The annotators' choice"] = _select_top_frames(video.picks, timeline.annotators)
    still_frames = {frame for frames in panels.values() for frame in frames}
    with write_atomically(output) as temporary_path, track_progress("Writing", 1) as update:
        images = write_summary(
            summary.source, temporary_path, summary.clips, times, still_frames, update
        )

    def format_caption(frame: int) -> str:
        return _format_timecode(times[frame] - times[0])[:-2].removeprefix("00:")

    captioned_panels = {
        heading: [(format_caption(frame), images[frame]) for frame in frames]
        for heading, frames in panels.items()
    }
    plots.plot_storyboard(output.with_name(f"{output.stem}-storyboard"), title, captioned_panels)
    timeline = replace(timeline, video="", fps=(len(times) - 1) / summary.source_seconds)
    plot_timelines(output.with_name(f"{output.stem}-timeline"), title, [timeline])


def _select_top_frames(picks: Array, curve: StepFunction) -> list[int]:
    """Return the frames with the highest positive values of `curve`, in temporal order.

    The candidates are `picks`, and the middle frame of each interval that contains none of them.
    """
    has_no_pick = np.diff(np.searchsorted(picks, curve.edges)) == 0
    middle_frames = (curve.edges[:-1] + curve.edges[1:]) // 2
    frames = np.union1d(picks, middle_frames[has_no_pick])
    scores = curve.values[np.searchsorted(curve.edges[:-1], frames, "right") - 1]
    is_positive = scores > 0
    top_indices = np.argsort(-scores[is_positive], kind="stable")[:STORYBOARD_FRAME_COUNT]
    return sorted(frames[is_positive][top_indices].tolist())


def _select_spaced_frames(picks: Array, scores: Array, step_mask: Array) -> list[int]:
    """Split the steps in `step_mask` into equal groups, and return each group's best frame.

    The best steps overall would be mostly adjacent.
    """
    groups = np.array_split(np.flatnonzero(step_mask), STORYBOARD_FRAME_COUNT)
    return [int(picks[steps[scores[steps].argmax()]]) for steps in groups if len(steps)]
